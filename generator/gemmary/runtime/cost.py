"""Estimates how long a candidate takes, from the problem's shape and the card."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from gemmary.bundle.records import Kernel, product_of
from gemmary.hardware.coords import ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.candidates import Candidate, repacking_traffic
from gemmary.runtime.device import Card
from gemmary.runtime.tiling import (
    Tiling,
    blocks_per_multiprocessor,
    sliced,
    stored_depth,
    sum_bytes,
    tile_problem,
)


@dataclass(frozen=True)
class Costs:
    """In cycles, and in bytes for each cycle of one multiprocessor.

    Fitted to benchmarks/candidates.py on an H100. Other cards differ more in scale than in
    proportion, and only the order of the estimates matters.
    """

    memory_rate: float = 13.6
    load_rate: float = 79.0
    cache_rate: float = 59.3
    lone_cache_rate: float = 33.9
    straddling: float = 1.01
    narrow_box: float = 0.959
    zero_fill: float = 5.0
    scattered_reduce: float = 4.81
    memory_overlap: float = 3.71
    memory_latency: float = 1550.0
    step: float = 207.0
    wgmma_operand: float = 0.0255
    multicast_saving: float = 0.00508
    cluster_start: float = 549.0
    launch: float = 2700.0
    job: float = 45.2
    store_rate: float = 25.2
    unaligned_store: float = 0.161
    scattered_store: float = 3.11
    effort_rate: float = 110.0
    hidden_epilogue: float = 0.703
    reduce_launch: float = 1210.0
    reduce_rate: float = 8.04
    reduce_slice: float = 44.1
    park_rate: float = 28.9
    cluster_meeting: float = 42.9
    cluster_sum: float = 12.7
    clearing: float = 5000.0
    turn: float = 1770.0
    repack_launch: float = 6060.0
    portable_operand: float = 2.38
    portable_warps: float = 0.271
    through_registers: float = 0.3
    overlap: float = 3.96


COSTS = Costs()
_CACHE_LINE = 128
_LINEAR_EFFORT = 3


def estimate(candidate: Candidate, card: Card, costs: Costs = COSTS) -> float:
    """In cycles."""
    return _Estimator(candidate, card, costs).cycles(candidate.slices)


def cheapest(candidates: Iterable[Candidate], card: Card) -> Candidate:
    """A new shape waits for this, so it skips what cannot beat the best so far."""
    groups = [list(g) for _, g in groupby(candidates, lambda c: (c.kernel.name, c.transposed))]
    estimators = [(_Estimator(group[0], card, COSTS), group) for group in groups]
    best, least = groups[0][0], math.inf
    for estimator, group in sorted(estimators, key=lambda pair: pair[0].floor):
        if estimator.floor >= least:
            break
        for candidate in group:
            if (cycles := estimator.cycles(candidate.slices, least)) < least:
                best, least = candidate, cycles
    return best


class _Estimator:
    """For one kernel on one problem, in any number of slices."""

    def __init__(self, candidate: Candidate, card: Card, costs: Costs) -> None:
        self._candidate, self._card, self._costs = candidate, card, costs
        kernel, problem = candidate.kernel, candidate.problem
        self._tiling = tiling = tile_problem(kernel, problem, card)
        self._step_bytes, self._fetched_bytes = _step_loads(candidate, costs)
        self._most_resident = blocks_per_multiprocessor(kernel, card)
        self._steps: dict[int, float] = {}

        traffic = math.prod(tiling.batch) * sum(
            each.rows * each.columns * each.element_size
            for name, each in problem.matrices.items()
            if name in ("a", "b", "d") or (each.row_stride and each.column_stride)
        )
        memory_rate = costs.memory_rate * card.multiprocessors
        self._memory = traffic / memory_rate
        blocks = kernel.cluster.row * kernel.cluster.column
        self._start = costs.launch + costs.cluster_start * (blocks > 1)
        self._start += len(candidate.repacked) * costs.repack_launch
        self._start += repacking_traffic(candidate.repacked, problem) / memory_rate
        even_share = tiling.tile_count * blocks * tiling.k_tiles / card.multiprocessors
        self.floor = self._start + max(self._memory, even_share * self._step(self._most_resident))

    def cycles(self, slices: int, to_beat: float = math.inf) -> float:
        candidate, card, costs = self._candidate, self._card, self._costs
        kernel = candidate.kernel
        tiling = sliced(kernel, self._tiling, card, slices)
        jobs, steps = _load_of_busiest(kernel, tiling, card)
        resident = min(jobs, self._most_resident)
        step = self._step(resident)
        fixed = self._start + _splitting(candidate, tiling, jobs, card, costs)
        if fixed + max(self._memory, steps * step) >= to_beat:
            return math.inf

        epilogue = _epilogue(candidate, tiling, costs)
        takes_turns = kernel.mainloop == "warp_specialized" and kernel.tile == kernel.warp_tile
        exposed = costs.hidden_epilogue if takes_turns or resident > 1 else 1
        # A long epilogue cannot all hide behind a short mainloop.
        computing = _computing(kernel, tiling, costs)
        exposed_computing = max(0, computing - steps * step / jobs) if exposed < 1 else computing
        work = steps * step + (jobs - 1) * (exposed * epilogue + exposed_computing) + computing

        # L2 serves neighbouring blocks together, but only when they read the same lines in step.
        in_step = not tiling.streamed_tiles and (tiling.slices == 1 or kernel.split_k != "cluster")
        cache_rate = (costs.cache_rate if in_step else costs.lone_cache_rate) * card.multiprocessors
        cache = tiling.tile_count * tiling.k_tiles * self._fetched_bytes / cache_rate
        return fixed + _overlapped(costs.memory_overlap, work, self._memory, cache) + epilogue

    def _step(self, resident: int) -> float:
        if resident not in self._steps:
            kernel, costs = self._candidate.kernel, self._costs
            self._steps[resident] = _overlapped(
                costs.overlap,
                _arithmetic(kernel, resident, costs),
                self._step_bytes / costs.load_rate,
                costs.memory_latency / ((kernel.stages - 1) * resident),
                costs.step / resident,
            )
        return self._steps[resident]


def _overlapped(sharpness: float, *times: float) -> float:
    """Nearly the longest: things that overlap still hinder one another when they are close."""
    return float(sum(time**sharpness for time in times) ** (1 / sharpness))


def _step_loads(candidate: Candidate, costs: Costs) -> tuple[float, float]:
    """For one step of K, the bytes that a block takes in, and that its cluster asks of L2."""
    kernel, problem, cluster = candidate.kernel, candidate.problem, candidate.kernel.cluster
    taken = fetched = 0.0
    for name, side, blocks, sharers, extent in (
        ("a", kernel.tile.m, cluster.row, cluster.column, problem.size.m),
        ("b", kernel.tile.n, cluster.column, cluster.row, problem.matrices["b"].columns),
    ):
        matrix = problem.matrices[name]
        k_major = (matrix.column_stride if name == "a" else matrix.row_stride) == 1
        line_bytes: float = stored_depth(kernel) * matrix.element_size
        if not k_major and side * matrix.element_size % _CACHE_LINE:
            line_bytes *= 1 + costs.narrow_box
        inside = min(side, extent)
        zero_filled = 0 if k_major and sharers == 1 else side - inside
        taken += (inside + costs.zero_fill * zero_filled) * line_bytes
        pitch = max(matrix.row_stride, matrix.column_stride) * matrix.element_size
        if pitch % _CACHE_LINE and all(field.operand != name for field in candidate.repacked):
            line_bytes *= 1 + costs.straddling
        fetched += min(side * blocks, extent) * line_bytes
    return taken, fetched


def _load_of_busiest(kernel: Kernel, tiling: Tiling, card: Card) -> tuple[int, int]:
    """The jobs and the steps of K that fall to the busiest multiprocessor."""
    together = (
        tiling.slices if kernel.split_k == "cluster" else kernel.cluster.row * kernel.cluster.column
    )
    # Clusters of more than two leave some of each processor group unused.
    usable = (
        card.multiprocessors
        if together <= 2
        else int(card.multiprocessors * (0.91 if together in (3, 4, 8) else 0.8))
    )
    places = max(1, usable // together) * together
    blocks = tiling.jobs * kernel.cluster.row * kernel.cluster.column
    if not tiling.streamed_tiles:
        jobs = ceil_div(blocks, places)
        return jobs, jobs * ceil_div(tiling.k_tiles, tiling.slices)
    rounds = ceil_div(tiling.stream_workers * together, places)
    steps = ceil_div(tiling.tile_count * tiling.k_tiles, tiling.stream_workers)
    return rounds * ceil_div(steps, tiling.k_tiles), rounds * steps


def _arithmetic(kernel: Kernel, resident: int, costs: Costs) -> float:
    """One step of K, with the share of its operands' movement that does not hide."""
    tile, warp_tile = kernel.tile, kernel.warp_tile
    bits = max(ELEMENTS[kernel.element].bits, ELEMENTS[kernel.element_b].bits)
    narrow_loads = (128 / bits / kernel.alignment) ** 0.5
    multiply_adds = tile.m * tile.n * tile.k * (3 if kernel.math == "split" else 1)
    if ELEMENTS[kernel.element].part:
        bits, multiply_adds = bits // 2, multiply_adds * (3 if kernel.math == "3m" else 4)
    if kernel.mainloop == "warp_specialized":
        bits = 16 if kernel.math == "split" else bits
        operands = tile.m / kernel.cluster.column + tile.n / kernel.cluster.row
        traffic = costs.wgmma_operand * (tile.m + tile.n) + costs.multicast_saving * operands
        return multiply_adds * bits / 32768 + traffic * tile.k / 64
    if bits == 64:
        rate = 128 if kernel.op_class == "tensorop" else 64
    else:
        rate = 128 * kernel.instruction.k if kernel.op_class == "simt" else 20000 // bits
    warps = resident * product_of(kernel).contract.threads // 32
    slowdown = 1 + costs.portable_operand * (1 / warp_tile.m + 1 / warp_tile.n)
    slowdown *= (1 + costs.portable_warps / warps) * max(1, 4 / warps)
    slowdown *= 1 + (costs.through_registers if kernel.mainloop == "pipelined" else 0)
    if bits == 8 and (kernel.layout_a, kernel.layout_b) != ("row", "col"):
        slowdown *= 2  # fragments are gathered a byte at a time
    return float(multiply_adds / rate * slowdown * narrow_loads)


