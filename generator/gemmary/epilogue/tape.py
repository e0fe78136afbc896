"""An epilogue as a list of steps, each one function of names and numbers, and back again.

Trees repeat whatever they share, and a derivative shares much. A tape holds each value once.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from gemmary.epilogue.functions import Function
from gemmary.epilogue.names import BUILT_INS, PREDECLARED_INPUTS, SUM_NAMES
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, walk
from gemmary.epilogue.types import Typing

# A larger tree gets a name, which keeps every expression readable and within the parser's limits.
_MOST_TERMS = 16

Record = Callable[[Function, tuple[Expression, ...]], Expression]


def unused(name: str, taken: Collection[str]) -> str:
    """That name, or the same with a number."""
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


class Tape:
    """Steps in the order of their computing. Any value is a step's name, a leaf's, or a number."""

    def __init__(self, epilogue: Epilogue, typing: Typing) -> None:
        self.typing = typing
        self.steps: dict[str, Call] = {}
        self._numbered: dict[object, Name] = {}
        self._taken = {*BUILT_INS, *SUM_NAMES, *PREDECLARED_INPUTS, "d", *epilogue.inputs}
        self._taken |= {*epilogue.let, *epilogue.outputs}
        bound: dict[str, Expression] = {}
        for name, tree in epilogue.let.items():
            bound[name] = trace(tree, bound, self.record)
        self.labels = {each.name: name for name, each in bound.items() if isinstance(each, Name)}
        """The epilogue's own name for each value that has one."""
        self.results = {n: trace(o.value, bound, self.record) for n, o in epilogue.results.items()}
        """The value of any D, as `out`, and of each other output, before it is reduced."""

    def record(self, function: Function, arguments: tuple[Expression, ...]) -> Expression:
        """The value of a call, which becomes a step unless there is one for it already."""
        # 1 and 1.0 are equal, but only one of them is an integer.
        key = function.name, repr(arguments)
        if key not in self._numbered:
            name, call = f"%{len(self.steps)}", Call(function, arguments)
            self._numbered[key], self.steps[name] = Name(name), call
            self.typing.define(name, call)
        return self._numbered[key]

    def step_of(self, value: Expression) -> Call | None:
        return self.steps.get(value.name) if isinstance(value, Name) else None

    def fresh(self, name: str) -> str:
        """That name, or one like it, which nothing else has."""
        name = unused(name, self._taken)
        self._taken.add(name)
        return name

    def behind(self, values: Iterable[Expression], stops: Collection[str] = ()) -> set[str]:
        """The steps and leaves that some values come from, going no further than `stops`."""
        found = names_in(values)
        for name, step in reversed(self.steps.items()):
            if name in found and name not in stops:
                found |= names_in(step.arguments)
        return found

    def ahead_of(self, names: Iterable[str]) -> set[str]:
        """Those names, and every step that is computed from any of them."""
        found = set(names)
        for name, step in self.steps.items():
            if found & names_in(step.arguments):
                found.add(name)
        return found

    def trees(
        self, values: Sequence[Expression], replaced: Mapping[str, Expression]
    ) -> tuple[dict[str, Expression], list[Expression]]:
        """A `let`, and the trees of some values. Some steps are `replaced`, and not computed."""
        needed = self.behind(values, replaced) - replaced.keys()
        steps = {name: step for name, step in self.steps.items() if name in needed}
        uses = Counter([*values, *(each for step in steps.values() for each in step.arguments)])
        labels = (f"t{n}" for n in itertools.count(1) if f"t{n}" not in self._taken)
        let: dict[str, Expression] = {}
        bound = dict(replaced)
        for name, step in steps.items():
            bound[name] = tree = trace(step, bound, Call)
            if name in self.labels or uses[Name(name)] > 1 or len([*walk(tree)]) > _MOST_TERMS:
                label = self.labels.get(name) or next(labels)
                let[label], bound[name] = tree, Name(label)
        return let, [trace(each, bound, Call) for each in values]


def trace(tree: Expression, bound: Mapping[str, Expression], record: Record) -> Expression:
    """What `record` makes of each call in a tree, in which some names are `bound` to values."""
    if isinstance(tree, Call):
        return record(tree.function, tuple(trace(each, bound, record) for each in tree.arguments))
    return bound.get(tree.name, tree) if isinstance(tree, Name) else tree


def names_in(values: Iterable[Expression]) -> set[str]:
    return {each.name for each in values if isinstance(each, Name)}
