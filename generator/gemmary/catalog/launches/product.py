"""A product kernel with the programs that serve it: all that its launches are written from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gemmary.bundle.expressions import Expression
from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.launches.copies import Factor, InPlace
from gemmary.catalog.launches.grids import Fit
from gemmary.catalog.launches.groups import Ungrouped
from gemmary.catalog.launches.halves import RIGHT_FIELD, halves_of
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.reductions import Reduction
from gemmary.catalog.launches.rounding import Rounding
from gemmary.catalog.launches.tensors import Tensor, operand
from gemmary.hardware.elements import ELEMENTS


class Residues(NamedTuple):
    """The programs that leave a product's sums as residues, for its own kernel to join."""

    planes: int
    measurers: tuple[Prototype, Prototype]
    takers: tuple[Prototype, Prototype]
    """Those two have one for A, and one for B."""
    product: "Product"
    """What multiplies the planes."""


@dataclass(frozen=True)
class Product:
    """One kernel, as the catalog designed it or as a bundle of format 1 recorded it."""

    variant: Variant
    tactic: Tactic
    prototype: Prototype
    transposed: bool
    elements: Mapping[str, str]
    """The element of each of a call's arguments."""
    sums: int
    """How many of B's columns go into each of D's."""
    ranges: int
    """How many equal ranges B's columns fall into. Each gives one sum to an element of D."""
    piece_width: int
    slots: tuple[Expression, Expression]
    """How many partials it leaves of a column's reduction, and of a row's."""
    sum_registers: int
    epilogue_instructions: int
    preparations: tuple[InPlace, InPlace]
    """How A, and B, come into the form that it reads."""
    reduce: Prototype | None
    """What adds up parallel slices."""
    strip_width: int
    """The columns of D that each of that program's warps takes."""
    reductions: tuple[Reduction, ...]
    plane_copies: Mapping[int, Prototype]
    """By the bytes in a real element."""
    fit: Fit | None = None
    unrolls_epilogue: bool = False
    block_copies: Mapping[str, InPlace] = field(default_factory=dict)
    """How each array of scales or zero points that TMA reads is prepared, by its field."""
    half_multiple: int = 1
    """Where B's halves are in one array, each one's columns must be a multiple of this."""
    rounding: Rounding | None = None
    """What turns D into codes."""
    groups: Ungrouped = field(default_factory=Ungrouped)
    visits: str = ""
    """`lower` or `upper`, if it skips the tiles outside that triangle of the D that it sees."""
    residues: Residues | None = None

    @property
    def row_unit(self) -> int:
        """What the height of its tiles is a multiple of."""
        return self.fit.row_unit if self.fit else self.tactic.tile.m

    @property
    def sum_bytes(self) -> int:
        return max(4, ELEMENTS[self.variant.accumulator].size)

    @property
    def depth(self) -> int:
        """The tile's K, in the units that store its elements."""
        return self.tactic.tile.k // ELEMENTS[self.variant.element].per_byte

    @property
    def b_packing(self) -> int:
        """How many of B's elements share the unit that stores them, for each of A's that do."""
        return ELEMENTS[self.variant.element_b].per_byte // ELEMENTS[self.variant.element].per_byte

    @property
    def _depth_of_b(self) -> Expression:
        # Packed codes come in whole runs of 32.
        return "k" if self.b_packing == 1 else f"(round_up(k, 32) // {self.b_packing})"

    def tensor(self, field: Field) -> Tensor:
        """The call's array behind a field, before the kernel turns it."""
        columns = "n" if self.sums == 1 else f"({self.sums} * n)"
        sides = {"a": ("m", "k"), "b": (self._depth_of_b, columns)}.get(field.operand, ("m", "n"))
        sides = self.groups.sides(field.operand, sides)
        return operand(field.operand, ELEMENTS[field.element].size, *sides)

    def factors(self) -> list[tuple[Factor, InPlace]]:
        """A and B, each with its preparation."""
        by_tma = {field.operand for field in self.prototype.fields if field.kind == "tensor_map"}
        factors = []
        for name, preparation in zip("ab", self.preparations, strict=True):
            field = self.prototype.field(name)
            factor = Factor(field, self.tensor(field).seen_by(field), name in by_tma)
            if name == "b" and self.ranges > 1:
                depth = self.tensor(field).rows
                factor = halves_of(factor._replace(depth=depth), self.prototype.has(RIGHT_FIELD))
            factors.append((factor, preparation))
        return factors
