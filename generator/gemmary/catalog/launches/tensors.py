"""Tensors whose extents, strides and places are expressions, and the words that describe them."""

from typing import Any, NamedTuple

from gemmary.bundle.expressions import FACTS, Expression
from gemmary.bundle.schedule import TensorMap, Word
from gemmary.catalog.launches.parameters import Field

WIDEST_ACCESS = 16


class Tensor(NamedTuple):
    """A batch of matrices. Each expression is a single term, so it needs no brackets."""

    element_size: int
    rows: Expression
    columns: Expression
    buffer: Expression
    offset: Expression
    row_stride: Expression
    column_stride: Expression
    outer_stride: Expression
    inner_stride: Expression
    row_run: Expression = "1"
    column_run: Expression = "1"
    row_alignment: Expression = "0"
    column_alignment: Expression = "0"
    flipped: Expression = "0"
    box_rows: Expression = ""
    """If a tile has fewer rows than its field's box."""
    is_window: bool = False
    """Whether its map is one, as csrc_templates/layout/tensor_map.cuh describes."""

    def transposed(self) -> "Tensor":
        return self._replace(
            rows=self.columns,
            columns=self.rows,
            row_stride=self.column_stride,
            column_stride=self.row_stride,
            row_run=self.column_run,
            column_run=self.row_run,
            row_alignment=self.column_alignment,
            column_alignment=self.row_alignment,
        )

    def seen_by(self, field: Field) -> "Tensor":
        """As a kernel sees it. An axis of one element gets a stride that suits every kernel."""
        turned = self.transposed() if field.transposed else self
        if max(field.interleave, field.row_interleave) > 1:
            return turned
        return turned._replace(
            row_stride=choice(f"{turned.rows} > 1", turned.row_stride, str(WIDEST_ACCESS)),
            column_stride=choice(f"{turned.columns} > 1", turned.column_stride, "1"),
        )

    def from_range(self, index: int, spacing: Expression) -> "Tensor":
        """From one of some ranges of its columns, which start that many columns apart."""
        return self.moved(f"{index} * {spacing} * {self.column_stride}") if index else self

    def moved(self, elements: Expression) -> "Tensor":
        """Starting that much further on in memory."""
        return self._replace(offset=f"({self.offset} + ({elements}) * {self.element_size})")

    def words(self, field: Field) -> list[Word]:
        """The members of a `Matrix` that follow its address."""
        strides = (self.row_stride, self.column_stride, self.outer_stride, self.inner_stride)
        return [
            *(Word(field.offset + 8 + 8 * i, "s64", stride) for i, stride in enumerate(strides)),
            Word(field.offset + 40, "s32", self.row_alignment),
            Word(field.offset + 44, "u32", self.flipped),
        ]

    def tensor_map(self, field: Field) -> TensorMap:
        size, (box_rows, box_columns) = self.element_size, field.box
        outer, inner = stored_batch(self)
        # Otherwise the kernel has nothing to load, or stores D by itself.
        needs = (self.rows, self.columns, self.row_stride, f"{self.row_alignment} == 16")
        batch_strides = (self.inner_stride, self.outer_stride)
        clipped = (
            f"min({self.box_rows or box_rows}, {self.rows})" if field.clips_box else str(box_rows)
        )
        whole = TensorMap(
            field.offset,
            " and ".join(needs),
            self.buffer,
            self.offset,
            size,
            (self.columns, self.rows, inner, outer),
            (f"{self.row_stride} * {size}", *(f"{each} * {size} or 16" for each in batch_strides)),
            (str(box_columns), clipped, "1", "1"),
            field.rounds_to_tf32,
        )
        if not self.is_window:
            return whole
        pitch = whole.byte_strides[0]
        return whole._replace(
            offset=f"{self.offset} - {box_rows} * {pitch}",
            extents=(self.columns, str(box_rows), f"{self.rows} + 1", "1"),
            byte_strides=(pitch, pitch, "16"),
        )

    def index_words(self, field: Field) -> list[Word]:
        """The members of an `Indices` that follow its address."""
        size = f"{field.operand}.element_size"
        return [
            Word(field.offset + 8, "s64", f"{self.column_stride} * {size}"),
            Word(field.offset + 16, "s32", size),
            Word(field.offset + 20, "s32", self.rows),
        ]


ABSENT = Tensor(1, "0", "0", "0", "0", "0", "0", "0", "0")


def operand(name: str, element_size: int, rows: Expression, columns: Expression) -> Tensor:
    """One of a call's arrays."""
    facts: dict[str, Any] = {fact: f"{name}.{fact}" for fact in FACTS}
    return Tensor(element_size, rows, columns, **facts)


def indices(name: str, bound: Expression) -> Tensor:
    """One of a call's vectors of indices, which choose among that many rows."""
    return operand(name, 0, bound, f"{name}.width")


def stored_batch(*tensors: Tensor) -> tuple[Expression, Expression]:
    """The batch, with 1 along an axis over which all of the tensors are broadcast."""
    outer = " or ".join(each.outer_stride for each in tensors)
    inner = " or ".join(each.inner_stride for each in tensors)
    return choice(outer, "outer", "1"), choice(inner, "inner", "1")


def term(expression: Expression) -> Expression:
    """In brackets, unless it is a single name or number."""
    return f"({expression})" if " " in expression else expression


def choice(condition: Expression, chosen: Expression, otherwise: Expression) -> Expression:
    is_certain = condition == "1" or chosen == otherwise
    return term(chosen) if is_certain else f"({chosen} if {condition} else {otherwise})"


def either(condition: Expression, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """One of two tensors of the same element."""
    names = ("rows", "columns", *FACTS)
    facts: dict[str, Any] = {
        n: choice(condition, getattr(chosen, n), getattr(otherwise, n)) for n in names
    }
    return Tensor(chosen.element_size, **facts)
