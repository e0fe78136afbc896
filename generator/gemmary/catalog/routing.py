"""The operations that take rows to their groups and back. None of them has a product."""

from collections.abc import Mapping

from gemmary.catalog.blueprints import CopyBlueprint
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.launches.tensors import WIDEST_ACCESS, Tensor, indices, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer
from gemmary.catalog.lone import Lone, lone, lone_signature
from gemmary.catalog.prototypes import helper_prototype
from gemmary.hardware.elements import ELEMENTS

_SORTING_THREADS, _MOVING_THREADS = 1024, 128
# A block with one id is the quickest, while they all run in a wave or two.
_BLOCKS_PER_MULTIPROCESSOR = 2


def draw_sort(element: str) -> Lone:
    """Sorts m slots by n `ids`. It gives their `order`, and the `ends` of each id's slots in it."""
    return _sorting(f"sort_ids_{element}", element, {}, {"order": "s32"})


def draw_route(element: str) -> Lone:
    """The same for a token's `top_k` slots, which each have one of the `weights` of that element.

    In place of the order, it gives each row's token and its weight, and each slot's row.
    """
    outputs = {"sorted_weights": element, "tokens": "s32", "places": "s32"}
    return _sorting(f"route_{element}", element, {"weights": element}, outputs)


def draw_sum(element: str) -> Lone:
    """Adds up the `rows` that each of m runs of `order` names. Runs have `ends`, or a `count`."""
    return _moving("sum_rows", element, "m", {"order": "rows.height", "ends": "0"})


def draw_spread(element: str) -> Lone:
    """Copies each of the `rows` to those of m that its `count` entries of `order` name."""
    return _moving("spread_rows", element, "rows.height", {"order": "m"})


def _moving(header: str, element: str, height: str, bounds: Mapping[str, str]) -> Lone:
    """A thread for each vector of `height` rows. Its indices have those `bounds`."""
    name, size = f"{header}_{element}", ELEMENTS[element].size
    others = *(Field(each, "indices", each) for each in bounds), _count("count")
    matrices = {"rows": element, "d": element}
    prototype = helper_prototype(name, matrices, _MOVING_THREADS, others=others)
    tensors = {"rows": operand("rows", size, "rows.height", "n"), "d": operand("d", size, "m", "n")}
    tensors |= {each: indices(each, bound) for each, bound in bounds.items()}
    writer, tiling = Writer(), Tiling(height, f"ceil_div(n, {WIDEST_ACCESS // size})")
    blocks = f"ceil_div(tile_count, {_MOVING_THREADS})"
    writer.launch("m and n", prototype, tensors, ("m", "n", "0"), tiling, blocks)
    inputs = {"rows": "table", "count": "scalar"}
    elements = {"rows": element, "count": "s32", "out": element}
    signature = lone_signature(name, element, inputs, {}, (*bounds,))
    return lone(signature, elements, writer, CopyBlueprint(prototype, header))


def _sorting(name: str, element: str, inputs: Mapping[str, str], by_row: Mapping[str, str]) -> Lone:
    elements = {**inputs, **by_row, "ends": "s32"}
    listed = Field("listed", "address", "@listed", "s32")
    others = Field("ids", "indices", "ids"), listed, *[_count("top_k")] * len(inputs)
    prototype = helper_prototype(
        name, elements, _SORTING_THREADS, _SORTING_THREADS // 4, others=others
    )
    writer = Writer()
    # The ids that are out of range count as one more.
    is_few = f"n < {_BLOCKS_PER_MULTIPROCESSOR} * multiprocessors"
    each = writer.let("ids_per_block", f"1 if {is_few} else ceil_div(n + 1, multiprocessors)")
    tensors: dict[str, Tensor] = {
        array: operand(array, ELEMENTS[kind].size, "m", "n") for array, kind in elements.items()
    }
    tensors |= {
        "ids": indices("ids", "n"),
        "@listed": writer.reserve("listed", f"{each} > 1", "4 * m"),
    }
    tiling = Tiling(f"ceil_div(n + 1, {each})", "1", strip_height=each)
    writer.launch("1", prototype, tensors, ("m", "n", "0"), tiling, "tile_count")

    shapes = dict.fromkeys(inputs, "per_row") | ({"top_k": "scalar"} if inputs else {})
    outputs = dict.fromkeys(by_row, "per_row") | {"ends": "per_column"}
    signature = lone_signature(name, element, shapes, outputs, ("ids",))
    blueprint = CopyBlueprint(prototype, "sort_ids", (("kRoutes", bool(inputs)),))
    return lone(signature, elements | {"top_k": "s32"}, writer, blueprint)


def _count(name: str) -> Field:
    return Field(name, "scalar", name, "s32")
