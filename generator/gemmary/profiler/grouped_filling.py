"""The fillings of grouped problems, whose groups are their batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gemmary.epilogue.evaluation import Estimate
from gemmary.errors import unsupported
from gemmary.profiler.filling import Filling
from gemmary.profiler.reference import product


class RowGroupFilling(Filling):
    """The results are one matrix, each of whose rows comes from its own group's pattern."""

    def worst_shares(self) -> Iterator[float]:
        if not {*self._shapes.values()} <= {"matrix", "per_row"}:
            raise unsupported("A reduction over each group's rows cannot be profiled.")
        return super().worst_shares()

    def _spans(self, shape: str) -> dict[str, int]:
        return super()._spans(shape) | {"batch": 1, "row": self._extents["row"]}

    def _at(self, values: Any, rows: Any, columns: Any) -> Any:
        groups = np.searchsorted(np.cumsum(self._case.sizes), rows, "right")
        lines = values[groups % len(values), rows % values.shape[1]]
        return lines.take(columns % values.shape[2], 1)[None]


class DepthGroupFilling(Filling):
    """No two groups have the same terms, so the results do not repeat along the batch."""

    def _own_periods(self) -> dict[str, int]:
        return {"batch": self._extents["batch"]}

    def _product(self, a: Any, b: Any, is_exact: bool) -> Estimate:
        cuts = np.cumsum(self._case.sizes)[:-1]
        pairs = zip(np.split(a, cuts, 2), np.split(b, cuts, 1), strict=True)
        by_group = (product(self._kernel, *pair, is_exact) for pair in pairs)
        return Estimate(*map(np.concatenate, zip(*by_group, strict=True)))
