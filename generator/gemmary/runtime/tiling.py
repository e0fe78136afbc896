"""The host's half of csrc_templates/scheduler/."""

import math
import struct
from typing import NamedTuple

from gemmary.bundle.records import Kernel, product_of
from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import MatrixCoord, ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.device import Card
from gemmary.runtime.problem import KERNEL_BATCH_AXES, Problem

BALANCED = 0
"""As a number of slices: stream-K, in as many shares as the card has room for."""

# Jobs are numbered in 32 bits, and a block steps past the last.
_MOST_JOBS = 2**31 - 2**22
_LEAST_STEPS_IN_A_SHARE = 4
_REGISTERS = 64 * 1024
_RESERVED_SHARED_BYTES = 1024


class Tiling(NamedTuple):
    """A tile here is what a whole cluster computes."""

    grid: MatrixCoord
    batch: tuple[int, ...]
    group_rows: int = 1
    k_tiles: int = 0
    slices: int = 1
    streamed_tiles: int = 0
    stream_workers: int = 0
    right_half: int = 0
    strip_rows: int = 0
    reads_once: tuple[bool, bool] = (False, False)

    @property
    def tile_count(self) -> int:
        return self.grid.row * self.grid.column * math.prod(self.batch)

    @property
    def jobs(self) -> int:
        return self.tile_count * self.slices

    def pack(self, blocks_per_job: int = 1) -> bytes:
        jobs = max(self.jobs * blocks_per_job, self.streamed_tiles * self.k_tiles)
        if jobs > _MOST_JOBS:
            message = f"The call is {jobs} jobs, and one launch takes {_MOST_JOBS}. Split it up."
            raise OperandError(Status.NOT_SUPPORTED, message)
        rows, columns = self.grid
        divisors = (
            self.tile_count,
            self.slices,
            self.batch[-1],
            rows * columns,
            self.group_rows * columns,
            self.group_rows,
            rows % self.group_rows or self.group_rows,
        )
        counts = (columns, rows // self.group_rows, self.k_tiles, self.streamed_tiles)
        return b"".join(map(pack_divisor, divisors)) + struct.pack(
            "8i", *counts, self.right_half, self.strip_rows, *self.reads_once
        )


def pack_divisor(value: int) -> bytes:
    shift = (value - 1).bit_length()
    return struct.pack("3I", value, ((1 << shift) - value << 32) // value + 1, shift)


def stored_depth(kernel: Kernel) -> int:
    """The tile's K, in the units that store its elements."""
    return kernel.tile.k // ELEMENTS[kernel.element].per_byte


def sum_bytes(kernel: Kernel) -> int:
    return max(4, ELEMENTS[kernel.accumulator].size)


def blocks_per_multiprocessor(kernel: Kernel, card: Card) -> int:
    contract = product_of(kernel).contract
    if contract.starts_early:
        return 1
    # An estimate, since a kernel is chosen before it is compiled.
    registers = min(255, 100 + contract.sum_registers * 16 // 15)
    by_memory = (card.shared_bytes + _RESERVED_SHARED_BYTES) // (
        contract.shared_bytes + _RESERVED_SHARED_BYTES
    )
    return max(1, min(by_memory, _REGISTERS // (registers * contract.threads)))


def resident_clusters(kernel: Kernel, card: Card) -> int:
    blocks = card.multiprocessors * blocks_per_multiprocessor(kernel, card)
    return max(1, blocks // product_of(kernel).contract.cluster_blocks)


def tile_problem(kernel: Kernel, problem: Problem, card: Card, slices: int = 1) -> Tiling:
    height, width = kernel.tile.m * kernel.cluster.row, kernel.tile.n * kernel.cluster.column
    columns = problem.size.n * product_of(kernel).contract.halves
    grid = MatrixCoord(ceil_div(problem.size.m, height), ceil_div(columns, width))
    if kernel.swizzle == "grouped":
        # The tiles in flight read least when they cover a square of D.
        groups = round(grid.row / math.sqrt(resident_clusters(kernel, card) * width / height))
        group_rows = ceil_div(grid.row, max(1, groups))
    else:
        group_rows = grid.row if kernel.swizzle == "identity" else 1
    k_tiles = ceil_div(problem.size.k, stored_depth(kernel))
    tiling = Tiling(grid, problem.batch[-KERNEL_BATCH_AXES:], group_rows, k_tiles)
    return sliced(kernel, tiling, card, slices)


def sliced(kernel: Kernel, tiling: Tiling, card: Card, slices: int) -> Tiling:
    if slices == 1:
        return tiling
    if kernel.split_k != "stream":
        return tiling._replace(slices=slices)
    return _streamed(tiling, slices, resident_clusters(kernel, card))


def _streamed(tiling: Tiling, slices: int, room: int) -> Tiling:
    tiles = tiling.tile_count
    if slices != BALANCED:
        return tiling._replace(streamed_tiles=tiles, stream_workers=tiles * slices)
    # The last, unfilled wave goes with a full one, so that few tiles are cut more than once.
    streamed = min(tiles, tiles % room + room)
    workers = min(room, streamed * tiling.k_tiles // _LEAST_STEPS_IN_A_SHARE)
    if tiles % room == 0 or workers < min(room, tiles + 1):
        return tiling
    return tiling._replace(streamed_tiles=streamed, stream_workers=workers)
