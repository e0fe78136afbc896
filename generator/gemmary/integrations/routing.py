"""Calls of catalog/routing.py's operations, which take rows to their groups and back."""

from collections.abc import Callable, Mapping
from typing import Any

from gemmary.runtime.arrays.namespace import zeros

Caller = Callable[[Mapping[str, Any]], Any]
"""Calls one operation with some arguments."""


def sort_ids(sort: Caller, ids: Any, count: int, like: Any, **others: Any) -> Any:
    """The outputs for ids that should be below `count`. `like` has the operation's element."""
    nothing = {"a": zeros(like, (ids.shape[0], 0)), "b": zeros(like, (0, count))}
    return sort({**nothing, "ids": ids, **others})


def sum_rows(
    add: Caller, rows: Any, order: Any, height: int, count: int = 1, ends: Any = None
) -> Any:
    """That many sums of rows that `order` names: each of `count`, or up to its own of `ends`."""
    return add({**_moved(rows, height), "order": order, "count": count, "ends": ends})


def spread_rows(spread: Caller, rows: Any, order: Any, count: int) -> Any:
    """Each row in the `count` places that `order` names for it. Other places hold anything."""
    return spread({**_moved(rows, order.shape[0]), "order": order, "count": count})


def _moved(rows: Any, height: int) -> dict[str, Any]:
    return {"a": zeros(rows, (height, 0)), "b": zeros(rows, (0, rows.shape[1])), "rows": rows}
