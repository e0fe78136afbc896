"""Estimates how long each way to compute a problem takes, in cycles of the card's clock."""

from typing import NamedTuple

from numpy import ceil, floor, inf, maximum, minimum, where

from gemmary.hardware.architectures import CACHE_LINE
from gemmary.hardware.costs import Costs
from gemmary.runtime.choose.facts import Array, Factor, Facts
from gemmary.runtime.choose.load import load_of
from gemmary.runtime.choose.ways import Ways

_LINEAR_INSTRUCTIONS = 3
# wgmma takes this many rows of its A, by this many bytes of K.
_BAND, _INSTRUCTION_BYTES = 64, 32
_MOST_IN_FLIGHT, _WIDEST_PIECE = 11, 64
# Charging a tile with fewer in each thread for finishing alone makes the choices worse on an H100.
_MANY_SUMS = 128


class _Reading(NamedTuple):
    """The bytes that reading A or B moves, weighted by what they cost."""

    loaded: Array
    """Into one block, in one step."""
    requested: Array
    """The same, as the block's own warps would ask L2 for it."""
    fetched: Array
    """From L2, for one cluster's step."""
    streamed: Array
    """From memory, for one matrix."""
    copying: Array
    """The cycles that repacking takes first."""


class CostModel:
    """What some ways ask of the card. Only `cycles` depends on what those things cost."""

    def __init__(self, facts: Facts, ways: Ways) -> None:
        """`facts` are those of the candidates that `ways` numbers."""
        facts = facts.of(ways.candidate)
        self._traits, self._a, self._b = facts.traits, facts.a, facts.b
        self._setting, self._ways, self._load = facts.setting, ways, load_of(facts, ways)
        self._cluster = facts.a.cluster_blocks * facts.b.cluster_blocks
        self._is_fitted = facts.traits.row_unit < facts.a.tile_lines
        self._used_sums = facts.traits.thread_sums * self._load.height / facts.a.tile_lines

    def cycles(self, costs: Costs) -> Array:
        traits, ways, load, a, b = self._traits, self._ways, self._load, self._a, self._b
        across, columns = (
            ways.tiles / (ways.down * self._setting.batch),
            ways.n * b.lines_per_output,
        )
        of_a = self._reading(costs, a, ways.m, load.height, across)
        of_b = self._reading(costs, b, columns, b.tile_lines, ways.down)

        resident = load.jobs / ceil(load.jobs / self._setting.resident)
        step, last = self._step(costs, resident, of_a, of_b), self._tile(costs)
        mainloops = step * load.steps
        finishing = last * where(traits.overlaps_epilogue, costs.lone_warpgroup_factor, 1)
        # A long epilogue cannot all hide behind a short mainloop.
        showing = costs.showing_share * maximum(0, finishing - mainloops / load.jobs)
        between = where(traits.overlaps_epilogue + (resident > 1), showing, finishing)
        refilling = costs.refill_cycles * (traits.loading_warps > 0)
        work = mainloops + (load.jobs - 1) * between + load.jobs * refilling

        cache = self._cache(costs, of_a.fetched + of_b.fetched)
        memory = self._memory(costs, of_a.streamed + of_b.streamed)
        overlapped = _norm(costs.memory_overlap_power, work, cache, memory)
        exposed = costs.filling_steps * step + self._overrunning(costs)
        is_alone = traits.overlaps_epilogue * (load.jobs == 1) * (traits.thread_sums >= _MANY_SUMS)
        exposed += (costs.last_tile_share + costs.only_tile_share * is_alone) * last
        is_unaligned = (self._setting.d_alignment < 16) * (load.cut == 1)
        exposed += is_unaligned * costs.unaligned_sum_cycles * self._used_sums
        start = of_a.copying + of_b.copying + self._launch(costs)
        return start + overlapped + exposed + self._reducing(costs)

    def _launch(self, costs: Costs) -> Array:
        a, b = self._a, self._b
        cycles = costs.launch_cycles + costs.full_card_cycles * (1 - self._load.idle)
        # A reduction's partials are folded by a launch of their own.
        cycles += costs.reduce_launch_cycles * (self._traits.reductions > 0)
        cycles += costs.shared_start_cycles * (1 - 1 / (self._ways.down * a.cluster_blocks))
        return cycles + costs.sum_setup_cycles * a.tile_lines * b.tile_lines

    def _reading(
        self, costs: Costs, factor: Factor, lines: Array, tile: Array, readers: Array
    ) -> _Reading:
        """An operand of so many `lines`, each of which is read by that many clusters."""
        size = factor.step_bytes * (1 + costs.narrow_box_share * factor.is_narrow)
        inside, sharers = minimum(tile, lines), self._cluster / factor.cluster_blocks
        zeros = factor.fills_with_zeros * (tile - inside)

        with_straddles = size * (1 + costs.straddling_share * factor.straddles)
        fetched = minimum(tile * factor.cluster_blocks, lines) * with_straddles
        is_pair = (sharers == 2) & (self._cluster == 2)
        fetched *= 1 + costs.multicast_share * (sharers - 1) + costs.pair_share * is_pair
        contended = (sharers == 1) * (readers > 1) * lines / (self._ways.m + self._ways.n)
        fetched *= 1 + costs.contention_share * contended

        again = (
            costs.reread_share * (1 - 1 / readers) + costs.narrow_reread_share * factor.is_narrow
        )
        copied = lines * factor.copied_bytes / self._setting.multiprocessors
        return _Reading(
            loaded=(inside + costs.zero_fill_factor * zeros) * size,
            requested=inside * with_straddles,
            fetched=fetched,
            streamed=lines * factor.line_bytes * (factor.own_share + again),
            copying=(copied > 0) * (costs.copy_launch_cycles + copied / costs.copy_bytes_per_cycle),
        )

    def _overrunning(self, costs: Costs) -> Array:
        """Filling a tile's last step with zeros, past the end of K."""
        load, zeros = self._load, self._setting.steps * self._a.step_bytes - self._a.line_bytes
        zeros *= (load.height + self._b.tile_lines) * load.jobs / load.cut
        return zeros / costs.overrun_bytes_per_cycle

    def _cache(self, costs: Costs, fetched: Array) -> Array:
        """L2 serves neighbouring blocks together, but only if they read the same lines in step."""
        setting, load = self._setting, self._load
        # Where a cluster holds a tile's slices, only one neighbour in so many has the same slice.
        in_step = where(load.streamed, 0, where(self._traits.reduces_in_cluster, 1 / load.cut, 1))
        rate = costs.lone_cache_bytes_per_cycle * (1 - in_step)
        rate += costs.cache_bytes_per_cycle * in_step
        each = self._ways.tiles * setting.steps * fetched / setting.multiprocessors
        slowness = (
            1 + costs.idle_cache_share * load.idle + costs.sliced_cache_share * (load.cut > 1)
        )
        return each / rate * slowness

    def _memory(self, costs: Costs, operand_bytes: Array) -> Array:
        setting, ways = self._setting, self._ways
        size = operand_bytes + ways.m * ways.n * (setting.d_size + setting.other_sizes)
        each = size * setting.batch / setting.multiprocessors
        slowness = 1 + costs.idle_memory_share * self._load.idle**2
        slowness += costs.short_run_share * CACHE_LINE / maximum(CACHE_LINE, self._b.step_bytes)
        return each / costs.memory_bytes_per_cycle * slowness

    def _step(self, costs: Costs, resident: Array, of_a: _Reading, of_b: _Reading) -> Array:
        """One step of K: nearly the longest of its arithmetic, its loads and its waits."""
        traits, a, b, load = self._traits, self._a, self._b, self._load
        # Some of a fitted kernel's tiles are a unit lower, which tells over many jobs.
        mean = self._ways.m / (self._ways.down * a.cluster_blocks) + traits.row_unit / 2
        lower = self._is_fitted * maximum(0, load.height - mean) * (1 - 1 / load.jobs)
        arithmetic = traits.math_cycles * (load.height - lower) / a.tile_lines
        warps = where(traits.loading_warps, resident * traits.loading_warps, inf)
        arithmetic *= (1 + costs.stalled_warps / warps) * maximum(1, 4 / warps)
        arithmetic *= 1 + costs.fragment_load_factor * traits.fragment_loads
        arithmetic *= 1 + costs.register_staging_share * traits.loads_through_registers

        arithmetic += costs.converting_share * traits.converting_cycles
        arithmetic += costs.promoting_share * traits.promoting_cycles * load.height / a.tile_lines
        waiting = (traits.waits > 0) * arithmetic / traits.groups + costs.wait_cycles * traits.waits

        loaded, requested = of_a.loaded + of_b.loaded, of_a.requested + of_b.requested
        loading = where(
            traits.loading_warps,
            requested / costs.warp_load_bytes_per_cycle,
            loaded / costs.load_bytes_per_cycle,
        )
        shared = traits.shared_bytes * (_BAND + load.height) / (_BAND + a.tile_lines) + loaded
        chain = costs.instruction_cycles * a.step_bytes / _INSTRUCTION_BYTES
        # Lower tiles make room for more stages.
        room = (traits.steps_in_flight + 1) * (a.tile_lines + b.tile_lines)
        height = where(traits.fits_ahead, load.height, a.tile_lines)
        in_flight = minimum(floor(room / (height + b.tile_lines)) - 1, _MOST_IN_FLIGHT)
        return _norm(
            costs.step_overlap_power,
            arithmetic,
            waiting,
            chain * (traits.loading_warps == 0),
            loading,
            shared / costs.shared_bytes_per_cycle,
            costs.memory_latency_cycles / (in_flight * resident),
            costs.step_cycles / resident,
        )

    def _tile(self, costs: Costs) -> Array:
        """Finishing one tile: its epilogue and its stores, or the stores of its partial sums."""
        traits, setting, cut = self._traits, self._setting, self._load.cut
        is_looped, pieces = 1 - traits.unrolls_epilogue, _WIDEST_PIECE / traits.piece_columns
        is_unaligned = (setting.d_alignment > 0) & (setting.d_alignment < 16)
        each = setting.d_size / costs.store_bytes_per_cycle
        inputs = setting.other_sizes * (1 + costs.swapped_input_share * self._is_fitted)
        each += inputs / costs.input_bytes_per_cycle
        each += (setting.d_alignment == 0) * costs.scattered_store_cycles
        each += is_unaligned * (
            costs.unaligned_store_cycles + costs.unaligned_piece_cycles * pieces
        )
        each += is_looped * (costs.looped_cycles + costs.looped_piece_cycles * pieces)
        each += pieces * (costs.piece_cycles + costs.reduction_piece_cycles * traits.reductions)
        instructions = maximum(0, traits.epilogue_instructions - _LINEAR_INSTRUCTIONS)
        each += instructions / costs.instructions_per_cycle

        is_deferred = (cut > 1) * traits.reduces_later
        each = where(is_deferred, traits.sum_bytes / costs.partial_bytes_per_cycle, each)
        size = minimum(self._load.height, self._ways.m) * minimum(traits.tile_columns, self._ways.n)
        scaling = traits.outer_scales * (costs.scale_latency_cycles + size * costs.scaling_cycles)
        return costs.tile_cycles + scaling + size * each

    def _reducing(self, costs: Costs) -> Array:
        """Bringing partial sums together: of equal slices, or of tiles that workers share."""
        traits, setting, load, cut = self._traits, self._setting, self._load, self._load.cut
        size = self._ways.m * self._ways.n * setting.batch / setting.multiprocessors
        each = cut * traits.sum_bytes / costs.reduce_bytes_per_cycle
        each += (setting.d_alignment == 0) * costs.scattered_reduce_cycles
        later = costs.reduce_launch_cycles + costs.reduce_slice_cycles * cut + size * each
        later += costs.partial_sum_cycles * traits.thread_sums

        meeting = cut * (costs.cluster_slice_cycles + costs.cluster_sum_cycles * self._used_sums)
        in_cluster = load.jobs * meeting + (load.jobs - 1) * costs.launch_cycles

        tile_bytes = load.height * self._b.tile_lines * traits.sum_bytes
        storing = tile_bytes / costs.handover_bytes_per_cycle
        in_turn = costs.clear_cycles + load.jobs * (cut - 1) * (costs.handover_cycles + 2 * storing)
        sharers = ceil(load.workers / maximum(1, load.streamed))
        balanced = costs.clear_cycles + costs.handover_cycles + (1 + sharers) * storing

        sliced = traits.reduces_later * later + traits.reduces_in_cluster * in_cluster
        sliced += traits.reduces_in_turn * in_turn
        return (cut > 1) * sliced + (load.streamed > 0) * balanced


def _norm(power: float, *times: Array) -> Array:
    """Nearly the longest: things that overlap still hinder one another when they are close."""
    return sum(time**power for time in times) ** (1 / power)
