"""What became of a graph's products."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gemmary.backend.names import listed
from gemmary.runtime.dispatcher import Dispatcher


class Use(NamedTuple):
    """What one operation does in a graph."""

    formula: str
    purpose: str
    """An ending for its name, such as `_weight_gradient`."""
    modules: list[str]
    """That of each product that it runs."""
    left: list[tuple[str, str]]
    """Each thing that follows and is not in its epilogue, and why."""


class Report:
    def __init__(self) -> None:
        self.uses: dict[Dispatcher, Use] = {}
        self._left: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add_taken(self, operation: Dispatcher, use: Use) -> None:
        known = self.uses.setdefault(operation, use._replace(modules=[], left=[]))
        known.modules.extend(use.modules)
        known.left.extend((what, why) for what, why in use.left if why)

    def add_left(self, function: str, module: str, reason: str) -> None:
        self._left[function, reason].append(module)

    def count_left(self, start: str = "") -> int:
        """How many products were left to torch, for a reason that starts so."""
        return sum(len(each) for (_, why), each in self._left.items() if why.startswith(start))

    def lines(self, kind: str, names: Mapping[Dispatcher, str]) -> Iterator[str]:
        taken = sum(len(each.modules) for each in self.uses.values())
        if count := taken + self.count_left():
            yield f"gemmary takes {taken} of the {count} products in this {kind} graph."
        for operation, (formula, _, modules, left) in self.uses.items():
            yield f"  {names[operation]} runs {len(modules)}, for {listed(modules)}"
            yield f"    {formula}"
            for reason in dict.fromkeys(why for _, why in left):
                functions = dict.fromkeys(what for what, why in left if why == reason)
                yield f"    Left to Inductor: {', '.join(functions)} ({reason})"
        for (function, reason), modules in self._left.items():
            yield f"  Left to torch: {len(modules)} {function}, for {listed(modules)} ({reason})"
