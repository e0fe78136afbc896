"""The gradients of a grouped product's A and B, which are grouped products too."""

from collections.abc import Callable
from typing import Any

from gemmary.integrations.factors import FactorGradients
from gemmary.runtime.dispatcher import Dispatcher

SumByIndex = Callable[[Any, Any, int], Any]
"""Adds some rows into those of a new matrix of that height, as their indices say."""


class GroupedGradients(FactorGradients):
    """What both ways of cutting have in common."""

    def __init__(self, sum_by_index: SumByIndex, *others: Any) -> None:
        super().__init__(*others)
        self._sum_by_index = sum_by_index

    def _grouped(self, product: Dispatcher, left: Any, right: Any, **others: Any) -> Any:
        given = {"a": left, "b": right, "offsets": self._operands["offsets"], **self._keywords}
        return self._framework.call(product, given | others)

    def _unindexed(self, rows: Any, indices: str, height: int) -> Any:
        """The gradient of an operand, from that of the rows which any indices read from it."""
        if indices not in self._call.specs:
            return rows
        return self._sum_by_index(rows, self._operands[indices], height)


class RowGroupGradients(GroupedGradients):
    """A's gradient cuts the rows again, and B's cuts K."""

    def _of_a(self, product: Dispatcher) -> Any:
        return self._unindexed(super()._of_a(product), "gather", self._call.specs["a"].shape[0])

    def _multiply(self, product: Dispatcher, of: str, left: Any, right: Any, **others: Any) -> Any:
        if of != "a":
            is_a_on_right = self._call.specs[of].is_column_major
            others["gather" if is_a_on_right else "scatter"] = self._operands.get("gather")
        return self._grouped(product, left, right, **others)


class DepthGroupGradients(GroupedGradients):
    """Both cut the rows, which are the positions along K. D's gradient is their weights."""

    def _of_a(self, product: Dispatcher) -> Any:
        total, gather = None, self._operands.get("gather")
        for of_sum, part in zip(self._of_sums, self._parts_of_b(), strict=True):
            total = self._grouped(product, part, of_sum.mT, gather=gather, c=total)
        return self._unindexed(total, "scatter", self._call.specs["a"].shape[1]).mT

    def _of_b(self, product: Dispatcher) -> Any:
        return self._joined([self._of_part("b", each, product) for each in self._of_sums])

    def _of_part(self, name: str, of_sum: Any, product: Dispatcher, out: Any = None) -> Any:
        columns, gather = self._conjugate("a").mT, self._operands.get("scatter")
        rows = self._grouped(product, columns, of_sum, gather=gather)
        return self._unindexed(rows, "gather", self._call.specs[name].shape[0])
