"""The serving suites: language models' layers, at token counts that a seed draws afresh."""

import random
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace

from gemmary.profiler.groups import grouped_side, top_k_of
from gemmary.profiler.workload import Row

STRATA = {
    "serving_small": (1, 8, 32, 129),
    "serving_middle": (129, 196, 296, 448, 677, 1025),
    "serving_large": (1025, 1848, 3330, 6001),
    "serving_backward": (129, 880, 6001),
    "serving_fused": (16, 310, 6001),
    **dict.fromkeys(("int4", "int8", "block_fp8", "rowwise_fp8"), (1, 8, 32, 65, 1025, 6001)),
    **dict.fromkeys(("grouped_bf16", "grouped_block_fp8"), (1, 8, 32, 129, 1025, 6001)),
    "grouped_wgrad": (1025, 6001),
}
"""Each suite's token counts, as the edges of ranges that include their start and not their end.

Every layer has one row in each range, so no seed can crowd a suite towards one end.
"""


def redrawn(rows: Iterable[Row], seed: int) -> list[Row]:
    """The rows, each of a serving suite with a new token count, log-uniform in its own range.

    Raises a ValueError for a count that is in none of its suite's ranges.
    """
    # Python promises that `random()` never changes for a seed, which NumPy does not. A generator
    # for each suite makes its counts the same whichever others are drawn with it.
    generators = {suite: random.Random(f"{suite} {seed}") for suite in STRATA}
    return [_redrawn(row, generators[row.suite]) if row.suite in STRATA else row for row in rows]


def token_side(row: Row) -> str:
    """The side that counts tokens. A weight's gradient sums over them, with A transposed."""
    is_gradient = row.suite == "serving_backward" and row.layout_a == "col"
    return "k" if is_gradient else grouped_side(row.cuts)


def _redrawn(row: Row, generator: random.Random) -> Row:
    edges, side = STRATA[row.suite], token_side(row)
    each = top_k_of(row) if row.suite.startswith("grouped") else 1
    if not edges[0] <= (tokens := getattr(row, side) // each) < edges[-1]:
        span = f"{edges[0]} to {edges[-1] - 1}"
        raise ValueError(f"{row.suite} has {span} tokens, but a row's {side} is {tokens}.")
    place = bisect_right(edges, tokens)
    start, end = edges[place - 1 : place + 1]
    rows = each * min(end - 1, int(start * (end / start) ** generator.random()))
    return replace(row, k=rows) if side == "k" else replace(row, m=rows)
