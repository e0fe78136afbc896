"""The constants of the cost model."""

from typing import NamedTuple


class Costs(NamedTuple):
    """What things cost on one card. A rate is for one multiprocessor."""

    launch_cycles: float
    cluster_launch_cycles: float
    """What a launch in clusters adds."""
    copy_launch_cycles: float
    """Each repacked operand's launch."""
    memory_bytes_per_cycle: float
    cache_bytes_per_cycle: float
    """From L2, when neighbouring blocks read the same lines in step."""
    lone_cache_bytes_per_cycle: float
    """When they do not."""
    memory_overlap_power: float
    """Of the norm that joins the times of work, memory and L2. Infinity would take the longest."""

    step_cycles: float
    """The barriers of one step of K."""
    memory_latency_cycles: float
    load_bytes_per_cycle: float
    """Into shared memory."""
    straddling_factor: float
    """On the bytes fetched, when an operand's rows do not start on cache lines."""
    narrow_box_factor: float
    """On the bytes loaded, when a tile's rows are not whole cache lines."""
    zero_fill_factor: float
    """What a line past an operand's edge costs, against one that is loaded."""
    shared_line_cycles: float
    fetched_line_cycles: float
    """For each of a kernel's `shared_lines`, and for each of its `fetched_lines`."""
    fragment_load_factor: float
    """The multiply-adds that one of its `fragment_loads` costs."""
    stalled_warps: float
    """How many of a multiprocessor's loading warps are waiting at any time."""
    register_staging_share: float
    """What passing tiles through registers adds to a step."""
    step_overlap_power: float
    """Of the norm that joins a step's arithmetic, loads and waits."""

    tile_cycles: float
    """Starting and finishing one tile."""
    store_bytes_per_cycle: float
    unaligned_store_cycles: float
    scattered_store_cycles: float
    """For each element of a D whose rows are not aligned, or not contiguous."""
    instructions_per_cycle: float
    """Of an epilogue's expressions."""
    overlapped_store_share: float
    """How much of a tile's stores still shows when they overlap another tile's mainloop."""

    partial_bytes_per_cycle: float
    """Storing a slice's partial sums."""
    reduce_launch_cycles: float
    reduce_slice_cycles: float
    reduce_bytes_per_cycle: float
    scattered_reduce_cycles: float
    """The launch that adds them: itself, each slice, its reads, and each scattered element of D."""
    cluster_barrier_cycles: float
    cluster_sum_cycles: float
    """For each sum that a thread reads from another block of its cluster."""
    clear_cycles: float
    """Zeroing counters before a launch."""
    handover_cycles: float
    """One block's wait for another's partial sums, through global memory."""


# Fitted to benchmarks/candidates.py. Other cards differ more in scale than in proportion, and
# only the order of the estimates matters.
H100 = Costs(
    launch_cycles=2700,
    cluster_launch_cycles=549,
    copy_launch_cycles=6060,
    memory_bytes_per_cycle=13.6,
    cache_bytes_per_cycle=59.3,
    lone_cache_bytes_per_cycle=33.9,
    memory_overlap_power=3.71,
    step_cycles=207,
    memory_latency_cycles=1550,
    load_bytes_per_cycle=79,
    straddling_factor=2.01,
    narrow_box_factor=1.959,
    zero_fill_factor=5,
    shared_line_cycles=0.0255,
    fetched_line_cycles=0.00508,
    fragment_load_factor=2.38,
    stalled_warps=0.271,
    register_staging_share=0.3,
    step_overlap_power=3.96,
    tile_cycles=45.2,
    store_bytes_per_cycle=25.2,
    unaligned_store_cycles=0.161,
    scattered_store_cycles=3.11,
    instructions_per_cycle=110,
    overlapped_store_share=0.703,
    partial_bytes_per_cycle=28.9,
    reduce_launch_cycles=1210,
    reduce_slice_cycles=44.1,
    reduce_bytes_per_cycle=8.04,
    scattered_reduce_cycles=4.81,
    cluster_barrier_cycles=42.9,
    cluster_sum_cycles=12.7,
    clear_cycles=5000,
    handover_cycles=1770,
)
