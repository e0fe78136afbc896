"""Estimates how long each candidate takes, from its traits, the problem and the card.

The arrays here have three axes: the candidate, its number of slices, and m.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ceil, maximum, minimum, where

from gemmary.bundle.contract import Traits
from gemmary.bundle.records import Kernel, contract_of
from gemmary.hardware.costs import H100 as COSTS
from gemmary.runtime.devices.device import DeviceProperties
from gemmary.runtime.operands.problem import KERNEL_BATCH_AXES, Problem

BALANCED = 0
"""As a number of slices: as many even shares of all the steps as the card has room for."""
CACHE_LINE = 128

_RESERVED_SHARED_BYTES = 1024
_LINEAR_INSTRUCTIONS = 3
_SLICE_COUNTS = np.array([1, BALANCED, 2, 3, 4, 6, 8])[:, None]
# Also the counts that fill these shares of the card.
_FILLED_SHARES = np.array([0.25, 0.5, 0.75, 1, 2, 3])[:, None]

Array = Any


class Candidate(NamedTuple):
    """A kernel that can take a problem, and how."""

    kernel: Kernel
    transposed: bool
    problem: Problem
    """As the kernel sees it."""
    copy_passes: tuple[int, int]


def occupancy(kernel: Kernel, card: DeviceProperties) -> tuple[int, int]:
    """How many of its blocks a multiprocessor holds, and how many of its clusters the card."""
    contract, room = contract_of(kernel), card.shared_bytes + _RESERVED_SHARED_BYTES
    fitting = room // (contract.program.shared_bytes + _RESERVED_SHARED_BYTES)
    blocks, cluster = max(1, min(contract.traits.most_resident, fitting)), kernel.cluster
    return blocks, max(1, blocks * card.multiprocessors // (cluster.row * cluster.column))


class _Factor(NamedTuple):
    """How a candidate loads A or B. A line is one position along M or N."""

    tile_lines: Array
    cluster_blocks: Array
    lines_per_output: Array
    line_bytes: Array
    copied_bytes: Array
    """Those two for a line, through all of K; and the next two for one step of it."""
    loaded_bytes: Array
    fetched_bytes: Array
    fills_with_zeros: Array


def _factor(candidate: Candidate, name: str) -> _Factor:
    kernel, _, problem, passes = candidate
    traits, tensor, axis = contract_of(kernel).traits, problem.tensors[name], "ab".index(name)
    lines, blocks, size = (*kernel.tile,)[axis], (*kernel.cluster,)[axis], tensor.element_size
    k_major = (tensor.column_stride, tensor.row_stride)[axis] == 1
    is_narrow = not k_major and lines * size % CACHE_LINE
    loaded = traits.tile_depth * size * (COSTS.narrow_box_factor if is_narrow else 1)
    straddles = max(tensor.row_stride, tensor.column_stride) * size % CACHE_LINE
    fetched = loaded * (COSTS.straddling_factor if straddles and not passes[axis] else 1)
    stored = math.prod(n for n, s in zip(problem.batch, tensor.batch_strides, strict=True) if s)
    line, per_output = problem.k * size, lines // traits.tile_columns if name == "b" else 1
    copied, fills = passes[axis] * stored * line, not k_major or kernel.cluster.product() > blocks
    return _Factor(lines, blocks, per_output, line, copied, loaded, fetched, fills)


def _columns(rows: Sequence[Sequence[float]]) -> Array:
    """From a row of numbers for each candidate, an array for each number."""
    return np.array(rows, float).T[..., None, None]


class CostModel:
    """The cost of some candidates on problems that differ only in m."""

    def __init__(
        self, candidates: Sequence[Candidate], problem: Problem, card: DeviceProperties
    ) -> None:
        self._traits: Any = Traits(*_columns([contract_of(c.kernel).traits for c in candidates]))
        self._a, self._b = (_Factor(*_columns([_factor(c, x) for c in candidates])) for x in "ab")
        self._resident, self._room = _columns([occupancy(c.kernel, card) for c in candidates])
        turns = [(c.transposed, c.problem.tensors["d"].row_alignment) for c in candidates]
        self._transposed, self._d_alignment = _columns(turns)
        self._problem, self._multiprocessors = problem, card.multiprocessors
        self._batch = math.prod(problem.batch[-KERNEL_BATCH_AXES:])
        self._d_size = problem.tensors["d"].element_size
        others = [each for name, each in problem.tensors.items() if name not in ("a", "b", "d")]
        self._other_sizes = sum(t.element_size for t in others if t.row_stride and t.column_stride)

    def estimate(self, sizes: Sequence[int], wanted_slices: int | None) -> tuple[Array, Array]:
        """The slices and the cycles for each m. The cycles are infinite where that cannot be."""
        traits, a, b, rows = self._traits, self._a, self._b, np.array(sizes, float)
        m = where(self._transposed, self._problem.n, rows)
        n = where(self._transposed, rows, self._problem.n)
        down = ceil(m / (a.tile_lines * a.cluster_blocks))
        tiles = down * ceil(n / (traits.tile_columns * b.cluster_blocks)) * self._batch
        steps = ceil(self._problem.k / traits.tile_depth)
        slices, is_allowed = self._slice_counts(tiles, maximum(1, steps), wanted_slices)
        cut, streamed, workers = self._cut(slices, tiles, steps)
        jobs, busiest_steps = self._load_of_busiest(tiles, steps, cut, workers)
        resident = minimum(jobs, self._resident)

        memory_rate = COSTS.memory_bytes_per_cycle * self._multiprocessors
        is_clustered = a.cluster_blocks * b.cluster_blocks > 1
        start = COSTS.launch_cycles + COSTS.cluster_launch_cycles * is_clustered
        loaded, fetched, traffic = 0, 0, m * n * (self._d_size + self._other_sizes)
        for each, lines in ((a, m), (b, n * b.lines_per_output)):
            inside = minimum(each.tile_lines, lines)
            zeros = each.fills_with_zeros * (each.tile_lines - inside)
            loaded += (inside + COSTS.zero_fill_factor * zeros) * each.loaded_bytes
            fetched += minimum(each.tile_lines * each.cluster_blocks, lines) * each.fetched_bytes
            traffic += lines * each.line_bytes
            copying = COSTS.copy_launch_cycles + lines * each.copied_bytes / memory_rate
            start = start + (each.copied_bytes > 0) * copying

        mainloops = busiest_steps * self._step(resident, loaded)
        storing, computing = self._epilogue(m, n, (cut > 1) * traits.reduces_later)
        # A long epilogue cannot all hide behind a short mainloop.
        showing = COSTS.overlapped_store_share * storing + maximum(0, computing - mainloops / jobs)
        between = where(traits.overlaps_epilogue + (resident > 1), showing, storing + computing)
        work = mainloops + (jobs - 1) * between + computing

        # L2 serves neighbouring blocks together, but only when they read the same lines in step.
        is_apart = streamed + (cut > 1) * traits.reduces_in_cluster
        rate = where(is_apart, COSTS.lone_cache_bytes_per_cycle, COSTS.cache_bytes_per_cycle)
        cache = tiles * steps * fetched / (rate * self._multiprocessors)
        busy = _norm(COSTS.memory_overlap_power, work, traffic * self._batch / memory_rate, cache)
        reducing = self._reducing(m * n * self._batch, cut, jobs, streamed, workers)
        return slices, where(is_allowed, start + busy + storing + reducing, np.inf)

    def _slice_counts(self, tiles: Array, steps: Array, wanted: int | None) -> tuple[Array, Array]:
        """The numbers of slices worth trying, and which of them each candidate may have."""
        if wanted is not None:
            return minimum(min(wanted, 2**31), steps) + 0 * tiles, True
        filling = maximum(1, self._room * _FILLED_SHARES // tiles)
        slices = np.concatenate([_SLICE_COUNTS + 0 * tiles, filling], axis=1)
        most = where(tiles <= 4 * self._room, minimum(steps, self._traits.most_slices), 1)
        allowed = where(self._traits.balances, slices == BALANCED, (slices > 1) & (slices <= most))
        allowed[:, 0] = True
        tried = allowed.any((0, 2))
        return slices[:, tried], allowed[:, tried]

    def _cut(self, slices: Array, tiles: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The equal slices of each tile; or the tiles that are shared out, and among how many."""
        balances, room = self._traits.balances, self._room
        tail = minimum(tiles, tiles % room + room)
        shares = minimum(room, tail * steps // maximum(1, self._traits.least_share))
        is_even = (slices == BALANCED) & (tiles % room > 0) & (shares >= minimum(room, tiles + 1))
        streamed = balances * where(slices > 1, tiles, is_even * tail)
        workers = balances * where(slices > 1, tiles * slices, is_even * shares)
        return where(balances, 1, maximum(1, slices)), streamed, workers

    def _load_of_busiest(self, tiles: Array, steps: Array, cut: Array, workers: Array) -> Array:
        """The jobs, and the steps of K, that fall to the busiest multiprocessor."""
        blocks = self._a.cluster_blocks * self._b.cluster_blocks
        together = where(self._traits.reduces_in_cluster, cut, blocks)
        # Clusters of more than two leave some of each processor group unused.
        usable = where(together <= 2, 1, where((together <= 4) | (together == 8), 0.91, 0.8))
        places = maximum(1, np.floor(usable * self._multiprocessors / together)) * together
        rounds = ceil(where(workers, workers, tiles * cut) * blocks / places)
        share = ceil(where(workers, tiles * steps / maximum(1, workers), steps / cut))
        return rounds * maximum(1, ceil(share / maximum(1, steps))), rounds * share

    def _step(self, resident: Array, loaded_bytes: Array) -> Array:
        """One step of K, with the share of its operands' movement that does not hide."""
        traits, power = self._traits, COSTS.step_overlap_power
        warps = where(traits.loading_warps, resident * traits.loading_warps, np.inf)
        arithmetic = traits.math_cycles * (1 + COSTS.stalled_warps / warps) * maximum(1, 4 / warps)
        arithmetic *= 1 + COSTS.fragment_load_factor * traits.fragment_loads
        arithmetic *= 1 + COSTS.register_staging_share * traits.loads_through_registers
        arithmetic += COSTS.shared_line_cycles * traits.shared_lines
        arithmetic += COSTS.fetched_line_cycles * traits.fetched_lines
        latency = COSTS.memory_latency_cycles / traits.steps_in_flight
        waiting = _norm(power, latency, COSTS.step_cycles) / resident
        return _norm(power, arithmetic, loaded_bytes / COSTS.load_bytes_per_cycle, waiting)

    def _epilogue(self, m: Array, n: Array, is_deferred: Array) -> tuple[Array, Array]:
        """One tile's stores, and its expressions beyond a linear combination."""
        traits, height, width = self._traits, self._a.tile_lines, self._traits.tile_columns
        slow = where(self._d_alignment, COSTS.unaligned_store_cycles, COSTS.scattered_store_cycles)
        each = self._d_size / COSTS.store_bytes_per_cycle + slow * (self._d_alignment < 16)
        each = where(is_deferred, traits.sum_bytes / COSTS.partial_bytes_per_cycle, each)
        storing = COSTS.tile_cycles + minimum(height, m) * minimum(width, n) * each
        extra = height * width * maximum(0, traits.epilogue_instructions - _LINEAR_INSTRUCTIONS)
        return storing, where(is_deferred, 0, extra / COSTS.instructions_per_cycle)

    def _reducing(self, size: Array, cut: Array, jobs: Array, shared: Array, by: Array) -> Array:
        """Bringing partial sums together: of `cut` slices, or of tiles shared by some workers."""
        traits = self._traits
        each = cut * traits.sum_bytes / COSTS.reduce_bytes_per_cycle
        each += (self._d_alignment == 0) * COSTS.scattered_reduce_cycles
        later = COSTS.reduce_launch_cycles + COSTS.reduce_slice_cycles * cut
        sliced = traits.reduces_later * (later + size * each / self._multiprocessors)
        meeting = COSTS.cluster_barrier_cycles + COSTS.cluster_sum_cycles * traits.thread_sums * cut
        launching = COSTS.cluster_launch_cycles + (jobs - 1) * COSTS.launch_cycles
        sliced += traits.reduces_in_cluster * (launching + jobs * meeting)
        tile_bytes = self._a.tile_lines * self._b.tile_lines * traits.sum_bytes
        storing = tile_bytes / COSTS.partial_bytes_per_cycle
        turns = jobs * (cut - 1) * (COSTS.handover_cycles + 2 * storing)
        sliced += traits.reduces_in_turn * (COSTS.clear_cycles + turns)
        joining = COSTS.handover_cycles + (1 + ceil(by / maximum(1, shared))) * storing
        return (cut > 1) * sliced + (shared > 0) * (COSTS.clear_cycles + joining)


def _norm(power: float, *times: Array) -> Array:
    """Nearly the longest: things that overlap still hinder one another when they are close."""
    return sum(time**power for time in times) ** (1 / power)
