"""How an operand's values are stored. csrc_templates/encoding/ has the device's side."""

from gemmary.bundle.records import Variant
from gemmary.catalog.launches.copies import DECOMPOSED_RUN
from gemmary.catalog.launches.scales import BlockArray
from gemmary.catalog.rejection import require
from gemmary.hardware.coords import GemmCoord


class Encoding:
    """Plain: the call's own elements. The other overrides what differs."""

    may_clip = True
    """Whether a box may leave the rows past the operand's edge as they were."""
    arrays: tuple[BlockArray, ...] = ()
    """Those that it adds to the call's."""

    def lines(self, parts: int) -> int:
        """The stored rows for each position along M or N, of elements with that many parts."""
        return 1

    def check_warpgroup_tile(self, group_tile: GemmCoord, band: int) -> None:
        """`band` is the rows of D in one instruction."""


class Decomposed(Encoding):
    """For `math: split`: f32 as f16 highs and lows, with an f32 scale for each run of K."""

    may_clip = False
    arrays = (BlockArray("scales", "f32", 1, DECOMPOSED_RUN),)

    def lines(self, parts: int) -> int:
        return parts

    def check_warpgroup_tile(self, group_tile: GemmCoord, band: int) -> None:
        require(group_tile.k == DECOMPOSED_RUN, "tile", f"split takes K in {DECOMPOSED_RUN}s")
        require(group_tile.m == band, "warp_tile", f"with split, a warpgroup takes {band} rows")


PLAIN, DECOMPOSED = Encoding(), Decomposed()


def codes_class(variant: Variant) -> str:
    """The class in encoding/codes.cuh that converts B's elements to A's."""
    half, code = variant.element, variant.element_b
    return {
        "u4": f"NibbleCodes<{half}, 0>",
        "s4": f"NibbleCodes<{half}, 8>",
        "u8": f"ByteCodes<{half}, false>",
        "s8": f"ByteCodes<{half}, true>",
        "e2m1": f"E2m1Codes<{half}>",
        "nf4": f"LevelCodes<{half}, Levels>",
    }.get(code, f"FloatCodes<{half}, {code}>")
