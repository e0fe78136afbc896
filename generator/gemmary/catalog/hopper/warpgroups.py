"""How wgmma multiplies each variant, and the form in which it needs the operands."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

from gemmary.bundle.records import Variant, is_paired, is_promoted
from gemmary.catalog.design import Operand, converted_in_registers, operands_of
from gemmary.catalog.encodings import DECOMPOSED
from gemmary.catalog.rejection import Unsuited, require
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import Instruction, wgmma

# What a thread holds of each band of B, on its way through registers.
_FRAGMENT_REGISTERS = 16
_TRANSPOSING = "warp/transposing_warpgroup"


@dataclass(frozen=True, eq=False)
class GroupMath:
    """How a warpgroup multiplies: its device class, its operands and its instruction's formats."""

    header: str
    operands: tuple[Operand, Operand]
    formats: tuple[str, str, str]
    """Of the instruction's A, B and sums."""
    parts: int
    """2 if complex, or else 1: the instruction's rows, or columns, for each of D's."""
    term_sets: int = 0
    """How many instructions' sums it holds on their way to being added up in f32."""

    @property
    def converts(self) -> bool:
        """Whether B is codes, which are converted in registers."""
        return bool(self.operands[1].codes)

    @property
    def has_fragments(self) -> bool:
        """Whether B passes through registers."""
        return self.converts or self.header == _TRANSPOSING

    @property
    def band(self) -> int:
        """The rows of D in one instruction."""
        return 64 // self.parts

    @cached_property
    def step(self) -> int:
        """The K of one instruction."""
        return self.instruction(8).shape.k

    def instruction(self, columns: int) -> Instruction:
        if (found := wgmma(*self.formats, columns * self.parts, self.has_fragments)) is None:
            raise Unsuited(
                "mainloop", "wgmma cannot multiply {} by {} into {}".format(*self.formats)
            )
        return found

    def sum_registers(self, group_tile: GemmCoord) -> int:
        """With those of any terms or fragments."""
        bands = group_tile.m // self.band
        sums = (bands + self.term_sets) * group_tile.n * self.parts // 2
        return sums + (bands * _FRAGMENT_REGISTERS if self.has_fragments else 0)

    def check_tile(self, group_tile: GemmCoord) -> None:
        if self.formats[2] == "s32" and group_tile.n > 32:
            require(group_tile.n % 16 == 0, "tile", "for integers, N beyond 32 is a multiple of 16")
        if self.converts:
            require(group_tile.k % 64 == 0, "tile", "to convert B, K must be a multiple of 64")
        elif self.has_fragments:
            require(group_tile.k <= 32, "tile", "to read a row-major B as tf32, K is at most 32")
        for operand in self.operands:
            operand.encoding.check_warpgroup_tile(group_tile, self.band)


@cache
def group_math(variant: Variant, may_convert: bool) -> GroupMath:
    """`may_convert` says that B is wgmma's A, and so can come from registers."""
    a, b = operands_of(variant)
    if may_convert and b.element != b.shared_element and not b.interleave > 1:
        b = converted_in_registers(b, variant)
    if b.codes:
        if not may_convert:
            raise Unsuited("operands", "only with swapped operands can B be converted in registers")
        if variant.accumulator != "f32":
            raise Unsuited("accumulator", "a converted B is summed in f32")
        formats = (a.element.name, a.element.name, "f32")
        return GroupMath("warp/converting_warpgroup", (a, b), formats, parts=1)
    parts = a.element.parts
    if is_paired(variant):
        a = replace(a, shared_element=ELEMENTS["f32"], k_major=True, encoding=DECOMPOSED)
        b = replace(a, interleave=b.interleave)
        return GroupMath("warp/split_warpgroup", (a, b), ("f16", "f16", "f32"), parts, term_sets=2)
    sums = ELEMENTS[variant.accumulator].real if a.shared_element.is_float else "s32"
    formats = (a.element.real, b.element.real, sums)
    if variant.math == "tf32" and parts == 1:
        formats = ("tf32", "tf32", "f32")
        if may_convert and not b.k_major:
            return GroupMath(_TRANSPOSING, (a, b), formats, parts)
    # An operand that lies the wrong way is repacked.
    if parts == 2:
        # Only across K do the parts lie as lines of their own.
        a, b = replace(a, k_major=False), replace(b, k_major=False)
    elif a.element.bits != 16:
        a, b = replace(a, k_major=True), replace(b, k_major=True)
    if is_promoted(variant):
        return GroupMath("warp/promoted_warpgroup", (a, b), formats, parts, term_sets=1)
    return GroupMath("warp/warpgroup", (a, b), formats, parts)
