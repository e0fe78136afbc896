"""How wgmma multiplies each variant, and the form in which it needs the operands."""

from dataclasses import dataclass, replace
from functools import cache

from gemmary.bundle.contract import DECOMPOSED_RUN
from gemmary.bundle.records import Variant
from gemmary.catalog.design import Operand, operands_of
from gemmary.catalog.rejection import Unsuited, require
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import Instruction, wgmma


@dataclass(frozen=True)
class GroupMath:
    header: str
    operands: tuple[Operand, Operand]
    formats: tuple[str, str, str]
    """Of the instruction's A, B and sums."""
    parts: int
    """The instruction's rows, or columns, for each of D's."""
    copies: int = 1
    """How many sets of registers a warpgroup's sums take."""

    @property
    def band(self) -> int:
        """The rows of D in one instruction."""
        return 64 // self.parts

    @property
    def step(self) -> int:
        return self.instruction(8).shape.k

    def instruction(self, columns: int) -> Instruction:
        if (found := wgmma(*self.formats, columns * self.parts)) is None:
            raise Unsuited(
                "mainloop", "wgmma cannot multiply {} by {} into {}".format(*self.formats)
            )
        return found

    def sum_registers(self, group_tile: GemmCoord) -> int:
        return group_tile.mn.product() * self.parts**2 * self.copies // 128

    def check_tile(self, group_tile: GemmCoord) -> None:
        if self.operands[0].decomposed:
            require(group_tile.k == DECOMPOSED_RUN, "tile", f"split takes K in {DECOMPOSED_RUN}s")
            rule = f"with split, a warpgroup takes {self.band} rows"
            require(group_tile.m == self.band, "warp_tile", rule)


@cache
def group_math(variant: Variant) -> GroupMath:
    a, b = operands_of(variant)
    parts = 2 if a.element.part else 1
    if variant.math == "split":
        a = replace(a, shared_element=ELEMENTS["f32"], k_major=True, decomposed=True)
        b = replace(a, interleave=b.interleave)
        return GroupMath("warp/split_warpgroup", (a, b), ("f16", "f16", "f32"), parts, copies=3)
    if parts == 2:
        # Only across K do the parts lie as lines of their own.
        a, b = replace(a, k_major=False), replace(b, k_major=False)
    formats = (a.element.real, b.element.real, ELEMENTS[variant.accumulator].real)
    return GroupMath("warp/warpgroup", (a, b), formats, parts)
