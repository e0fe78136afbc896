"""The batch that stands for a grouped product when a kernel is chosen, since no size is known."""

import math

from gemmary.hardware.coords import ceil_div
from gemmary.runtime.operands.problem import Problem

# Problems that differ by less than this share their candidates.
_SIGNIFICANT_BITS = 3


def typical_problem(problem: Problem, cuts: str) -> Problem:
    """A batch of equal products that costs about what the groups do."""
    _, groups = problem.batch
    # Each group reads its own part of both operands.
    own = {name: problem.tensors[name]._replace(batch_strides=(0, 1)) for name in "ab"}
    tensors = {**problem.tensors, **own}
    if cuts == "k":
        return problem._replace(k=_rounded(ceil_div(problem.k, groups)), tensors=tensors)
    # Rows that fall at random leave some groups empty.
    in_use = math.ceil(groups * -math.expm1(-problem.m / groups))
    rows = max(1, problem.m // in_use)
    count = in_use if rows == 1 else ceil_div(problem.m, rows)
    return problem._replace(m=rows, batch=(1, _rounded(count)), tensors=tensors)


def _rounded(count: int) -> int:
    shift = max(0, count.bit_length() - _SIGNIFICANT_BITS)
    return count >> shift << shift
