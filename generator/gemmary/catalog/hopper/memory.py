"""How `warp_specialized` shares out shared memory: stages, staging, held inputs and barriers."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from gemmary.bundle.records import Variant
from gemmary.catalog.family import Draft
from gemmary.catalog.rejection import require
from gemmary.catalog.types import input_elements, output_elements, sum_element
from gemmary.catalog.variants import shape_in_kernel
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS

SWIZZLE_SPANS = (128, 64, 32)
MAX_STAGES = 12
# The ring's and the turns' barriers, then each consumer warp's for its inputs, then a ticket.
_BARRIER_BYTES, _INPUT_BARRIERS = 512, 256
# How many pieces of a matrix input a warp holds at a time, if it does not hold all of them.
_TURNS = 2
# Pieces take turns only to give the ring a stage that it needs.
_AMPLE_STAGES = 5


class Pieces(NamedTuple):
    """The pieces in which each warp finishes its share of a tile."""

    height: int
    width: int
    each: int
    """How many a warp has."""
    row_unit: int
    """The rows in one of TMA's stores."""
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
    held_turns: int


def lay_out_memory(
    draft: Draft,
    is_staged: bool,
    stage_bytes: int,
    pieces: Pieces,
    warps: int,
    may_take_turns: bool,
) -> Memory:
    """Lays out a block that has that many consumer `warps`.

    Where pieces `may_take_turns`, it need not hold a whole tile of each matrix input.
    """
    variant, epilogue = draft.request.variant, draft.request.epilogue
    choices, piece = draft.request.choices, (pieces.height, pieces.width)
    # One staging buffer for each warp.
    buffer_bytes = warps * piece[0] * piece[1] * ELEMENTS[variant.output].size if is_staged else 0
    room = draft.arch.shared_bytes - _BARRIER_BYTES
    fitting = min(MAX_STAGES, (room - buffer_bytes) // stage_bytes)
    require(fitting >= 2, "tile", "two stages of this tile do not fit in shared memory")

    def stages_beside(held: Mapping[str, int]) -> int:
        left = room - sum(held.values())
        roomy = min(MAX_STAGES, (left - min(2, pieces.each) * buffer_bytes) // stage_bytes)
        # A fourth stage is worth more than a second staging buffer.
        return max(roomy, min(4, (left - buffer_bytes) // stage_bytes))

    def held_beside(stages: int, turns: int) -> dict[str, int]:
        spare = room - buffer_bytes - stages * stage_bytes
        return _held_inputs(variant, epilogue, pieces, warps, turns, spare)

    # Inputs get room only while that leaves enough stages.
    options = (1, _TURNS) if may_take_turns and pieces.each > _TURNS else (1,)
    stages = stages_beside(whole := held_beside(min(3, fitting), 1))
    if stages < _AMPLE_STAGES and len(some := held_beside(min(4, fitting), options[-1])) >= len(
        whole
    ):
        stages = stages_beside(some)
    stages = choices.stages or stages
    turns = max(options, key=lambda turns: len(held_beside(stages, turns)))
    held_sizes = held_beside(stages, turns)
    room -= sum(held_sizes.values())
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
        box = pieces.row_unit, pieces.crew * pieces.width
        staged = [f"{name}_output" for name in _staged_outputs(variant, epilogue, pieces)]
        boxes |= dict.fromkeys(["d", *staged], box)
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
        held_turns=turns,
    )


def _staged_outputs(variant: Variant, epilogue: Epilogue, pieces: Pieces) -> list[str]:
    """The matrices besides D that can pass through D's staging buffers."""
    # Every design comes through here, and few have an output whose type needs working out.
    elements = output_elements(variant, epilogue) if epilogue.stored else {}
    sizes = {name: ELEMENTS[elements[name]].size for name in epilogue.stored}
    return [
        name
        for name, size in sizes.items()
        if size <= ELEMENTS[variant.output].size
        and pieces.crew * pieces.width * size in SWIZZLE_SPANS
    ]


def _held_inputs(
    variant: Variant, epilogue: Epilogue, pieces: Pieces, warps: int, turns: int, room: int
) -> dict[str, int]:
    """The bytes of each input that can wait in shared memory, smallest first.

    The optional `c` is left out, since most calls would give up a stage for nothing.
    """
    held = turns if turns > 1 else pieces.each
    sizes, heights = {}, {"per_column": pieces.each, "matrix": held * pieces.height}
    for name, element in input_elements(variant, epilogue).items():
        rows = heights.get(shape_in_kernel(epilogue.inputs[name], variant))
        row_bytes = pieces.width * ELEMENTS[element].size
        is_optional = name == "c" and "beta" in epilogue.inputs
        if rows and row_bytes in SWIZZLE_SPANS and element != "c128" and not is_optional:
            sizes[name] = round_up(warps * rows * row_bytes, 1024)
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return {name: sizes[name] for name, total in zip(names, totals, strict=True) if total <= room}
