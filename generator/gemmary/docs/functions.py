"""What the page of epilogue functions says."""

from typing import Any, NamedTuple

from markupsafe import Markup

from gemmary.epilogue.functions import (
    COMPLEX_ULPS,
    FUNCTIONS,
    MOST_WHOLE_EXPONENT,
    OPERATORS,
    Function,
)
from gemmary.epilogue.names import BUILT_INS
from gemmary.epilogue.printers import to_mathml
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.epilogue.tree import Call, Name


class FunctionRow(NamedTuple):
    name: str
    typeset: Markup
    function: Function


def functions() -> dict[str, Any]:
    """The page's context."""

    def row(function: Function) -> FunctionRow:
        arguments = tuple(map(Name, "xyz"[: function.arity]))
        return FunctionRow(function.name, Markup(to_mathml(Call(function, arguments))), function)

    return {
        "functions": list(map(row, FUNCTIONS.values())),
        "operators": list(map(row, OPERATORS.values())),
        "reductions": REDUCTIONS,
        "names": BUILT_INS,
        "most_whole_exponent": MOST_WHOLE_EXPONENT,
        "complex_ulps": COMPLEX_ULPS,
    }
