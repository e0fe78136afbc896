"""Checks every element of a kernel's results, however large the problem."""

import math
from collections.abc import Callable

import numpy as np

from gemmary.bundle.records import Kernel
from gemmary.profiler.case import Case
from gemmary.profiler.filling import Filling
from gemmary.profiler.grouped_filling import DepthGroupFilling, RowGroupFilling

# An epilogue such as relu hides half of its sums, so a tiny D is tried several times.
_MIN_EXACT_ELEMENTS = 16
_FILLINGS = {None: Filling, "rows": RowGroupFilling, "k": DepthGroupFilling}


def verify(case: Case, kernel: Kernel, run: Callable[[], object]) -> float:
    """The worst error of the kernel that `run` launches on the case, as a share of its bound.

    Random operands show a loss of precision, but their bound grows with K until it would pass
    anything. Exact ones show a term that is missing or misplaced, at any K. This overwrites the
    case's arrays.
    """
    elements = case.row.batch * case.row.m * case.row.n // case.epilogue.columns_per_output
    exact_trials = math.ceil(_MIN_EXACT_ELEMENTS / max(1, elements))
    shares: list[float] = []
    for seed in range(1 + exact_trials):
        filling = _FILLINGS[kernel.cuts](
            case, kernel, np.random.default_rng(seed), is_exact=seed > 0
        )
        run()
        shares += filling.worst_shares()
    return max(shares)
