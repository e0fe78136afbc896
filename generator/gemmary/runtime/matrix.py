"""A batch of matrices at a known place in a named buffer."""

import math
from typing import NamedTuple

from gemmary.bundle.contract import Field
from gemmary.hardware.elements import ELEMENTS

WIDEST_ACCESS = 16


class Matrix(NamedTuple):
    buffer: str
    element: str
    rows: int
    columns: int
    row_stride: int
    column_stride: int
    batch_strides: tuple[int, ...]
    misalignment: int = 0
    """Its buffer's address modulo 16."""
    offset: int = 0
    """Bytes from its buffer's address."""
    row_run: int = 1
    column_run: int = 1
    """When interleaved, an axis comes in contiguous runs, and its stride is between runs."""
    flipped: bool = False
    """Whether its conjugate is meant; or, if it is real, its negative."""

    @property
    def element_size(self) -> int:
        return ELEMENTS[self.element].size

    def transposed(self) -> "Matrix":
        return self._replace(
            rows=self.columns,
            columns=self.rows,
            row_stride=self.column_stride,
            column_stride=self.row_stride,
            row_run=self.column_run,
            column_run=self.row_run,
        )

    def tidied(self) -> "Matrix":
        """An axis of one element may have any stride, so give it one that suits every kernel."""
        if self.row_run > 1 or self.column_run > 1 or (self.rows > 1 and self.columns > 1):
            return self
        return self._replace(
            row_stride=self.row_stride if self.rows > 1 else WIDEST_ACCESS,
            column_stride=self.column_stride if self.columns > 1 else 1,
        )

    def seen_by(self, field: Field) -> "Matrix":
        return (self.transposed() if field.transposed else self).tidied()

    @property
    def row_alignment(self) -> int:
        """Every row is contiguous and starts on a multiple of this many bytes. Otherwise 0."""
        tidy = self.tidied()
        strides = (tidy.row_stride, *tidy.batch_strides)
        if self.column_run > 1:
            strides += (self.column_run, self.column_stride)
        elif tidy.column_stride != 1 or self.row_run > 1:
            return 0
        if min(strides) < 0:
            return 0
        start = self.misalignment + self.offset
        return math.gcd(WIDEST_ACCESS, start, *(stride * self.element_size for stride in strides))

    def from_column(self, column: int) -> "Matrix":
        return self._replace(offset=self.offset + column * self.column_stride * self.element_size)

    def in_batch(self, leading: tuple[int, ...]) -> "Matrix":
        """Fixes the first few batch axes."""
        skipped = sum(i * stride for i, stride in zip(leading, self.batch_strides, strict=False))
        return self._replace(
            offset=self.offset + skipped * self.element_size,
            batch_strides=self.batch_strides[len(leading) :],
        )
