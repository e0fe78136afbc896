"""Which side of a tile goes on which side of wgmma. csrc_templates/warp/ has the device's side."""

from dataclasses import replace
from functools import cache
from math import gcd

from gemmary.bundle.records import Variant
from gemmary.catalog.design import Operand, operands_of
from gemmary.catalog.encodings import PLAIN
from gemmary.catalog.hopper.memory import MAX_STAGES, SWIZZLE_SPANS, Pieces
from gemmary.catalog.hopper.warpgroups import GroupMath, group_math
from gemmary.catalog.pairings import Pairing
from gemmary.catalog.rejection import Unsuited, require
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.elements import ELEMENTS


class Place:
    """`operands: straight`: a tile's M is wgmma's M. The other overrides what differs."""

    name, header = "straight", "warp/group_place"
    has_small_pieces = False
    """Whether finishing a piece takes few registers, which leaves more for the sums."""
    warps_across = 1
    """How many of a warpgroup's warps have some of each row."""

    def in_wgmma(self, shape: GemmCoord) -> GemmCoord:
        """A shape as wgmma sees it; or, from that, as D does."""
        return shape

    def wgmma_operands(self, a: Operand, b: Operand) -> tuple[Operand, Operand]:
        """The kernel's A and B, in the order in which wgmma takes them."""
        return a, b

    def constants(self, stages: int) -> dict[str, int]:
        """Its part of a Config whose ring has that many `stages` of whole tiles."""
        return {"kSwapsOperands": 0, "kMostStages": stages}

    def math(self, variant: Variant) -> GroupMath:
        return group_math(variant, may_convert=False)

    def runs(self, math: GroupMath, group_tile: GemmCoord, ranges: int) -> tuple[int, int]:
        """Of A's lines and of B's: how many of a thread's share may be taken for one block's."""
        return 16, group_tile.n // ranges

    def row_unit(self, math: GroupMath, tile: GemmCoord) -> int:
        """What the height of a tile is a multiple of."""
        return tile.m

    def widths(self, math: GroupMath, group_tile: GemmCoord) -> range:
        """The columns of each instruction that a warpgroup may use."""
        return range(group_tile.n, group_tile.n + 1)

    def check_tile(self, tile: GemmCoord, group_tile: GemmCoord, pairing: Pairing) -> None:
        pairing.check_warpgroup_tile(tile, group_tile)

    def pieces(
        self,
        variant: Variant,
        math: GroupMath,
        group_tile: GemmCoord,
        pairing: Pairing,
        is_staged: bool,
        is_narrow: bool,
        has_crews: bool,
    ) -> Pieces:
        """How a warpgroup finishes its share of D: in the widest pieces that the store takes."""
        share, widths = group_tile // GemmCoord(1, pairing.sums, 1), [32, 16, 8]
        if is_staged:
            size = ELEMENTS[variant.output].size
            widths = [span // size for span in SWIZZLE_SPANS if 8 <= span // size <= 64]
        if is_narrow:
            widths = [each for each in widths if each <= 32]
        fitting = [each for each in widths if share.n % each == 0]
        rule = f"a warpgroup's columns of D must be a multiple of {widths[-1]}"
        require(fitting, "tile", rule)
        height, width = math.band // 4, fitting[0]
        return Pieces(height, width, share.m // math.band * share.n // width, height, 1)


class Swapped(Place):
    """A tile's M is wgmma's N, which comes in steps fine enough to fit any m."""

    name, header = "swapped", "warp/swapped_place"
    has_small_pieces = True
    warps_across = 4

    def in_wgmma(self, shape: GemmCoord) -> GemmCoord:
        return GemmCoord(shape.n, shape.m, shape.k)

    def wgmma_operands(self, a: Operand, b: Operand) -> tuple[Operand, Operand]:
        return b, a

    def constants(self, stages: int) -> dict[str, int]:
        # The same memory holds more stages of a lower tile.
        return {"kSwapsOperands": 1, "kMostStages": MAX_STAGES}

    def runs(self, math: GroupMath, group_tile: GemmCoord, ranges: int) -> tuple[int, int]:
        # A right half may start anywhere.
        return self.row_unit(math, group_tile), 16 if ranges == 1 else 1

    def math(self, variant: Variant) -> GroupMath:
        math = group_math(variant, may_convert=True)
        (a, b), (of_a, of_b, of_sums) = math.operands, math.formats
        if math.parts > 1 or a.encoding is not PLAIN:
            raise Unsuited("operands", "complex and split products cannot be swapped")
        # Only along K can a box have any number of rows. An A that lies across K is repacked.
        operands = replace(a, k_major=True), b
        return replace(math, operands=operands, formats=(of_b, of_a, of_sums))

    def row_unit(self, math: GroupMath, tile: GemmCoord) -> int:
        # Each height has its own copy of a converting loop, which is long.
        is_coarse = math.formats[2] == "s32" or (math.converts and tile.m > 64)
        return 16 if is_coarse and tile.m % 16 == 0 else 8

    def widths(self, math: GroupMath, group_tile: GemmCoord) -> range:
        unit = self.row_unit(math, group_tile)
        return range(unit, group_tile.m + 1, unit)

    def check_tile(self, tile: GemmCoord, group_tile: GemmCoord, pairing: Pairing) -> None:
        rule = "with swapped operands, a warpgroup takes all of the tile's M"
        require(group_tile.m == tile.m, "warp_tile", rule)
        rule = f"with acc_left and acc_right, its N is a multiple of {64 * pairing.ranges}"
        require(group_tile.n % (64 * pairing.ranges) == 0, "warp_tile", rule)

    def pieces(
        self,
        variant: Variant,
        math: GroupMath,
        group_tile: GemmCoord,
        pairing: Pairing,
        is_staged: bool,
        is_narrow: bool,
        has_crews: bool,
    ) -> Pieces:
        # A warp has only 16 neighbouring columns of B. Four warps together fill a cache line.
        size, width = ELEMENTS[variant.output].size, 16 * pairing.ranges // pairing.sums
        crew = 4 if is_staged and has_crews and size <= 2 else 1
        rule = f"TMA cannot store {width} columns of {variant.output}"
        require(not is_staged or crew * width * size >= 16, "store", rule)
        height = gcd(32, group_tile.m)
        count = group_tile.m // height * group_tile.n // (math.band * pairing.ranges)
        return Pieces(height, width, count, self.row_unit(math, group_tile), crew)


_PLACES = {place.name: place for place in (Place(), Swapped())}


@cache
def place_and_math(variant: Variant, operands: str | None) -> tuple[Place, GroupMath]:
    """For a kernel entry's value of `operands`."""
    place = _PLACES[operands or ("swapped" if operands_of(variant)[1].codes else "straight")]
    return place, place.math(variant)
