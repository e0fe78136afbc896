"""The language's operators and functions, one row each."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

ATOM = 9
COMPLEX_ULPS = 8
"""Bounds the error of any one function of complex numbers."""
MOST_WHOLE_EXPONENT = 64


@dataclass(frozen=True)
class Function:
    """An operator or function of the epilogue language: its forms, accuracy and cost."""

    name: str
    arity: int
    cuda: str
    numpy: Callable[..., Any]
    torch: str
    """Its name under `torch`, for the profiler's peers."""
    mathml: str
    bound: Callable[..., int] | None = None
    """If it makes integers of integers: its largest magnitude, given its arguments'."""
    ulps: float = 0
    """Bounds its error, in roundings of its result."""
    near_zero: bool = False
    """The roundings are of its argument instead, where that is larger."""
    has_pole: bool = False
    """Whether it is unbounded where its last argument is zero."""
    stretch: Callable[..., Any] | None = None
    """If it turns back or jumps: a number that is the same between any two such places."""
    effort: int = 1
    """About how many instruction slots it takes."""
    binds: int = ATOM
    """How tightly its typeset form holds together."""
    operands_bind: tuple[int, ...] = (0, 0, 0)
    """An operand that binds less tightly than this is typeset in parentheses."""
    last_default: float | None = None
    is_condition: bool = False
    conditions: int = 0
    """How many of its first arguments must be conditions."""
    of_complex: str = ""
    """Whether it makes a `complex` or a `real` of a complex argument, if it takes one."""
    derivatives: tuple[str, ...] = ()
    """What it adds to the gradient of each of its arguments `x`, `y` and `z`, if anything.

    Its result is `r`, whose gradient is `g`. Complex gradients are conjugated, as in torch.
    """
    complex_derivatives: tuple[str, ...] = ()
    """The same for a complex argument, where that differs."""
    slope: str = ""
    """Its derivative, in place of those, if that is smooth and is constant far from zero."""

    @property
    def keeps_integers(self) -> bool:
        return self.bound is not None


def _largest(*bounds: int) -> int:
    return max(bounds)


def _infix(
    name: str,
    sign: str,
    ufunc: str,
    binds: int,
    bound: Callable[..., int] = _largest,
    *derivatives: str,
) -> Function:
    cuda, mathml = f"({{0}} {name} {{1}})", f"{{0}}<mo>{sign}</mo>{{1}}"
    function = Function(name, 2, cuda, getattr(np, ufunc), ufunc, mathml, bound)
    function = replace(function, derivatives=derivatives)
    return replace(function, ulps=1, binds=binds, operands_bind=(binds, 3), of_complex="complex")


def _comparison(name: str, sign: str, ufunc: str, torch: str) -> Function:
    def compare(left: Any, right: Any) -> Any:
        return 1 * getattr(np, ufunc)(left, right)

    function = replace(_infix(name, sign, ufunc, 1), numpy=compare, torch=torch, ulps=0)
    return replace(
        function,
        cuda="s32(!({0} == {1}))" if name == "!=" else f"s32{function.cuda}",
        operands_bind=(2, 2),
        is_condition=True,
        of_complex="real" if name in ("==", "!=") else "",
    )


def _logical(name: str, cuda: str, numpy: Callable[..., Any], mathml: str) -> Function:
    arity = cuda.count("{")
    function = Function(name, arity, cuda, numpy, f"logical_{name}", mathml, _largest)
    return replace(function, binds=0, operands_bind=(1, 1), is_condition=True, conditions=arity)


def _division(name: str, ufunc: str, mathml: str, **facts: Any) -> Function:
    """One of the two results of Python's `divmod`."""
    function = _named(ufunc, 2, getattr(np, ufunc), mathml=mathml, has_pole=True, **facts)
    return replace(function, name=name, effort=20)


def _named(
    name: str, arity: int, numpy: Callable[..., Any], torch: str = "", **facts: Any
) -> Function:
    slots = [f"{{{index}}}" for index in range(arity)]
    cuda = f"functions::{name}({', '.join(slots)})"
    mathml = facts.pop("mathml", f"<mi>{name}</mi><mo>(</mo>{'<mo>,</mo>'.join(slots)}<mo>)</mo>")
    return Function(name, arity, cuda, numpy, torch or name, mathml, **facts)


def _exact(
    name: str, arity: int, numpy: Callable[..., Any], torch: str = "", **facts: Any
) -> Function:
    return _named(name, arity, numpy, torch, **{"bound": _largest, **facts})


