"""The launches that copy an operand into a form that a product can read."""

from functools import cache
from typing import NamedTuple

from gemmary.bundle.expressions import Expression, companion
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.tensors import (
    WIDEST_ACCESS,
    Tensor,
    choice,
    either,
    operand,
    stored_batch,
)
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer, blocks_for_warps

DECOMPOSED_RUN = 64
"""How many values of K share a scale in a decomposed operand."""
# TMA's limit, which is beyond any card's memory but for a stride that is never taken.
_LONGEST_STRIDE_BYTES = 2**40
_GROUP_ROWS = 16
_PLANE_COLUMNS_PER_WARP = 128


class Factor(NamedTuple):
    """A or B, or an array of their scales, and how a product wants to read it."""

    field: Field
    tensor: Tensor
    """As the kernel sees it, with its contiguous axis last."""
    by_tma: bool
    ranges: tuple[Tensor, ...] = ()
    """If a tile reads from several: each one's n positions, as the kernel sees them."""
    also_needs: Expression = "1"
    """What else must hold for them to be read where they are."""
    depth: Expression = "k"
    """K, in the units that store it."""
    is_there: Expression = "1"
    """Whether the call has it."""
    title: str = ""
    """What a note calls it, if it is neither A nor B."""

    def is_readable(self) -> Expression:
        """Whether the kernel can read it where it is."""
        tensor, alignment = self.tensor, self.field.alignment
        needs = [f"{tensor.row_alignment} >= {alignment}"]
        if self.ranges:
            needs.append(self.also_needs)
        if self.by_tma:
            stride = f"{tensor.row_stride} * {tensor.element_size}"
            needs += [f"{stride} > 0", f"{stride} < {_LONGEST_STRIDE_BYTES}"]
        return f"(k == 0 or {' and '.join(needs)})"


class Prepared(NamedTuple):
    """What a product reads for one factor."""

    tensor: Tensor
    spacing: Expression = "n"
    """The positions from the start of one range to the start of the next."""
    scales: Tensor | None = None


class InPlace:
    """The preparation of a factor that cannot be copied. The others override what differs."""

    def is_possible(self, factor: Factor) -> Expression:
        return factor.is_readable()

    def passes(self, factor: Factor) -> Expression:
        """How often the factor's bytes cross memory."""
        return "0"

    def write(self, writer: Writer, factor: Factor) -> Prepared:
        return Prepared(factor.tensor)


class Copy(InPlace):
    """A preparation by a program of its own, which takes any strides."""

    def __init__(self, prototype: Prototype) -> None:
        self.prototype = prototype

    def is_possible(self, factor: Factor) -> Expression:
        return "1"


class Repack(Copy):
    """Copies a factor into aligned rows, if the kernel cannot read it where it is."""

    def passes(self, factor: Factor) -> Expression:
        # A transposing copy uses its cache lines less well.
        return choice(
            factor.is_readable(), "0", f"(2 if {factor.tensor.column_stride} == 1 else 3)"
        )

    def write(self, writer: Writer, factor: Factor) -> Prepared:
        name, original, is_k_major = factor.field.name, factor.tensor, factor.field.transposed
        wanted = writer.let(
            f"repacks_{name}", f"m and n and {factor.is_there} and not {factor.is_readable()}"
        )
        ranges, spacing = factor.ranges or (original,), f"round_up(n, {WIDEST_ACCESS})"
        rows, columns, size = ranges[0].rows, ranges[0].columns, original.element_size
        batch, sides = stored_batch(*ranges), (rows, columns)
        if factor.ranges:
            sides = (f"{spacing} + n", columns) if is_k_major else (rows, f"{spacing} + n")
        copy = writer.scratch(f"copy_of_{name}", wanted, size, sides, batch)
        # A tile is one vector of the copy, and a warp takes 32.
        vectors = f"ceil_div({columns}, {WIDEST_ACCESS // size})"
        for index, part in enumerate(ranges):
            place = copy.from_range(index, spacing)
            if is_k_major:
                place = copy.transposed().from_range(index, spacing).transposed()
            writer.launch(
                wanted,
                self.prototype,
                {"original": part, "copy": place},
                (rows, columns, "0"),
                Tiling(rows, vectors, *batch, _group_rows(part)),
                blocks="ceil_div(tile_count, 32)",
                fits_device="1",
            )
        line = "$column" if factor.field.transposed else "$row"
        needs = f"each {line} contiguous and aligned to {factor.field.alignment} bytes"
        title = factor.title or f"${name}"
        writer.note(wanted, f"{title} is repacked on the device, since the kernel needs {needs}.")
        copy = copy._replace(flipped=original.flipped)
        return Prepared(
            writer.named(f"read_{name}", either(wanted, copy, original)),
            choice(wanted, spacing, "n"),
        )


