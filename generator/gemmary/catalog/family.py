"""The record of a mainloop family, and the draft that passes between its two steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gemmary.catalog.choices import Request
from gemmary.catalog.design import Design
from gemmary.catalog.launches.contracts import MainloopTraits
from gemmary.catalog.rejection import Unsuited
from gemmary.hardware.architectures import Architecture, Feature
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.instructions import Instruction


@dataclass(frozen=True)
class Mainloop:
    """One value of a kernel's `mainloop`. catalog/mainloops.py has the table of them."""

    name: str
    """In manifests, and of its header in csrc_templates/mainloop/."""
    abbreviation: str
    """In kernel names."""
    completions: Callable[[Request, Architecture, Sequence["Mainloop"]], Iterator["Draft"]]
    """Yields the drafts worth trying, best first. Mainloops that share one are passed together."""
    design: Callable[["Draft"], Design]
    """Works a draft out in full, or raises a Rejection."""
    traits: MainloopTraits
    """Gives the cost model its numbers for one of the family's kernels."""
    needs: frozenset[Feature] = frozenset()
    needs_rule: str = ""
    """What to tell the user of an architecture that lacks them."""
    names_instruction: bool = True
    """Whether kernel names include the instruction's shape."""

    @property
    def uses_wgmma(self) -> bool:
        """If so, a warp tile is a warpgroup's."""
        return Feature.WGMMA in self.needs

    def check_architecture(self, arch: Architecture) -> None:
        if not self.needs <= arch.features:
            raise Unsuited("mainloop", self.needs_rule)


@dataclass(frozen=True)
class Draft:
    """A request, with a guess at each of the choices that the others follow from."""

    request: Request
    arch: Architecture
    mainloop: Mainloop
    instruction: Instruction
    tile: GemmCoord
    warp_tile: GemmCoord
