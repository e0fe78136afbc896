"""The language's operators and functions, one row each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ATOM = 9


@dataclass(frozen=True)
class Function:
    name: str
    arity: int
    cuda: str
    numpy: Callable[..., Any]
    mathml: str
    keeps_integers: bool
    binds: int = ATOM
    """How tightly its typeset form holds together."""
    operands_bind: tuple[int, ...] = (0, 0, 0)
    """An operand that binds less tightly than this is typeset in parentheses."""
    ulps: float = 1
    """Bounds its error, in roundings of the largest of its operands and its result."""


def _infix(name: str, sign: str, numpy: Callable[..., Any], binds: int, right: int) -> Function:
    mathml = f"{{0}}<mo>{sign}</mo>{{1}}"
    return Function(name, 2, f"({{0}} {name} {{1}})", numpy, mathml, True, binds, (binds, right))


def _named(
    name: str, arity: int, numpy: Callable[..., Any], *, keeps_integers: bool, ulps: float
) -> Function:
    slots = [f"{{{index}}}" for index in range(arity)]
    cuda = f"functions::{name}({', '.join(slots)})"
    mathml = f"<mi>{name}</mi><mo>(</mo>{'<mo>,</mo>'.join(slots)}<mo>)</mo>"
    return Function(name, arity, cuda, numpy, mathml, keeps_integers, ulps=ulps)


def _gelu_tanh(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


OPERATORS = {
    function.name: function
    for function in (
        _infix("+", "+", np.add, binds=1, right=2),
        _infix("-", "&minus;", np.subtract, binds=1, right=2),
        _infix("*", "&sdot;", np.multiply, binds=2, right=2),
        Function("/", 2, "({0} / {1})", np.divide, "<mfrac>{0}{1}</mfrac>", False),
        Function("negate", 1, "(-{0})", np.negative, "<mo>&minus;</mo>{0}", True, 1, (2,), 0),
    )
}

FUNCTIONS = {
    function.name: function
    for function in (
        _named("relu", 1, lambda x: np.maximum(x, 0), keeps_integers=True, ulps=0),
        _named("clamp", 3, np.clip, keeps_integers=True, ulps=0),
        _named("gelu_tanh", 1, _gelu_tanh, keeps_integers=False, ulps=8),
    )
}
