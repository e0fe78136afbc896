"""Trees evaluated by NumPy in f64, with a bound on what rounding may do to them."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmary.epilogue.functions import COMPLEX_ULPS, REDUCED_AXES, Function
from gemmary.epilogue.scaling import guarded
from gemmary.epilogue.tree import HALVES, Call, Epilogue, Expression, Name, Number, Output
from gemmary.hardware.elements import ELEMENTS, Element

_LARGEST_EXACT_INTEGER = 2**53


class Estimate(NamedTuple):
    """A value, and how far from it a right kernel's may lie.

    The error is infinite where the arithmetic decides nothing: at a pole, or after an overflow.
    """

    value: Any
    error: Any = 0.0


def evaluate(
    epilogue: Epilogue, values: Mapping[str, Estimate], output: str, arithmetic: str
) -> dict[str, Estimate]:
    """D, as `out`, and the other outputs, before they are converted to their elements."""
    epilogue, real = guarded(epilogue), ELEMENTS[ELEMENTS[arithmetic].real]
    known = {name: Estimate(limit) for name, limit in epilogue.limits(output).items()}
    known.update(values)
    with np.errstate(all="ignore"):
        for name in known.keys() - {"acc", *HALVES}:
            known[name] = _exactly(known[name].value, real)
        for name, expression in epilogue.let.items():
            known[name] = _estimate(expression, known, real)
        shape = np.shape(values[HALVES[0] if epilogue.halves == 2 else "acc"].value)
        return {
            name: _reduce(each, _estimate(each.value, known, real), shape, real)
            for name, each in {"out": Output(epilogue.d), **epilogue.outputs}.items()
        }


def summing_error(count: int, rounding: float) -> float:
    """The error bound of a sum of `count` terms, relative to the sum of their magnitudes.

    Roundings of either sign grow as the root of their number. The worst case, which is linear,
    would be too loose to notice a missing tile.
    """
    return (2 * math.sqrt(count) + 4) * rounding


def distance(x: Any, y: Any) -> Any:
    """|x - y|, but 0 between equal infinities or two NaNs, and infinite from a NaN to a number."""
    with np.errstate(all="ignore"):
        apart = np.abs(x - y)
    if np.isfinite(apart).all():
        return apart
    agree = (x == y) | (np.isnan(x) & np.isnan(y))
    return np.where(agree, 0.0, np.where(np.isnan(apart), np.inf, apart))


def _exactly(value: Any, real: Element) -> Estimate:
    """An input or a number, as the kernel rounds it on its way in."""
    value = np.float64(1) * value
    if real.name == "f32":
        value = value.astype("c8" if np.iscomplexobj(value) else "f4").astype(value.dtype)
    return Estimate(value, _where_undecided(np.iscomplexobj(value) & ~np.isfinite(value), 0.0))


def _reduce(output: Output, terms: Estimate, shape: tuple[int, ...], real: Element) -> Estimate:
    value, error = (np.broadcast_to(each, shape) for each in terms)
    if not output.rule:
        return Estimate(value, error)
    axes, reduce = REDUCED_AXES[output.shape], getattr(np, output.rule)
    if output.rule != "sum":
        return Estimate(reduce(value, axes), error.max(axes))
    relative = summing_error(math.prod(shape[axis] for axis in axes), real.rounding)
    sizes = np.abs(value).sum(axes, where=np.isfinite(value))
    error = error.sum(axes) + relative * sizes
    return Estimate(value.sum(axes), _where_undecided(_overflows(sizes, real), error))


def _estimate(expression: Expression, known: Mapping[str, Estimate], real: Element) -> Estimate:
    match expression:
        case Number(value):
            return _exactly(value, real)
        case Name(name):
            return known[name]
        case Call(function, arguments):
            return _apply(function, [_estimate(each, known, real) for each in arguments], real)


def _apply(function: Function, operands: Sequence[Estimate], real: Element) -> Estimate:
    centre = [operand.value for operand in operands]
    result, error = function.numpy(*centre), np.zeros(())
    undecided = functools.reduce(np.logical_or, (np.isinf(each.error) for each in operands))
    if function.is_condition:
        slack = operands[0].error + operands[1].error
        may_flip = (slack > 0) & (np.abs(centre[0] - centre[1]) <= slack)
        return Estimate(result, _where_undecided(undecided, 1.0 * may_flip))

    for corner in _corners(operands):
        error = np.maximum(error, distance(function.numpy(*corner), result))
    is_complex, is_finite = any(map(np.iscomplexobj, centre)), np.isfinite(result)
    size = np.where(is_finite, np.abs(result) + error, 0.0)
    if ulps := COMPLEX_ULPS if is_complex else function.ulps:
        # A complex product's terms may be larger than either of its parts.
        undecided = undecided | _overflows(size * (4 if is_complex else 1), real)
        scale = np.fmax(size, np.abs(centre[0])) if function.near_zero else size
        error = error + np.where(is_finite, ulps * (real.rounding * scale + real.tiniest), 0.0)
    if function.has_pole:
        undecided = undecided | (np.abs(centre[-1]) <= 2 * operands[-1].error)
    # Which part of a complex number turns infinite or NaN depends on how it is multiplied.
    return Estimate(result, _where_undecided(undecided | (is_complex & ~is_finite), error))


def _corners(operands: Sequence[Estimate]) -> Iterator[tuple[Any, ...]]:
    """The extremes that the operands can reach together, if any has an error."""

    def extremes(operand: Estimate) -> list[Any]:
        if not np.any(operand.error):
            return [operand.value]
        ways = (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j) if np.iscomplexobj(operand.value) else (1, -1)
        return [operand.value + way * operand.error for way in ways]

    if any(np.any(operand.error) for operand in operands):
        yield from itertools.product(*map(extremes, operands))


def _overflows(size: Any, real: Element) -> Any:
    return size > (real.highest if real.is_float else _LARGEST_EXACT_INTEGER)


def _where_undecided(undecided: Any, error: Any) -> Any:
    return np.where(undecided, np.inf, error)
