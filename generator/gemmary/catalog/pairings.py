"""How B's columns pair up into D's. csrc_templates/pairing/ has the index arithmetic."""

from gemmary.catalog.rejection import Unsuited, require
from gemmary.epilogue.names import HALVES, NEIGHBOURS, WHOLE
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import GemmCoord


class Pairing:
    """No pairing: each of B's columns gives one of D's. The others override what differs."""

    header = "pairing/whole"
    names: tuple[str, ...] = WHOLE
    """The epilogue's name for each of the sums behind an element of D."""
    ranges = 1
    """How many separate ranges of B's columns make up a tile."""
    may_transpose = True
    """Whether a kernel may compute D's transpose, in which B's columns are rows."""

    @property
    def sums(self) -> int:
        """How many of B's columns go into each of D's."""
        return len(self.names)

    def check_warp_tile(self, warp_tile: GemmCoord, unit: int) -> None:
        """For a warp that can divide its columns only at multiples of `unit`."""

    def check_warpgroup_operands(self, are_plain_and_real: bool) -> None:
        pass

    def check_warpgroup_tile(self, tile: GemmCoord, group_tile: GemmCoord) -> None:
        pass


class TwoSums(Pairing):
    """What the pairings with two of B's columns to each of D's have in common."""

    may_transpose = False

    def check_warp_tile(self, warp_tile: GemmCoord, unit: int) -> None:
        rule = f"with {' and '.join(self.names)}, its N is at least {2 * unit}"
        require(warp_tile.n >= 2 * unit, "warp_tile", rule)

    def check_warpgroup_operands(self, are_plain_and_real: bool) -> None:
        if not are_plain_and_real:
            rule = f"warp_specialized has no {self.names[0]} for complex or split products"
            raise Unsuited("mainloop", rule)


class Neighbours(TwoSums):
    """Column j of D comes from columns 2j and 2j + 1 of B."""

    header = "pairing/neighbours"
    names = NEIGHBOURS


class Halves(TwoSums):
    """Column j of D comes from column j of B's left half, and column j of its right half."""

    header = "pairing/halves"
    names = HALVES
    ranges = 2

    def check_warpgroup_tile(self, tile: GemmCoord, group_tile: GemmCoord) -> None:
        rule = (
            "with acc_left and acc_right, a warpgroup takes all of the tile's N, a multiple of 16"
        )
        require(group_tile.n == tile.n and tile.n % 16 == 0, "warp_tile", rule)


_PAIRINGS = {pairing.names: pairing for pairing in (Pairing(), Halves(), Neighbours())}


def pairing_of(epilogue: Epilogue) -> Pairing:
    """The pairing whose sums the epilogue uses."""
    return _PAIRINGS[epilogue.sum_names]
