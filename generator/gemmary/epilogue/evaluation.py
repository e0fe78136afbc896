"""Trees evaluated by NumPy in f64 and s64, with a bound on what rounding may do to them."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmary.epilogue.functions import COMPLEX_ULPS, Function
from gemmary.epilogue.names import BUILT_INS, Setting
from gemmary.epilogue.reductions import REDUCED_AXES, Rule
from gemmary.epilogue.scaling import guarded
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number, Output
from gemmary.epilogue.types import Typing
from gemmary.hardware.elements import ELEMENTS, Element

_LARGEST_EXACT_INTEGER = 2**53


class Estimate(NamedTuple):
    """A value, and how far from it a right kernel's may lie.

    The error is infinite where the arithmetic decides nothing: at a pole, or after an overflow.
    """

    value: Any
    error: Any = 0.0


class Winners(NamedTuple):
    """An index that a reduction gives, and which others a right kernel's rounding may favour."""

    value: Any
    allowed: Any
    """It has one more axis, along the indices."""


def evaluate(
    epilogue: Epilogue,
    values: Mapping[str, Estimate],
    typing: Typing,
    setting: Setting,
    is_reduced: Any = None,
) -> dict[str, Estimate | Winners]:
    """Any D, as `out`, and the other outputs, before they are converted to their elements.

    `values` has the sums and the inputs. Reductions take only the terms where `is_reduced`.
    """
    epilogue, real = guarded(epilogue), ELEMENTS[typing.arithmetic.real]
    known = dict(values)
    for name in epilogue.built_ins & BUILT_INS.keys():
        known[name] = Estimate(BUILT_INS[name].value(setting))
    shape = np.broadcast_shapes(
        *(np.shape(values[n].value) for n in epilogue.sum_names if n in values)
    )
    results: dict[str, Estimate | Winners] = {}
    with np.errstate(all="ignore"):
        for name, (value, _) in known.items():
            if typing.is_integer(Name(name)):
                known[name] = Estimate(np.asarray(value).astype(np.int64))
            elif name not in epilogue.sum_names:
                known[name] = _exactly(value, real)
        for name, expression in epilogue.let.items():
            known[name] = _estimate(expression, known, typing)
        for name, output in epilogue.results.items():
            terms = _estimate(output.value, known, typing)
            is_exact = typing.reduces_integers(name, output)
            if output.rule and not is_exact and typing.is_integer(output.value):
                terms = _as_real(terms, real)
            if output.rule and is_reduced is not None:
                terms = _padded(output.rule, terms, is_reduced)
            terms = Estimate(*(np.broadcast_to(each, shape) for each in terms))
            results[name] = _reduce(output, terms, ELEMENTS["s64"] if is_exact else real)
    return results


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


def _as_real(integers: Estimate, real: Element) -> Estimate:
    value = _exactly(integers.value, real).value
    is_rounded = (integers.error > 0) | (np.abs(value) > _LARGEST_EXACT_INTEGER)
    return Estimate(value, integers.error + is_rounded * 2 * real.rounding * np.abs(value))


def _padded(rule: Rule, terms: Estimate, is_kept: Any) -> Estimate:
    """With a value that changes no result in place of each term that is not kept."""
    is_integer = np.asarray(terms.value).dtype.kind == "i"
    lowest, highest = (-(2**63), 2**63 - 1) if is_integer else (-np.inf, np.inf)
    padding = 0 if rule.name == "sum" else highest if rule.name.endswith("min") else lowest
    return Estimate(np.where(is_kept, terms.value, padding), np.where(is_kept, terms.error, 0.0))


def _reduce(output: Output, terms: Estimate, real: Element) -> Estimate | Winners:
    (value, error), rule = terms, output.rule
    if rule is None:
        return terms
    axes = REDUCED_AXES[output.shape]
    if rule.gives_index:
        return _winners(rule, *(np.moveaxis(each, axes, -1) for each in terms))
    result = rule.numpy(value, axes)
    relative = summing_error(value.size // max(1, result.size), real.rounding) * rule.summing_errors
    if rule.name != "sum":
        # A logarithm makes an absolute error of its sum's relative one.
        own = rule.summing_errors * real.rounding * np.nan_to_num(np.abs(result))
        return Estimate(result, error.max(axes) + relative + own)
    sizes = np.abs(1.0 * value).sum(axes, where=np.isfinite(value))
    error = error.sum(axes) + relative * sizes
    return Estimate(result, _where_undecided(_overflows(sizes, real), error))


def _winners(rule: Rule, terms: Any, errors: Any) -> Winners:
    index = rule.numpy(terms, -1)
    best, its_error = (np.take_along_axis(each, index[..., None], -1) for each in (terms, errors))
    slack = errors + its_error
    is_close = (slack > 0) & (distance(1.0 * terms, 1.0 * best) <= slack)
    return Winners(index, is_close | (np.arange(terms.shape[-1]) == index[..., None]))


def _estimate(expression: Expression, known: Mapping[str, Estimate], typing: Typing) -> Estimate:
    real = ELEMENTS[typing.arithmetic.real]
    match expression:
        case Number(value):
            is_integer = typing.is_integer(expression)
            return Estimate(np.array(value, np.int64)) if is_integer else _exactly(value, real)
        case Name(name):
            return known[name]
        case Call(function, arguments):
            operands = [_estimate(each, known, typing) for each in arguments]
            if typing.takes_integers(expression):
                return _apply_to_integers(function, operands)
            for place, argument in enumerate(arguments):
                if typing.is_integer(argument):
                    operands[place] = _as_real(operands[place], real)
            return _apply(function, operands, real)


def _apply_to_integers(function: Function, operands: Sequence[Estimate]) -> Estimate:
    """An integer is in doubt only if it comes from a close comparison of reals."""
    value = np.asarray(function.numpy(*(each.value for each in operands))).astype(np.int64)
    is_doubtful = functools.reduce(np.logical_or, (each.error > 0 for each in operands))
    doubt = 1.0 if function.is_condition else np.inf
    return Estimate(value, np.where(is_doubtful, doubt, 0.0))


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
        if function.stretch:
            undecided = undecided | (function.stretch(*corner) != function.stretch(*centre))
    is_complex, is_finite = any(map(np.iscomplexobj, centre)), np.isfinite(result)
    size = np.where(is_finite, np.abs(result) + error, 0.0)
    if ulps := max(COMPLEX_ULPS, 2 * function.ulps) if is_complex else function.ulps:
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
