"""How TMA copies scales and zero points into a stage.

csrc_templates/encoding/staged_blocks.cuh has the device's side.
"""

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from gemmary.catalog.design import BlockBox
from gemmary.catalog.hopper.memory import SWIZZLE_SPANS
from gemmary.catalog.launches.scales import BlockArray
from gemmary.catalog.rejection import require
from gemmary.hardware.coords import ceil_div, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import WHOLE

_LONGEST_BOX, _BOX_ALIGNMENT = 256, 128


class Side(NamedTuple):
    """A tile's share of A's lines or of B's."""

    name: str
    arrays: Iterable[BlockArray]
    lines: int
    """From each range."""
    ranges: int
    unit: int
    """Where its tiles start, but for the first's slack: on a multiple of this."""
    run: int
    """The lines in which a thread's first ones stay together, if the tile starts on a multiple."""


def plan_block_boxes(
    sides: Iterable[Side], depth: int, start: int
) -> tuple[dict[str, BlockBox], int]:
    """Each array's box, by its parameter's name, and the bytes that all take from `start` on."""
    boxes, offset = {}, start
    for side in sides:
        for array in (each for each in side.arrays if each.is_read_by_steps):
            boxes[f"{side.name}_{array.name}"] = box = _box(array, side, depth, offset)
            size = box.boxes * box.rows * box.columns * _size(array)
            offset += side.ranges * round_up(size, _BOX_ALIGNMENT)
    return boxes, round_up(offset - start, 1024)


def _box(array: BlockArray, side: Side, depth: int, offset: int) -> BlockBox:
    chunk, rows = 16 // _size(array), 1
    if array.depth != WHOLE:
        rows = ceil_div(array.depth - gcd(array.depth, depth) + depth, array.depth)
    # A box starts on a whole chunk, so one that is not aligned has room for the lines before.
    is_aligned = array.lines == side.ranges == 1 and side.unit % chunk == 0
    if array.lines == WHOLE:
        columns, run, granule = chunk, _LONGEST_BOX, 1
    else:
        touched = ceil_div(array.lines - 1 + side.lines, array.lines)
        columns = round_up(touched + (0 if is_aligned else chunk - 1), chunk)
        run = gcd(array.lines, side.run, _LONGEST_BOX)
        run = run if run >= min(16, max(8, side.run)) else 1
        granule = chunk if is_aligned else run
    columns += chunk if columns * _size(array) in SWIZZLE_SPANS else 0
    count = ceil_div(columns, _LONGEST_BOX)
    require(count == 1 or rows == 1, "tile", f"its {array.name} would not fit in one box")
    if count > 1:
        columns = round_up(ceil_div(columns, count), _BOX_ALIGNMENT // _size(array))
    return BlockBox(offset, rows, columns, is_aligned, run, granule, count)


def _size(array: BlockArray) -> int:
    return ELEMENTS[array.element].size
