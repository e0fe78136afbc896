"""Makes calls, and remembers enough about each to make its like again in microseconds."""

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from gemmary.errors import OperandError, Status
from gemmary.runtime.planner import REMEMBERED_FORMS, Planner
from gemmary.runtime.shortcut import Shortcut, glance_at

T = TypeVar("T")

CALLERS: "weakref.WeakValueDictionary[str, Caller]" = weakref.WeakValueDictionary()
"""By key, which is how a traced graph names its operation."""


class Caller:
    """Calls the first of some operations that takes the arguments."""

    def __init__(self, key: str, planners: Sequence[Planner]) -> None:
        self.key, self._planners = key, planners
        self._shortcuts: dict[Hashable, Shortcut] = {}
        CALLERS[key] = self

    def first(self, attempt: Callable[[Planner], T]) -> T:
        refusals = []
        for planner in self._planners:
            try:
                return attempt(planner)
            except OperandError as refusal:
                refusals.append(refusal)
        # An operation that took the types has the most to say about what is wrong.
        raise next((r for r in refusals if r.status is not Status.INVALID_DATA_TYPE), refusals[0])

    def repeat(self, given: Mapping[str, Any]) -> Any:
        """The result, if a call of this form has been made before. Otherwise None."""
        form, values = glance_at(given)
        shortcut = self._shortcuts.get(form)
        return shortcut and shortcut.take(given, values)

    def call(self, given: Mapping[str, Any]) -> Any:
        """With every check."""
        plan = self.first(lambda planner: planner.plan(given))
        if (form := glance_at(given)[0]) and plan._can_be_repeated():
            if len(self._shortcuts) >= REMEMBERED_FORMS:
                self._shortcuts.pop(next(iter(self._shortcuts.copy())), None)
            self._shortcuts[form] = Shortcut(plan, list(given))
        return plan.run()
