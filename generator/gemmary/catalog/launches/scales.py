"""The arrays beside an operand's codes, as a product reads them.

csrc_templates/encoding/blocks.cuh has the device's side.
"""

from collections.abc import Mapping
from typing import NamedTuple

from gemmary.bundle.expressions import RIGHT_HALF, Expression, companion
from gemmary.bundle.records import Variant
from gemmary.catalog.launches.copies import Factor, InPlace
from gemmary.catalog.launches.groups import Ungrouped
from gemmary.catalog.launches.halves import ARE_APART, RIGHT_FIELD
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.tensors import Tensor, choice, either, operand
from gemmary.catalog.launches.writer import Writer
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import WHOLE, companion_elements

RIGHT_START = "right_start"
"""The line of its arrays at which the right half of B starts."""


class BlockArray(NamedTuple):
    """One of them. It has an element for each block of that many lines, by that much of K."""

    name: str
    element: str
    lines: int = WHOLE
    depth: int = WHOLE

    @property
    def is_read_by_steps(self) -> bool:
        """Whether the mainloop needs it as it goes along K."""
        return self.depth != WHOLE or self.name == "zero_points"


def block_arrays(variant: Variant, name: str) -> tuple[BlockArray, ...]:
    """Those of `a` or of `b`."""
    scale, element = (
        (variant.scale_a, variant.element) if name == "a" else (variant.scale_b, variant.element_b)
    )
    if scale is None:
        return ()
    lines, depth = scale.block if name == "a" else reversed(scale.block)
    arrays = [
        BlockArray(*each, lines, depth) for each in companion_elements(element, scale).items()
    ]
    whole = ["tensor_scale", "levels"] if element == "nf4" else ["tensor_scale"]
    return (*arrays, *(BlockArray(each, "f32") for each in whole))


def count_of(side: Expression, block_side: int) -> Expression:
    """The blocks along a side."""
    return {WHOLE: "1", 1: side}.get(block_side, f"ceil_div({side}, {block_side})")


def write_block_arrays(
    writer: Writer,
    variant: Variant,
    prototype: Prototype,
    sums: int,
    copies: Mapping[str, InPlace],
    groups: Ungrouped,
) -> dict[str, Tensor]:
    """The tensor of each field, after any copy that TMA needs of it."""
    has_halves, tensors = prototype.has(RIGHT_START), {}
    columns = choice(ARE_APART, "n", "2 * n") if has_halves else f"({sums} * n)"

    def prepared(field: str, source: str, array: BlockArray, lines: Expression) -> Tensor:
        sides = count_of("k", array.depth), count_of(lines, array.lines)
        size, name = ELEMENTS[array.element].size, companion(source, array.name)
        tensor = operand(name, size, *sides)
        if source == "a":
            tensor = operand(name, size, sides[1], sides[0]).transposed()
            tensor = groups.scales_of_a(writer, array.name, tensor) if array.lines == 1 else tensor
        if array.name == "levels":
            return tensor._replace(columns="16")
        if field not in copies:
            return tensor
        described = prototype.field(field)
        title = f"The array of {'a' if source == 'a' else 'b'}'s {array.name}"
        factor = Factor(described, tensor.seen_by(described), by_tma=True, title=title)
        if source == RIGHT_HALF:
            factor = factor._replace(is_there=ARE_APART)
        return copies[field].write(writer, factor).tensor

    for name, lines in (("a", groups.sides("a", ("m", "k"))[0]), ("b", columns)):
        for array in block_arrays(variant, name):
            field, right = f"{name}_{array.name}", f"{RIGHT_FIELD}_{array.name}"
            tensors[f"@{field}"] = left = prepared(field, name, array, lines)
            if name == "b" and has_halves:
                tensors[f"@{right}"] = either(
                    ARE_APART, prepared(right, RIGHT_HALF, array, "n"), left
                )
    if has_halves:
        writer.let(RIGHT_START, choice(ARE_APART, "0", "n"))
    return tensors
