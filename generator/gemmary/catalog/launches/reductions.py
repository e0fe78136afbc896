"""The launches that finish an epilogue's reductions."""

from typing import NamedTuple

from gemmary.bundle.expressions import Expression
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.tensors import Tensor, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer
from gemmary.hardware.elements import ELEMENTS


class Reduction(NamedTuple):
    """An output that each piece of D leaves a partial of, for a later launch to fold."""

    output: str
    shape: str
    """`per_row`, `per_column` or `scalar`, as the kernel sees D."""
    element: str
    """Of its partials."""
    folds: tuple[Prototype, ...]
    """Each joins the rows of a matrix into one. A scalar takes two."""

    @property
    def partials(self) -> str:
        """The name of their tensor."""
        return partials_of(self.output)

    def reserve(self, writer: Writer, number: int, piece: tuple[Expression, Expression]) -> Tensor:
        """Makes room for the partials. `number` tells its variables from other reductions'."""
        down, across = f"ceil_div(m, {piece[0]})", f"ceil_div(n, {piece[1]})"
        sides = {"per_row": (across, "m"), "per_column": (down, "n"), "scalar": (down, across)}
        size = ELEMENTS[self.element].size
        return writer.scratch(f"partials_{number}", "1", size, sides[self.shape])

    def fold(self, writer: Writer, number: int, partials: Tensor) -> None:
        """Even an empty D has reductions: of nothing."""
        size = partials.element_size
        if self.shape == "scalar":
            line = writer.scratch(f"line_{number}", "1", size, ("1", partials.columns))
            _join(writer, self.folds[0], partials, line)
            partials = line.transposed()
        output = operand(self.output, size, "m", "n")
        _join(
            writer,
            self.folds[-1],
            partials,
            output.transposed() if self.shape == "per_row" else output,
        )


def partials_of(output: str) -> str:
    return f"@partials:{output}"


def _join(writer: Writer, fold: Prototype, partials: Tensor, joined: Tensor) -> None:
    source, destination = (field.operand for field in fold.fields if field.kind == "matrix")
    writer.launch(
        partials.columns,
        fold,
        {source: partials, destination: joined},
        (partials.rows, partials.columns, "0"),
        Tiling("1", f"ceil_div({partials.columns}, 32)"),
        blocks="tile_count",
    )
