"""The values that an epilogue has without declaring them, one row each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmary.hardware.elements import Element

PREDECLARED_INPUTS = {"alpha": "scalar", "beta": "scalar", "c": "matrix"}

WHOLE, HALVES, NEIGHBOURS = ("acc",), ("acc_left", "acc_right"), ("acc_even", "acc_odd")
SUMS = (WHOLE, HALVES, NEIGHBOURS)
"""The sums behind one element of D. An epilogue uses one of these sets."""
SUM_NAMES = tuple(name for names in SUMS for name in names)


class Setting(NamedTuple):
    """Where an epilogue is evaluated."""

    output: Element
    """D's."""
    m: int = 0
    n: int = 0
    k: int = 0
    rows: Any = 0
    columns: Any = 0
    """Positions in D, as arrays that broadcast with it."""


@dataclass(frozen=True)
class BuiltIn:
    """A name for a position, a size or a constant."""

    name: str
    meaning: str
    value: Callable[[Setting], Any]
    cuda: str = ""
    """For an integer that only the running kernel knows.

    `{row}`, `{column}`, `{m}` and `{n}` become the kernel's words for them, which are exchanged
    if it computes D's transpose. `{sums}` is how many of B's columns go into each of D's.
    """
    axis: str = ""
    """The one that it counts along, `row` or `column`."""


_PLACE = "piece.in_d(row, column)."
BUILT_INS = {
    each.name: each
    for each in (
        BuiltIn("row", "The element's row in D.", lambda s: s.rows, _PLACE + "{row}", "row"),
        BuiltIn(
            "column",
            "The element's column in D.",
            lambda s: s.columns,
            _PLACE + "{column}",
            "column",
        ),
        BuiltIn("m", "How many rows A has.", lambda s: s.m, "params.problem.{m}", "row"),
        BuiltIn(
            "n", "How many columns B has.", lambda s: s.n, "{sums} * params.problem.{n}", "column"
        ),
        BuiltIn("k", "How many terms each sum has.", lambda s: s.k, "params.depth"),
        BuiltIn("pi", "The number 3.14159…", lambda _: math.pi),
        BuiltIn("d_min", "The lowest finite value of D's type.", lambda s: s.output.lowest),
        BuiltIn("d_max", "The highest finite value of D's type.", lambda s: s.output.highest),
    )
}
