"""A kernel's schedule: copies, the product, the sum of its slices, rounding and the folds."""

from collections.abc import Mapping, Sequence

from gemmary.bundle.schedule import Schedule
from gemmary.catalog.launches.copies import plane_copy
from gemmary.catalog.launches.groups import TileRows, Ungrouped
from gemmary.catalog.launches.halves import RIGHT_TENSOR, right_half
from gemmary.catalog.launches.multiplying import write_multiplying
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.reductions import Reduction
from gemmary.catalog.launches.residues import write_residues
from gemmary.catalog.launches.scales import write_block_arrays
from gemmary.catalog.launches.tensors import operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer, blocks_for_warps
from gemmary.hardware.elements import ELEMENTS

_STRIPS_PER_MULTIPROCESSOR = 32
# A piece's, in kernel/pointwise.cuh.
_POINTWISE_ROWS = 4


def write_schedule(product: Product) -> Schedule:
    """Everything that the kernel may launch, and when."""
    writer, groups = Writer(), product.groups
    tensors = {field.operand: product.tensor(field) for field in product.prototype.arrays()}
    spacing = "0"
    for factor, preparation in product.factors():
        name, prepared = factor.field.name, preparation.write(writer, factor)
        tensors[name] = prepared.tensor.transposed() if factor.field.transposed else prepared.tensor
        if prepared.scales:
            tensors[f"@{name}_scales"] = prepared.scales
        if factor.ranges:
            tensors[RIGHT_TENSOR], spacing = right_half(factor, prepared, tensors[name])
    arrays = product.variant, product.prototype, product.sums, product.block_copies
    tensors |= write_block_arrays(writer, *arrays, groups)
    if product.rounding:
        size = product.rounding.value_size
        tensors["d"] = writer.scratch("values", "m and n", size, ("m", "n"), groups.batch)

    if product.residues:
        tensors |= write_residues(writer, product, product.residues)
    write_multiplying(writer, product, tensors, spacing)
    if product.rounding:
        product.rounding.write(writer, tensors["d"], groups.batch)
    groups.end(writer, tensors, product.reductions, f"{product.slots[0]} // max(1, tiles_down)")
    return writer.schedule(_staging(product.elements, product.plane_copies))


def write_pointwise_schedule(
    prototype: Prototype,
    strip_width: int,
    reductions: Sequence[Reduction],
    elements: Mapping[str, str],
    plane_copies: Mapping[int, Prototype],
    groups: Ungrouped,
) -> Schedule:
    """The same for an epilogue with no product."""
    writer = Writer()
    tensors = {
        each.operand: operand(each.operand, ELEMENTS[each.element].size, "m", "n")
        for each in prototype.arrays()
    }
    # Strips are as tall as still fills the card, since each leaves partials for a fold to read.
    across = writer.let("strips_across", f"ceil_div(n, {strip_width})")
    each_row = " * ".join((across, *groups.batch))
    room = f"{_STRIPS_PER_MULTIPROCESSOR} * multiprocessors // max(1, {each_row})"
    rows = f"round_up(ceil_div(max(1, m), max(1, {room})), {_POINTWISE_ROWS})"
    rows = writer.let("strip_rows", rows)
    slots = writer.let("strips_down", groups.most_tile_rows(rows) or f"ceil_div(m, {rows})"), across
    for number, reduction in enumerate(reductions):
        tensors[reduction.partials] = reduction.reserve(writer, number, slots, groups.batch)
    groups.begin(writer, tensors, TileRows(slots[0], rows))
    tiling, blocks = Tiling(*slots, *groups.batch, strip_height=rows), blocks_for_warps(prototype)
    writer.launch("m and n", prototype, tensors, ("m", "n", "k"), tiling, blocks)
    groups.end(writer, tensors, reductions, "1")
    return writer.schedule(_staging(elements, plane_copies))


def _staging(
    elements: Mapping[str, str], plane_copies: Mapping[int, Prototype]
) -> dict[str, Schedule]:
    reals = (ELEMENTS[ELEMENTS[name].real] for name in sorted(elements.values()))
    return {
        real.name: plane_copy(plane_copies[real.size], real.size)
        for real in reals
        if not real.is_quantised
    }
