"""The constants of the cost model, and the file that holds them for each card."""

import json
import math
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs

from gemmary.errors import BundleError
from gemmary.files import user_path, write_whole
from gemmary.package import PACKAGE

_FORMAT = 1
_STOCK, _DEFAULT_CARD = Path(__file__).with_name("cards"), "NVIDIA H100 80GB HBM3"


class Costs(NamedTuple):
    """What things cost on one card.

    A rate is for one multiprocessor. A share is what something adds, as a fraction of the rest.
    """

    cycles_per_microsecond: float
    """The clock under load."""

    launch_cycles: float
    full_card_cycles: float
    """What starting on every multiprocessor adds."""
    shared_start_cycles: float
    """What many rows of tiles add, as all wait for the first lines of B."""
    sum_setup_cycles: float
    """For each sum of a block's tile."""
    filling_steps: float
    """The steps that pass before the first one's operands have come."""
    copy_launch_cycles: float
    copy_bytes_per_cycle: float
    """Those two are for each operand that is repacked."""

    memory_bytes_per_cycle: float
    idle_memory_share: float
    """Times the square of the share of multiprocessors that are idle."""
    short_run_share: float
    """When a step reads only one cache line of each row."""
    reread_share: float
    """Of an operand that many clusters read."""
    narrow_reread_share: float
    """Of an operand whose tile's rows are not whole cache lines."""

    cache_bytes_per_cycle: float
    """From L2, when neighbouring blocks read the same lines in step."""
    lone_cache_bytes_per_cycle: float
    """When they do not."""
    idle_cache_share: float
    """Times the share of multiprocessors that are idle."""
    sliced_cache_share: float
    """When K is split."""
    straddling_share: float
    """When an operand's rows do not start on cache lines."""
    multicast_share: float
    """For each further block that a load is sent to."""
    pair_share: float
    """When the cluster has two blocks, which L2 would mostly have served together anyway."""
    contention_share: float
    """When several blocks each load the larger operand for themselves."""
    memory_overlap_power: float
    """Of the norm that joins the times of work, memory and L2. Infinity would take the longest."""

    step_cycles: float
    """The barriers of one step of K."""
    memory_latency_cycles: float
    load_bytes_per_cycle: float
    """Into shared memory."""
    warp_load_bytes_per_cycle: float
    """The same, when the warps that multiply must make the loads."""
    shared_bytes_per_cycle: float
    """Into it and out of it together."""
    instruction_cycles: float
    """From one wgmma to the next on the same sums."""
    narrow_box_share: float
    """On the bytes loaded, when a tile's rows are not whole cache lines."""
    zero_fill_factor: float
    """What a line past an operand's edge costs, against one that is loaded."""
    overrun_bytes_per_cycle: float
    """Of zeros past the end of K."""
    fragment_load_factor: float
    """The multiply-adds that one of a kernel's `fragment_loads` costs."""
    stalled_warps: float
    """How many of a multiprocessor's loading warps are waiting at any time."""
    register_staging_share: float
    """When tiles pass through registers on their way to shared memory."""
    refill_cycles: float
    """Each tile's first loads, when the warps that multiply must make them."""
    converting_share: float
    promoting_share: float
    """Of a step's instructions of each kind, which add to the time of its multiplications."""
    wait_cycles: float
    """From a warpgroup's last multiplication to its next, when it waits between them."""
    step_overlap_power: float
    """Of the norm that joins a step's arithmetic, loads and waits."""

    tile_cycles: float
    """Finishing a tile, however small."""
    scale_latency_cycles: float
    scaling_cycles: float
    """Those two are for each operand with scales that are applied there: once, and for each sum."""
    store_bytes_per_cycle: float
    input_bytes_per_cycle: float
    """Of an epilogue's other matrices."""
    swapped_input_share: float
    """On those, where a thread's neighbouring sums lie down a column."""
    instructions_per_cycle: float
    """Of its expressions."""
    unaligned_store_cycles: float
    scattered_store_cycles: float
    looped_cycles: float
    """Those three are for each element: of a D whose rows are not aligned, of one whose rows are
    not contiguous, and in an epilogue that is not unrolled."""
    piece_cycles: float
    unaligned_piece_cycles: float
    looped_piece_cycles: float
    reduction_piece_cycles: float
    """Those four are for each element of a piece of 64 columns, and grow as pieces narrow: always,
    with an unaligned D, in a loop, and for each reduction."""
    lone_warpgroup_factor: float
    """How many times as long a tile takes to finish, when another is being multiplied beside it."""
    showing_share: float
    """Of the time by which an overlapped epilogue outlasts the mainloop beside it."""
    last_tile_share: float
    """Of the last tile's finishing, whose rest overlaps the next launch."""
    only_tile_share: float
    """What is added to that if warpgroups take turns at large tiles, and only one has a tile."""
    unaligned_sum_cycles: float
    """What D's rows add if they are not aligned, for each sum that a thread finishes."""

    partial_bytes_per_cycle: float
    partial_sum_cycles: float
    """Storing a slice's partial sums, and passing over each that a thread holds, used or not."""
    reduce_launch_cycles: float
    reduce_slice_cycles: float
    reduce_bytes_per_cycle: float
    scattered_reduce_cycles: float
    """The launch that adds them: itself, each slice, its reads, and each scattered element of D."""
    cluster_slice_cycles: float
    cluster_sum_cycles: float
    """For each slice that meets in a cluster, and for each sum that a thread reads from one."""
    clear_cycles: float
    """Zeroing counters before a launch."""
    handover_cycles: float
    handover_bytes_per_cycle: float
    """One block's wait for another's partial sums, and their way through global memory."""


def costs_path(card: str) -> Path:
    """Where `gemmary fit` keeps a card's costs."""
    folder = os.environ.get("GEMMARY_COSTS_DIR") or platformdirs.user_data_dir(PACKAGE)
    return user_path(folder) / _file_name(card)


@cache
def costs_of(card: str) -> Costs:
    """The user's own costs for a card, or else the stock ones.

    A card with neither takes the H100's. Cards differ more in scale than in proportion, and only
    the order of the estimates matters.
    """
    stock = _STOCK / _file_name(card)
    values = _read(stock if stock.exists() else _STOCK / _file_name(_DEFAULT_CARD))
    own = costs_path(card)
    # A file from an earlier release lacks the constants that came later.
    return Costs(**values | (_read(own) if own.exists() else {}))


def write_costs(path: Path, card: str, costs: Costs) -> None:
    values = {name: float(f"{value:.4g}") for name, value in costs._asdict().items()}
    text = json.dumps({"format": _FORMAT, "card": card, "costs": values}, indent=2)
    write_whole(path, f"{text}\n".encode(), durable=True)


def _read(path: Path) -> dict[str, float]:
    try:
        contents = json.loads(path.read_bytes())
        if contents["format"] != _FORMAT:
            raise ValueError(f"its format is {contents['format']}, and not {_FORMAT}")
        values = dict(contents["costs"])
        for name, value in values.items():
            if name not in Costs._fields:
                raise ValueError(f"no constant is named {name}")
            if type(value) not in (int, float) or not 0 < value < math.inf:
                raise ValueError(f"{name} is {value!r}, and must be a positive number")
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"{path} cannot be read as a card's costs ({cause})."
        raise BundleError(f"{message} Remove it; `gemmary fit` makes another.") from None
    return values


def _file_name(card: str) -> str:
    return re.sub(r"\W+", "_", card.lower()) + ".json"