def _computing(kernel: Kernel, tiling: Tiling, costs: Costs) -> float:
    """One tile's expressions, beyond the linear combination that the other constants include."""
    contract = product_of(kernel).contract
    if tiling.slices > 1 and kernel.split_k == "parallel":
        return 0
    elements = kernel.tile.m * kernel.tile.n / contract.halves
    return elements * max(0, contract.effort - _LINEAR_EFFORT) / costs.effort_rate


def _epilogue(candidate: Candidate, tiling: Tiling, costs: Costs) -> float:
    kernel, size = candidate.kernel, candidate.problem.size
    elements = min(kernel.tile.m, size.m) * min(
        kernel.tile.n // product_of(kernel).contract.halves, size.n
    )
    if tiling.slices > 1 and kernel.split_k == "parallel":
        return costs.job + elements * sum_bytes(kernel) / costs.park_rate
    d = candidate.problem.matrices["d"]
    slow = {0: costs.scattered_store, 16: 0}.get(d.row_alignment, costs.unaligned_store)
    return costs.job + elements * (d.element_size / costs.store_rate + slow)


def _splitting(candidate: Candidate, tiling: Tiling, jobs: int, card: Card, costs: Costs) -> float:
    kernel, size = candidate.kernel, candidate.problem.size
    if tiling.slices == 1 and not tiling.streamed_tiles:
        return 0
    parking = kernel.tile.m * kernel.tile.n * sum_bytes(kernel) / costs.park_rate
    match kernel.split_k:
        case "parallel":
            partials = size.m * size.n * math.prod(tiling.batch) * tiling.slices * sum_bytes(kernel)
            reading = partials / (costs.reduce_rate * card.multiprocessors)
            if not candidate.problem.matrices["d"].row_alignment:
                outputs = size.m * size.n * math.prod(tiling.batch)
                reading += costs.scattered_reduce * outputs / card.multiprocessors
            return costs.reduce_launch + reading + costs.reduce_slice * tiling.slices
        case "cluster":
            sums = kernel.warp_tile.m * kernel.warp_tile.n / 128
            meeting = costs.cluster_meeting + costs.cluster_sum * sums * tiling.slices
            return costs.cluster_start + jobs * meeting + (jobs - 1) * costs.launch
        case "serial":
            return costs.clearing + jobs * (tiling.slices - 1) * (costs.turn + 2 * parking)
    sharers = ceil_div(tiling.stream_workers, tiling.streamed_tiles)
    return costs.clearing + costs.turn + (1 + sharers) * parking
