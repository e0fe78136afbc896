"""The sizes of a grouped problem's groups, as a router would fill them."""

from functools import lru_cache

import numpy as np

from gemmary.errors import invalid, suggest
from gemmary.hardware.coords import ceil_div
from gemmary.profiler.workload import ROUTINGS, Row


def grouped_side(cuts: str | None) -> str:
    """The side of a row that its groups cut."""
    return "k" if cuts == "k" else "m"


def top_k_of(row: Row) -> int:
    if not (top_k := row.top_k or "1").isdecimal() or not 0 < int(top_k) <= row.batch:
        raise invalid(
            f"top_k is {top_k}, but must be from 1 to the batch, which counts the groups."
        )
    return int(top_k)


def group_sizes(row: Row, cuts: str) -> tuple[int, ...]:
    if (routing := row.routing or ROUTINGS[0]) not in ROUTINGS:
        raise invalid(f"There is no routing {routing}. {suggest(routing, ROUTINGS)}.")
    return _routed(getattr(row, grouped_side(cuts)), row.batch, top_k_of(row), routing)


@lru_cache(64)
def _routed(rows: int, groups: int, top_k: int, routing: str) -> tuple[int, ...]:
    ids = expert_ids(ceil_div(rows, top_k), groups, top_k, routing).ravel()[:rows]
    return tuple(np.bincount(ids, minlength=groups).tolist())


def expert_ids(tokens: int, groups: int, top_k: int, routing: str) -> np.ndarray:
    """Each token's different experts: in turn, or with the r-th most popular weighted by 1 / r."""
    generator = np.random.default_rng([tokens, groups])
    if routing == "uniform":
        ranks = np.arange(tokens * top_k).reshape(tokens, top_k) % groups
    else:
        # The first of some exponential clocks to ring is a draw by their rates.
        rings = generator.exponential(np.arange(1, groups + 1), (tokens, groups))
        ranks = rings.argsort(1)[:, :top_k]
    return generator.permutation(groups)[ranks]
