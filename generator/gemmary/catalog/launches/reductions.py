"""The launches that finish an epilogue's reductions."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from gemmary.bundle.expressions import Expression
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.tensors import Tensor, choice, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer

_MOST_ROWS_FOR_ONE_WARP = 8

_Pair = tuple[Expression, Expression]


class Reduction(NamedTuple):
    """An output that each tile of D leaves partials of, for a later launch to fold."""

    output: str
    shape: str
    """`per_row`, `per_column` or `scalar`, as the kernel sees D."""
    partial_bytes: int
    folds: tuple[Prototype, ...]
    """Each joins the rows of a matrix into one. A scalar takes two."""
    effort: int = 1
    """Its cost, as a multiple of a sum's."""
    has_lone_warps: bool = True
    """Whether its folds can give each warp columns of its own, which those of format 1 cannot."""

    @property
    def partials(self) -> str:
        """The name of their tensor."""
        return partials_of(self.output)

    def reserve(self, writer: Writer, number: int, slots: _Pair, batch: _Pair) -> Tensor:
        """Makes room for the partials. `number` tells its variables from other reductions'."""
        down, across = slots
        sides = {"per_row": (across, "m"), "per_column": (down, "n"), "scalar": (down, across)}
        return writer.scratch(
            f"partials_{number}", "1", self.partial_bytes, sides[self.shape], batch
        )

    def fold(
        self,
        writer: Writer,
        number: int,
        partials: Tensor,
        batch: _Pair = ("outer", "inner"),
        others: Mapping[str, Tensor] | None = None,
    ) -> None:
        """Even an empty D has reductions: of nothing. A fold may also read some `others`."""
        size, join = partials.element_size, partial(self._join, writer, batch, others or {})
        if self.shape == "scalar":
            line = writer.scratch(f"line_{number}", "1", size, ("1", partials.columns))
            join(self.folds[0], partials, line)
            partials = line.transposed()
        output = operand(self.output, size, "m", "n")
        join(self.folds[-1], partials, output.transposed() if self.shape == "per_row" else output)

    def _join(
        self,
        writer: Writer,
        batch: _Pair,
        others: Mapping[str, Tensor],
        fold: Prototype,
        partials: Tensor,
        joined: Tensor,
    ) -> None:
        source, destination = (field.operand for field in fold.fields if field.kind == "matrix")
        team = str(fold.program.threads // 32)
        if self.has_lone_warps:
            team = choice(f"{partials.rows} <= {_MOST_ROWS_FOR_ONE_WARP}", "1", team)
        blocks = f"ceil_div({partials.columns}, {fold.program.threads} // {team})"
        writer.launch(
            partials.columns,
            fold,
            {**others, source: partials, destination: joined},
            (partials.rows, partials.columns, "0"),
            Tiling("1", blocks, *batch, strip_height=team),
            blocks="tile_count",
        )


class AlongK(Reduction):
    """A reduction of A or of B, of which each slice of each tile leaves one partial."""

    def reserve(self, writer: Writer, number: int, slots: _Pair, batch: _Pair) -> Tensor:
        slots = "slices * slots_down", "slices * slots_across"
        return super().reserve(writer, number, slots, batch)


def partials_of(output: str) -> str:
    return f"@partials:{output}"
