"""How `warp_specialized` shares out shared memory: stages, staging, held inputs and barriers."""

from itertools import accumulate
from typing import NamedTuple

from gemmary.bundle.records import Variant
from gemmary.catalog.family import Draft
from gemmary.catalog.rejection import require
from gemmary.catalog.types import input_elements, sum_element
from gemmary.catalog.variants import shape_in_kernel
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS

SWIZZLE_SPANS = (128, 64, 32)
MAX_STAGES = 12
# The ring's and the turns' barriers, then each consumer warp's for its inputs, then a ticket.
_BARRIER_BYTES, _INPUT_BARRIERS = 384, 256


class Pieces(NamedTuple):
    """The pieces in which each warp finishes its share of a tile."""

    height: int
    width: int
    each: int
    """How many a warp has."""
    row_unit: int
    """The rows in one of TMA's stores, and behind each partial of a reduction."""
    crew: int
    """How many warps store theirs together."""


class Memory(NamedTuple):
    """The layout of a block's shared memory."""

    size: int
    stages: int
    input_barrier_offset: int
    constants: dict[str, int]
    boxes: dict[str, tuple[int, int]]
    held_inputs: dict[str, int]


def lay_out_memory(
    draft: Draft,
    is_staged: bool,
    stage_bytes: int,
    pieces: Pieces,
    warps: int,
) -> Memory:
    """Lays out a block that has that many consumer `warps`."""
    variant, epilogue = draft.request.variant, draft.request.epilogue
    choices, piece = draft.request.choices, (pieces.height, pieces.width)
    # One staging buffer for each warp.
    buffer_bytes = warps * piece[0] * piece[1] * ELEMENTS[variant.output].size if is_staged else 0
    room = draft.arch.shared_bytes - _BARRIER_BYTES
    fitting = min(MAX_STAGES, (room - buffer_bytes) // stage_bytes)
    require(fitting >= 2, "tile", "two stages of this tile do not fit in shared memory")

    # Inputs get room only while that leaves enough stages.
    spare = room - buffer_bytes - (choices.stages or min(3, fitting)) * stage_bytes
    held_sizes = _held_inputs(variant, epilogue, piece, warps * pieces.each, spare)
    room -= sum(held_sizes.values())
    roomy = min(MAX_STAGES, (room - min(2, pieces.each) * buffer_bytes) // stage_bytes)
    # A fourth stage is worth more than a second staging buffer.
    stages = choices.stages or max(roomy, min(4, (room - buffer_bytes) // stage_bytes))
    require(2 <= stages <= fitting, "stages", f"this tile has room for 2 to {fitting} stages")

    staging_offset = stages * stage_bytes
    buffers = min(pieces.each, 4, (room - staging_offset) // max(1, buffer_bytes))
    *held_offsets, barrier_offset = accumulate(
        [staging_offset + buffers * buffer_bytes, *held_sizes.values()]
    )
    if choices.split_k == "cluster":
        sum_bytes = ELEMENTS[sum_element(variant)].size * draft.tile.mn.product()
        rule = "the stages must be able to hold the tile's sums, which the slices exchange there"
        require(sum_bytes <= staging_offset, "split_k", rule)
    boxed = [f"{name}_input" for name in held_sizes if epilogue.inputs[name] == "matrix"]
    boxes = dict.fromkeys(boxed, piece)
    if is_staged:
        boxes["d"] = pieces.row_unit, pieces.crew * pieces.width
    return Memory(
        size=barrier_offset + _BARRIER_BYTES,
        stages=stages,
        input_barrier_offset=barrier_offset + _INPUT_BARRIERS,
        constants={
            "kStages": stages,
            "kStageBytes": stage_bytes,
            "kStagingOffset": staging_offset,
            "kStagingBuffers": buffers,
            "kBarrierOffset": barrier_offset,
            "kTicketOffset": barrier_offset + _BARRIER_BYTES - 4,
        },
        boxes=boxes,
        held_inputs=dict(zip(held_sizes, held_offsets, strict=True)),
    )


def _held_inputs(
    variant: Variant, epilogue: Epilogue, piece: tuple[int, int], pieces: int, room: int
) -> dict[str, int]:
    """The bytes of each input that can wait in shared memory, smallest first.

    The optional `c` is left out, since most calls would give up a stage for nothing.
    """
    sizes, heights = {}, {"per_column": 1, "matrix": piece[0]}
    for name, element in input_elements(variant, epilogue).items():
        rows = heights.get(shape_in_kernel(epilogue.inputs[name], variant))
        row_bytes = piece[1] * ELEMENTS[element].size
        is_optional = name == "c" and "beta" in epilogue.inputs
        if rows and row_bytes in SWIZZLE_SPANS and element != "c128" and not is_optional:
            sizes[name] = round_up(pieces * rows * row_bytes, 1024)
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return {name: sizes[name] for name, total in zip(names, totals, strict=True) if total <= room}
