"""The host's half of csrc_templates/scheduler/tiling.cuh."""

import math
import struct
from dataclasses import dataclass

from gemmary.bundle.records import Kernel
from gemmary.hardware.coords import MatrixCoord, ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.device import Card
from gemmary.runtime.problem import KERNEL_BATCH_AXES, Problem


@dataclass(frozen=True)
class Tiling:
    """A tile here is what a whole cluster computes."""

    grid: MatrixCoord
    batch: tuple[int, ...]
    k_tiles: int
    slices: int
    group_rows: int

    @property
    def tile_count(self) -> int:
        return self.grid.product() * math.prod(self.batch)

    @property
    def jobs(self) -> int:
        return self.tile_count * self.slices

    def pack(self) -> bytes:
        rows, columns = self.grid
        divisors = (
            self.slices,
            self.batch[-1],
            rows * columns,
            self.group_rows * columns,
            self.group_rows,
            rows % self.group_rows or self.group_rows,
        )
        counts = struct.pack("4i", self.tile_count, columns, rows // self.group_rows, self.k_tiles)
        return b"".join(map(pack_divisor, divisors)) + counts


def pack_divisor(value: int) -> bytes:
    shift = (value - 1).bit_length()
    return struct.pack("3I", value, ((1 << shift) - value << 32) // value + 1, shift)


def stored_depth(kernel: Kernel) -> int:
    """The tile's K, in the units that store its elements."""
    return kernel.tile.k // ELEMENTS[kernel.element].per_byte


def tile_problem(kernel: Kernel, problem: Problem, card: Card, slices: int = 1) -> Tiling:
    tile = kernel.tile.mn * kernel.cluster
    grid = problem.size.mn.ceil_div(tile)
    if kernel.swizzle == "grouped":
        # The tiles in flight read least when they cover a square of D.
        in_flight = card.multiprocessors / kernel.cluster.product()
        groups = round(grid.row / math.sqrt(in_flight * tile.column / tile.row))
        group_rows = ceil_div(grid.row, max(1, groups))
    else:
        group_rows = grid.row if kernel.swizzle == "identity" else 1
    k_tiles = ceil_div(problem.size.k, stored_depth(kernel))
    return Tiling(grid, problem.batch[-KERNEL_BATCH_AXES:], k_tiles, slices, group_rows)