class Permute(Repack):
    """The same for an A whose columns must first follow B's permutation, if it has one."""

    def __init__(self, repack: Prototype, gather: Prototype) -> None:
        self.prototype, self._gather = repack, gather

    def write(self, writer: Writer, factor: Factor) -> Prepared:
        original, order = factor.tensor, operand(companion("b", "permutation"), 4, "1", "k")
        wanted = writer.let("permutes_a", f"m and n and {order.buffer} and 1")
        batch, size = stored_batch(original), original.element_size
        copy = writer.scratch("permuted_a", wanted, size, (original.rows, "k"), batch)
        writer.launch(
            wanted,
            self._gather,
            {"original": original, "order": order, "copy": copy},
            (original.rows, "k", "0"),
            Tiling(original.rows, f"ceil_div(k, {WIDEST_ACCESS // size})", *batch),
            blocks=f"ceil_div(tile_count, {self._gather.program.threads})",
        )
        writer.note(wanted, "$a's columns are gathered on the device, in the order of $b's blocks.")
        ordered = writer.named("ordered_a", either(wanted, copy, original))
        return super().write(writer, factor._replace(tensor=ordered))


class Decompose(Copy):
    """Rewrites a factor as f16 highs and lows, and an f32 scale for each run of K."""

    def passes(self, factor: Factor) -> Expression:
        return "(2 if k else 0)"

    def write(self, writer: Writer, factor: Factor) -> Prepared:
        name, original, wanted = factor.field.name, factor.tensor, "m and n and k"
        batch = stored_batch(original)
        lines = f"{original.rows} * {original.element_size // 4}"
        runs = f"ceil_div(k, {DECOMPOSED_RUN})"
        sides = (lines, f"{runs} * {DECOMPOSED_RUN}")
        copy = writer.scratch(f"copy_of_{name}", wanted, 4, sides, batch)
        scales = writer.scratch(f"scales_of_{name}", wanted, 4, (runs, lines), batch)
        tensors = {"original": original, "transposed": original.transposed()}
        # A warp takes one run of 16 lines.
        tiling = Tiling(f"ceil_div({lines}, 16)", runs, *batch, _group_rows(original))
        writer.launch(
            wanted,
            self.prototype,
            tensors | {"copy": copy, "scales": scales},
            (original.rows, original.columns, "0"),
            tiling,
            blocks_for_warps(self.prototype),
        )
        writer.note(wanted, f"${name} is decomposed into scaled f16 halves on the device.")
        return Prepared(copy._replace(flipped=original.flipped), scales=scales)


def _group_rows(original: Tensor) -> Expression:
    """Numbers a copy's tiles so that neighbours read neighbours in the original."""
    transposes = f"abs({original.row_stride}) < abs({original.column_stride})"
    return choice(transposes, f"min({_GROUP_ROWS}, tile_rows)", "1")


@cache
def plane_copy(prototype: Prototype, element_size: int) -> Schedule:
    """Copies one or two real matrices of m by n between any strides."""
    names = [field.operand for field in prototype.fields if field.kind == "matrix"]
    tensors = {name: operand(name, element_size, "m", "n") for name in names}
    tiling = Tiling("m", f"ceil_div(n, {_PLANE_COLUMNS_PER_WARP})")
    writer = Writer()
    writer.launch(
        "m and n", prototype, tensors, ("m", "n", "0"), tiling, blocks_for_warps(prototype)
    )
    return writer.schedule({})
