"""The launches that leave a product's sums as residues. csrc_templates/residues/ has the scheme."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmary.bundle.expressions import RIGHT_HALF, Expression
from gemmary.catalog.launches.halves import ARE_APART
from gemmary.catalog.launches.multiplying import write_multiplying
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.product import Product, Residues
from gemmary.catalog.launches.splits import FIRST_K, UNEVEN_LINES
from gemmary.catalog.launches.tensors import Tensor, choice, either, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer
from gemmary.hardware.elements import ELEMENTS

RECONSTRUCTING = (
    Field("residues", "matrix", "@residues", "u8"),
    Field("row_exponents", "matrix", "@row_exponents", "s32"),
    Field("column_exponents", "matrix", "@column_exponents", "s32"),
    UNEVEN_LINES,
)
"""What the product's own kernel takes besides."""

# A block's, in kernel/measure_lines.cuh and in kernel/take_residues.cuh.
_MEASURED_LINES, _TAKEN_LINES, _TAKEN_DEPTH = 16, 32, 128
# A panel's sums of bytes fit in 31 bits, and its planes in this much memory.
_DEEPEST_PANEL, _PANEL_BYTES = 32768, 2**32
# Femtoseconds on an H100, by the element's bytes: what residues save on a multiply-add, and what
# they cost for an element of an operand and for one of D. Then the same for a matrix's launches.
_COSTS = {8: (15, 12_500, 18_000), 16: (95, 33_000, 45_000)}
_LAUNCH_COST = 30 * 10**9


class _Lines(NamedTuple):
    """A's rows, or one range of B's columns."""

    original: Tensor
    """With a row for each line."""
    first: Expression
    """Its row that is the first of them."""
    extent: Expression
    padded: Expression
    exponents: Tensor


def write_residues(writer: Writer, product: Product, residues: Residues) -> dict[str, Tensor]:
    """Returns the tensors of `RECONSTRUCTING`, which are absent if the native product is faster."""
    writer.let("lines_of_a", "m")
    writer.let("lines_of_b", f"{product.sums // product.ranges} * n")
    writer.let("whole_k", "k")
    writer.let("inner_matrices", "inner")
    wanted = writer.let("takes_residues", is_faster(product))
    rows, columns = (
        writer.let(f"padded_{each}", f"round_up(lines_of_{each}, {_TAKEN_LINES})") for each in "ab"
    )
    fitting = f"{_PANEL_BYTES // _TAKEN_DEPTH} // max(1, {residues.planes} * ({rows} + {columns}))"
    deepest = f"min({_DEEPEST_PANEL}, {_TAKEN_DEPTH} * max(1, {fitting}))"
    even = f"ceil_div(k, max(1, ceil_div(k, {deepest})))"
    writer.let("panel_depth", f"max(1, round_up({even}, {_TAKEN_DEPTH}))")
    writer.let("panels", "ceil_div(k, panel_depth)")

    all_planes = f"({product.ranges} * outer * inner)", str(residues.planes)
    sums = writer.scratch("residues", wanted, 1, (rows, columns), all_planes)
    of_rows = writer.scratch("row_exponents", wanted, 4, ("1", rows))
    of_columns = writer.scratch("column_exponents", wanted, 4, (str(product.ranges), columns))
    uneven = writer.reserve("uneven_lines", wanted, "4")
    writer.clear(wanted, uneven, "4")
    a, *ranges = _lines_of(product, of_rows, of_columns)
    _measure(writer, residues.measurers[0], a, uneven)
    for each in ranges:
        _measure(writer, residues.measurers[1], each, uneven)
    _multiply_panels(writer, residues, a, ranges, sums, uneven)

    products = f"{residues.planes} products of residues, in panels of $panel_depth steps of K"
    writer.note(wanted, f"Unless some row or column is uneven, its sums come from {products}.")
    writer.note(f"not {wanted}", "At this size, the native product is faster than residues.")
    tensors = sums, of_rows, of_columns, uneven
    return {field.operand: each for field, each in zip(RECONSTRUCTING, tensors, strict=True)}


def skips_with(product: Product) -> bool:
    """Whether the residues' product can skip the same tiles. Neighbours' sums are not a square."""
    return bool(product.visits) and product.sums == product.ranges


