"""The private layout of a `Quantized`: where its arrays hold what.

Every one is dense and row-major, so that any library can allocate it. A line is a row of A or a
column of B. The codes have a padded row for each line. The scales and the zero points have a row
for each block of K, which runs through all the matrices' blocks of lines.
"""

import math
from typing import NamedTuple

from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import WHOLE, Block, count_blocks

CODES = "codes"
# In elements. It gives a row of any of them the 16 bytes that TMA needs.
_ALIGNMENT = 16


class Blocking(NamedTuple):
    """What a `Quantized` says about one of its arrays. Its sizes may be symbolic."""

    element: str
    """Of the codes."""
    layout: str
    """`row` if K runs along the rows, as in A; or `col`, as in B."""
    shape: tuple[int, ...]
    block: Block
    array: str = CODES

    def of(self, array: str) -> "Blocking":
        """For another of the same matrices' arrays."""
        return Blocking(self.element, self.layout, self.shape, self.block, array)

    def transposed(self) -> "Blocking":
        """The same arrays, taken for the matrices' transposes."""
        *batch, rows, columns = self.shape
        layout, block = "col" if self.layout == "row" else "row", (self.block[1], self.block[0])
        return Blocking(self.element, layout, (*batch, columns, rows), block, self.array)

    def by_lines(self) -> "Blocking":
        """With K along the rows, as it is stored."""
        return self if self.layout == "row" else self.transposed()

    @property
    def sides(self) -> tuple[int, int]:
        """Its block, with the matrix's own side for one that is whole."""
        return self.block[0] or self.shape[-2], self.block[1] or self.shape[-1]

    @property
    def counts(self) -> tuple[int, int]:
        """The blocks down and across each matrix."""
        return count_blocks(self.shape[-2], self.block[0]), count_blocks(
            self.shape[-1], self.block[1]
        )

    @property
    def widest_block(self) -> Block:
        """Its block, with a side that covers the matrix as whole. A single line stays as it is."""
        (*_, lines, k), (height, depth) = self.by_lines().shape, self.by_lines().block
        height = height if height == 1 or not 0 < lines <= height else WHOLE
        depth = depth if depth < k else WHOLE
        return (height, depth) if self.layout == "row" else (depth, height)

    @property
    def pitch(self) -> int:
        """From one matrix's scales to the next's. Single lines have no gap, so they stack."""
        stored = self.by_lines()
        return stored.counts[0] if stored.block[0] == 1 else _aligned(stored.counts[0])

    @property
    def storage_shape(self) -> tuple[int, ...]:
        *batch, lines, k = self.by_lines().shape
        if self.array == CODES:
            per_byte = ELEMENTS[self.element].per_byte
            return (*batch, lines, _aligned((k + per_byte - 1) // per_byte))
        if self.array == "tensor_scale":
            return (*batch, 1, 1)
        if self.array in ("levels", "permutation"):
            return 1, 16 if self.array == "levels" else k
        return self.by_lines().counts[1], _aligned(math.prod(batch) * self.pitch)

    def view(self, strides: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape and the strides that are meant by an array with those strides of its own."""
        if self.array == CODES:
            *batch, across, along = strides
            return self.shape, (
                *batch,
                *((across, along) if self.layout == "row" else (along, across)),
            )
        if self.array not in ("scales", "zero_points"):
            return self.storage_shape, strides
        (along, across), axes = strides, self.shape[:-2]
        batch = [math.prod(axes[axis + 1 :]) * self.pitch * across for axis in range(len(axes))]
        sides = (across, along) if self.layout == "row" else (along, across)
        return (*axes, *self.counts), (*batch, *sides)


def _aligned(count: int) -> int:
    return (count + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