def _extreme(name: str, ufunc: str, loses: str) -> Function:
    """Arguments that are equal share the gradient."""
    derivatives = tuple(
        f"where(x == y, g / 2, where({own} {loses} {other}, 0, g))" for own, other in ("xy", "yx")
    )
    return _exact(name, 2, getattr(np, ufunc), ufunc, effort=2, derivatives=derivatives)


def _wave(name: str, first_peak: float, derivative: str) -> Function:
    def stretch(x: Any) -> Any:
        return np.floor((x - first_peak) / np.pi)

    function = _named(name, 1, getattr(np, name), ulps=4, stretch=stretch, effort=30)
    return replace(function, derivatives=(derivative,))


def _activation(name: str, numpy: Callable[..., Any], effort: int, **facts: Any) -> Function:
    torch = f"nn.functional.{name}"
    return _named(name, 1, numpy, torch, ulps=8, near_zero=True, effort=effort, **facts)


_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu_tanh(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * np.power(x, 3))))


def _stretch_of_power(x: Any, y: Any) -> Any:
    """A negative base has a power only where its exponent is whole."""
    return np.where(x < 0, np.floor(y) + 0.5, x > 0)


def _leaky_relu(x: Any, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


_DIVIDE = Function("/", 2, "({0} / {1})", np.divide, "div", "<mfrac>{0}{1}</mfrac>")
_NEGATE = Function("negate", 1, "(-{0})", np.negative, "neg", "<mo>&minus;</mo>{0}", _largest)
_POWER = _named("pow", 2, np.power, mathml="<msup>{0}{1}</msup>", operands_bind=(ATOM, 0), binds=4)

# In gelu_tanh, (1 + tanh u) / 2 is the sigmoid of 2u.
_GELU_GATE = "sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))"

OPERATORS = {
    function.name: function
    for function in (
        _infix("+", "+", "add", 2, operator.add, "g", "g"),
        _infix("-", "&minus;", "subtract", 2, operator.add, "g", "-g"),
        _infix("*", "&sdot;", "multiply", 3, operator.mul, "g * conj(y)", "g * conj(x)"),
        replace(
            _DIVIDE,
            ulps=1,
            has_pole=True,
            effort=12,
            of_complex="complex",
            derivatives=("g / conj(y)", "-g * conj(r / y)"),
        ),
        _division(
            "//",
            "floor_divide",
            "<mo>&lfloor;</mo><mfrac>{0}{1}</mfrac><mo>&rfloor;</mo>",
            bound=lambda x, _: x,
            ulps=4,
        ),
        _division(
            "%",
            "remainder",
            "{0}<mo>mod</mo>{1}",
            bound=lambda _, y: y,
            ulps=1,
            stretch=np.floor_divide,
            binds=3,
            operands_bind=(3, 4),
            derivatives=("g", "-g * (x // y)"),
        ),
        replace(
            _POWER,
            name="**",
            ulps=8,
            stretch=_stretch_of_power,
            effort=60,
            derivatives=(
                "g * where(y == 0, 0, y * x ** (y - 1))",
                "g * where(x == 0 and y >= 0, 0, r * log(x))",
            ),
        ),
        replace(
            _NEGATE,
            effort=0,
            binds=2,
            operands_bind=(3,),
            of_complex="complex",
            derivatives=("-g",),
        ),
        _comparison("<", "&lt;", "less", "lt"),
        _comparison("<=", "&le;", "less_equal", "le"),
        _comparison(">", "&gt;", "greater", "gt"),
        _comparison(">=", "&ge;", "greater_equal", "ge"),
        _comparison("==", "=", "equal", "eq"),
        _comparison("!=", "&ne;", "not_equal", "ne"),
        _logical("and", "({0} & {1})", np.minimum, "{0}<mo>&and;</mo>{1}"),
        _logical("or", "({0} | {1})", np.maximum, "{0}<mo>&or;</mo>{1}"),
        _logical("not", "({0} ^ 1)", lambda x: 1 - x, "<mo>&not;</mo>{0}"),
    )
}

FUNCTIONS = {
    function.name: function
    for function in (
        _exact(
            "where",
            3,
            np.where,
            conditions=1,
            of_complex="complex",
            derivatives=("", "where(x, g, 0)", "where(x, 0, g)"),
        ),
        _extreme("min", "minimum", ">"),
        _extreme("max", "maximum", "<"),
        _exact(
            "clamp",
            3,
            lambda x, low, high: np.minimum(np.maximum(x, low), high),
            effort=4,
            derivatives=(
                "where(y <= x and x <= z, g, 0)",
                "where(x < y and y < z, g, 0)",
                "where(x > z or y > z, g, 0)",
            ),
        ),
        _exact(
            "abs",
            1,
            np.abs,
            mathml="<mo>|</mo>{0}<mo>|</mo>",
            of_complex="real",
            derivatives=("where(x > 0, g, where(x < 0, -g, 0))",),
            complex_derivatives=("g * where(r == 0, 0, x / r)",),
        ),
        _exact("conj", 1, np.conj, of_complex="complex", derivatives=("conj(g)",)),
        _exact("real", 1, np.real, effort=0, of_complex="real", derivatives=("g",)),
        _exact("imag", 1, np.imag, effort=0, of_complex="real", complex_derivatives=("g * 1j",)),
        _exact("round", 1, np.round, effort=8),
        _exact("floor", 1, np.floor, effort=8, mathml="<mo>&lfloor;</mo>{0}<mo>&rfloor;</mo>"),
        _exact("ceil", 1, np.ceil, effort=8, mathml="<mo>&lceil;</mo>{0}<mo>&rceil;</mo>"),
        _exact(
            "relu", 1, lambda x: np.maximum(x, 0), effort=2, derivatives=("where(x <= 0, 0, g)",)
        ),
        _exact(
            "leaky_relu",
            2,
            _leaky_relu,
            bound=lambda x, slope: x * max(1, slope),
            ulps=1,
            effort=2,
            last_default=0.01,
            derivatives=("where(x > 0, g, g * y)", "where(x > 0, 0, g * x)"),
        ),
        _named(
            "exp",
            1,
            np.exp,
            ulps=4,
            effort=10,
            mathml="<msup><mi>e</mi>{0}</msup>",
            of_complex="complex",
            derivatives=("g * conj(r)",),
        ),
        _named("expm1", 1, np.expm1, ulps=2, effort=20, derivatives=("g * exp(x)",)),
        _named("log", 1, np.log, ulps=2, has_pole=True, effort=25, derivatives=("g / x",)),
        _named("log1p", 1, np.log1p, ulps=2, effort=25, derivatives=("g / (1 + x)",)),
        _wave("sin", np.pi / 2, "g * cos(x)"),
        _wave("cos", 0, "-g * sin(x)"),
        _named(
            "sqrt",
            1,
            np.sqrt,
            ulps=1,
            effort=12,
            mathml="<msqrt>{0}</msqrt>",
            derivatives=("g / (2 * r)",),
        ),
        _named(
            "rsqrt",
            1,
            lambda x: 1 / np.sqrt(x),
            ulps=4,
            has_pole=True,
            effort=8,
            derivatives=("-g * (0.5 * r**3)",),
        ),
        _named("tanh", 1, np.tanh, ulps=4, effort=20, slope="1 - tanh(x) ** 2"),
        _named("erf", 1, _erf, ulps=4, effort=25, slope="1.1283791670955126 * exp(-x * x)"),
        _activation("sigmoid", _sigmoid, 16, slope="sigmoid(x) * (1 - sigmoid(x))"),
        _activation(
            "silu", lambda x: x * _sigmoid(x), 16, slope="sigmoid(x) * (1 + x * (1 - sigmoid(x)))"
        ),
        _activation("softplus", lambda x: np.logaddexp(x, 0), 35, slope="sigmoid(x)"),
        _activation(
            "hardswish",
            lambda x: x * (np.clip(x + 3, 0, 6) / 6),
            7,
            derivatives=("g * where(x <= -3, 0, where(x < 3, x / 3 + 0.5, 1))",),
        ),
        _activation(
            "gelu",
            lambda x: 0.5 * x * (1 + _erf(x / np.sqrt(2))),
            20,
            slope="0.5 * (1 + erf(0.7071067811865476 * x))"
            " + 0.3989422804014327 * x * exp(-0.5 * x * x)",
        ),
        _activation(
            "gelu_tanh",
            _gelu_tanh,
            16,
            slope=f"{_GELU_GATE} * (1 + x * (1 - {_GELU_GATE})"
            " * (1.5957691216057308 + 0.21406444881780073 * x * x))",
        ),
    )
}


@cache
def whole_power(exponent: int) -> Function:
    """`**` with a small whole number written as its exponent, which is done by multiplying."""
    return replace(
        _POWER,
        name="**",
        cuda=f"functions::whole_power<{exponent}>({{0}})",
        bound=lambda x, _: x**exponent,
        ulps=max(0, exponent - 1),
        effort=exponent.bit_length(),
        derivatives=(f"g * conj({exponent} * x**{exponent - 1})",) if exponent else (),
        of_complex="complex",
    )