def is_faster(product: Product) -> Expression:
    """Whether residues would take less time than the native product, for one matrix."""
    if product.visits and not skips_with(product):
        return "0"
    saved, taking, joining = _COSTS[ELEMENTS[product.variant.element].size]
    columns = f"{product.sums} * n"
    sums = f"m * {columns}{' // 2' if product.visits else ''}"
    cost = f"{taking} * (m + {columns}) * k + {joining} * {sums} + {_LAUNCH_COST}"
    return f"{saved} * {sums} * k > {cost}"


def _lines_of(product: Product, of_rows: Tensor, of_columns: Tensor) -> Iterator[_Lines]:
    size = ELEMENTS[product.variant.element].size
    yield _Lines(operand("a", size, "m", "k"), "0", "lines_of_a", "padded_a", of_rows)
    columns = f"({product.ranges} * lines_of_b)"
    b, right = (operand(name, size, "k", columns).transposed() for name in ("b", RIGHT_HALF))
    yield (left := _Lines(b, "0", "lines_of_b", "padded_b", of_columns))
    if product.ranges > 1:
        yield left._replace(
            original=either(ARE_APART, right, b),
            first=choice(ARE_APART, "0", left.extent),
            exponents=of_columns.moved(of_columns.row_stride),
        )


def _measure(writer: Writer, prototype: Prototype, lines: _Lines, uneven: Tensor) -> None:
    writer.launch(
        "takes_residues",
        prototype,
        {"original": lines.original, "exponents": lines.exponents, UNEVEN_LINES.operand: uneven},
        (lines.extent, "k", "0"),
        Tiling(f"{lines.padded} // {_MEASURED_LINES}", "1", range_spacing=lines.first),
        "tile_count",
    )


def _multiply_panels(
    writer: Writer,
    residues: Residues,
    a: _Lines,
    ranges: list[_Lines],
    sums: Tensor,
    uneven: Tensor,
) -> None:
    """A loop over each panel of each matrix. In it, the problem is that of the panel's planes."""
    of_a, of_b = (
        writer.scratch(
            f"planes_of_{name}",
            "takes_residues",
            1,
            (f"padded_{name}", "panel_depth"),
            ("1", str(residues.planes)),
        )
        for name in "ab"
    )
    body, cluster_blocks = Writer(), residues.product.tactic.cluster.product()
    variables = {
        "matrix": "turn // panels",
        FIRST_K.name: "turn % panels * panel_depth",
        "m": "padded_a",
        "n": "padded_b",
        "k": f"min(panel_depth, round_up(whole_k - {FIRST_K.name}, {_TAKEN_DEPTH}))",
        "outer": "1",
        "inner": str(residues.planes),
        "slices": "1",
        "row_tiles": "0",
        "resident_clusters": f"max(1, multiprocessors // {cluster_blocks})",
    }
    for name, value in variables.items():
        body.let(name, value)
    _take(body, residues.takers[0], a, of_a, uneven)
    for index, lines in enumerate(ranges):
        _take(body, residues.takers[1], lines, of_b, uneven)
        d = sums.moved(f"(matrix * {len(ranges)} + {index}) * {sums.outer_stride}")
        tensors = {"a": of_a, "b": of_b.transposed(), "d": d._replace(outer_stride="0")}
        write_multiplying(body, residues.product, tensors | {UNEVEN_LINES.operand: uneven})
    writer.repeat(choice("takes_residues", "outer * inner * panels", "0"), body)


def _take(
    body: Writer, prototype: Prototype, lines: _Lines, planes: Tensor, uneven: Tensor
) -> None:
    def own(tensor: Tensor) -> Tensor:
        outer, inner = "matrix // inner_matrices", "matrix % inner_matrices"
        return tensor.moved(f"{outer} * {tensor.outer_stride} + {inner} * {tensor.inner_stride}")

    original = own(lines.original)._replace(columns="whole_k")
    tensors = {"original": original, "exponents": own(lines.exponents), "planes": planes}
    grid = f"{lines.padded} // {_TAKEN_LINES}", f"k // {_TAKEN_DEPTH}", "1", "1"
    body.launch(
        "1",
        prototype,
        tensors | {UNEVEN_LINES.operand: uneven},
        (lines.extent, "whole_k", "0"),
        Tiling(*grid, range_spacing=lines.first),
        "tile_count",
    )
