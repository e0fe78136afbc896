"""What groups add to a kernel's launches. The variable `inner` counts them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmary.bundle.expressions import Expression
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.reductions import Reduction
from gemmary.catalog.launches.tensors import ABSENT, Tensor, either, indices, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer

STRETCHES = Field("stretches", "address", "@stretches", "s32")
TILE_STARTS = Field("tile_starts", "address", "@tile_starts", "s32")
SLOTS_PER_TILE = Field("slots_per_tile", "count")

_STRETCH_BYTES = 16
# A small D's rows are cleared by one block, which leaves the product the rest of the card.
_CLEARED_BYTES_PER_BLOCK = 2**19

Sides = tuple[Expression, Expression]


class TileRows(NamedTuple):
    """The rows of a launch's tiles, as its groups must lay them."""

    most: Expression
    height: Expression
    together: Expression = "1"
    """How many at most are numbered down each column, before the next."""


class Ungrouped:
    """No groups. The others override what differs."""

    batch: Sides = ("outer", "inner")
    """The batch of which every matrix has the same tiles."""

    def sides(self, name: str, sides: Sides) -> Sides:
        """Of the array that is `a`, `b` or `d`, given those that the product sees."""
        return sides

    def most_tile_rows(self, height: Expression) -> Expression | None:
        """How many rows of tiles any offsets may need, unless m alone decides that."""
        return None

    def scales_of_a(self, writer: Writer, name: str, scales: Tensor) -> Tensor:
        """With a column for each of the product's rows, given one for each of A's."""
        return scales

    def begin(self, writer: Writer, tensors: dict[str, Tensor], rows: TileRows) -> None:
        """Writes what comes before the main launch, and adds to that launch's tensors."""

    def end(
        self,
        writer: Writer,
        tensors: Mapping[str, Tensor],
        reductions: Sequence[Reduction],
        slots_per_tile: Expression,
    ) -> None:
        """Writes the folds, and whatever else comes last."""
        for number, reduction in enumerate(reductions):
            reduction.fold(writer, number, tensors[reduction.partials])


class CutAlongK(Ungrouped):
    def sides(self, name: str, sides: Sides) -> Sides:
        return {"a": (sides[0], "a.width"), "b": ("b.height", sides[1])}.get(name, sides)

    def begin(self, writer: Writer, tensors: dict[str, Tensor], rows: TileRows) -> None:
        bounds = {"offsets": "k", "scatter": "a.width", "gather": "b.height"}
        tensors |= {name: indices(name, bound) for name, bound in bounds.items()}


class Cleared(NamedTuple):
    """A result that has a row for each of the product's, which is zero past the last group."""

    name: str
    is_matrix: bool
    element_size: int


class CutByRows(Ungrouped):
    batch = ("1", "1")

    def __init__(
        self,
        results: Sequence[Cleared],
        layers: Mapping[int, Prototype],
        gatherer: Prototype | None,
    ) -> None:
        """`layers` are the programs of kernel/lay_groups.cuh, by the size of what they clear."""
        self._layers, self._gatherer = layers, gatherer
        # One matrix is cleared as the groups are laid. A fold would write over that.
        self._first = next((each for each in results if each.is_matrix), None)
        self._others = [each for each in results if each is not self._first]

    def sides(self, name: str, sides: Sides) -> Sides:
        return (f"{name}.height", sides[1]) if name in ("a", "d") else sides

    def most_tile_rows(self, height: Expression) -> Expression:
        return f"max(1, (m + min(m, inner) * ({height} - 1)) // {height})"

    def scales_of_a(self, writer: Writer, name: str, scales: Tensor) -> Tensor:
        assert self._gatherer
        wanted, sides = "m and n and gather.buffer", (scales.rows, "m")
        copy = writer.scratch(f"gathered_{name}", wanted, scales.element_size, sides, self.batch)
        writer.launch(
            wanted,
            self._gatherer,
            {"original": scales, "copy": copy, "gather": indices("gather", "a.height")},
            (*sides, "0"),
            Tiling(*sides, *self.batch),
            blocks=f"ceil_div(tile_count, {self._gatherer.program.threads})",
        )
        return either(wanted, copy, scales)

    def begin(self, writer: Writer, tensors: dict[str, Tensor], rows: TileRows) -> None:
        table = {
            STRETCHES.operand: writer.reserve("stretches", "1", f"{_STRETCH_BYTES} * {rows.most}"),
            TILE_STARTS.operand: writer.reserve("tile_starts", "1", "4 * (inner + 1)"),
        }
        tensors |= table | {"gather": indices("gather", "a.height")}
        if "d" in tensors:
            tensors["scatter"] = indices("scatter", tensors["d"].rows)
        for each in (self._first, *self._others):
            if each and each.is_matrix:
                tensors[each.name] = tensors[each.name]._replace(is_window=True)
        tiling = Tiling(rows.most, "1", *self.batch, rows.together, slice_count=rows.height)
        self._lay(writer, "1", tensors, self._first, tiling)

    def end(
        self,
        writer: Writer,
        tensors: Mapping[str, Tensor],
        reductions: Sequence[Reduction],
        slots_per_tile: Expression,
    ) -> None:
        writer.let(SLOTS_PER_TILE.name, slots_per_tile)
        for number, reduction in enumerate(reductions):
            batch = self.batch if reduction.shape == "per_row" else Ungrouped.batch
            reduction.fold(writer, number, tensors[reduction.partials], batch, tensors)
        for each in self._others:
            array = tensors.get(each.name) or operand(each.name, each.element_size, "m", "1")
            self._lay(writer, "m", {each.name: array}, each, Tiling("1", "1", *self.batch))

    def _lay(
        self,
        writer: Writer,
        condition: Expression,
        tensors: Mapping[str, Tensor],
        result: Cleared | None,
        tiling: Tiling,
    ) -> None:
        cleared = tensors[result.name] if result else ABSENT
        size = result.element_size if result else min(self._layers)
        given = {
            each.operand: tensors.get(each.operand, ABSENT) for each in (STRETCHES, TILE_STARTS)
        }
        given |= {"cleared": cleared, "offsets": indices("offsets", "m")}
        given |= {"scatter": tensors["scatter"]} if result and result.name == "d" else {}
        blocks = f"m * {cleared.columns} * {size} // {_CLEARED_BYTES_PER_BLOCK}"
        sides, blocks = ("m", cleared.columns, "inner"), f"max(1, min({blocks}, multiprocessors))"
        writer.launch(condition, self._layers[size], given, sides, tiling, blocks)
