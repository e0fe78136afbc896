"""Trees evaluated by NumPy in f64, with a bound on what rounding may do to them."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gemmary.epilogue.functions import COMPLEX_ULPS, REDUCED_AXES
from gemmary.epilogue.tree import HALVES, Call, Epilogue, Expression, Name, Number, Output


class Estimate(NamedTuple):
    value: Any
    error: Any = 0.0


def evaluate(
    epilogue: Epilogue, values: Mapping[str, Estimate], output: str, rounding: float
) -> dict[str, Estimate]:
    """D, as `out`, and the other outputs, unconverted. One operation may be off by `rounding`."""
    known = {name: Estimate(limit) for name, limit in epilogue.limits(output).items()}
    known.update(values)
    with np.errstate(all="ignore"):
        for name, expression in epilogue.let.items():
            known[name] = _estimate(expression, known, rounding)
        shape = np.shape(values[HALVES[0] if epilogue.halves == 2 else "acc"].value)
        return {
            name: _reduce(each, _estimate(each.value, known, rounding), shape, rounding)
            for name, each in {"out": Output(epilogue.d), **epilogue.outputs}.items()
        }


def summing_error(count: int, rounding: float) -> float:
    """Relative to the sum of magnitudes. Roundings of either sign grow as the root of their number.

    The worst case, which is linear, would be too loose to notice a missing tile.
    """
    return (2 * math.sqrt(count) + 4) * rounding


def _reduce(output: Output, terms: Estimate, shape: tuple[int, ...], rounding: float) -> Estimate:
    value, error = (np.broadcast_to(each, shape) for each in terms)
    if not output.rule:
        return Estimate(value, error)
    axes, reduce = REDUCED_AXES[output.shape], getattr(np, output.rule)
    if output.rule != "sum":
        return Estimate(reduce(value, axes), error.max(axes))
    relative = summing_error(math.prod(shape[axis] for axis in axes), rounding)
    return Estimate(value.sum(axes), (error + relative * np.abs(value)).sum(axes))


def _estimate(expression: Expression, known: Mapping[str, Estimate], rounding: float) -> Estimate:
    match expression:
        case Number(value):
            size = abs(value)
            is_exact = size == np.float32(size).item()
            return Estimate(np.float64(1) * value, 0.0 if is_exact else size * rounding)
        case Name(name):
            return known[name]
        case Call(function, arguments):
            operands = [_estimate(argument, known, rounding) for argument in arguments]

    centre = [operand.value for operand in operands]
    result = function.numpy(*centre)
    scale = np.abs(result)
    if function.near_zero:
        scale = np.maximum(scale, np.abs(centre[0]))
    is_complex = any(map(np.iscomplexobj, centre))
    error = (COMPLEX_ULPS if is_complex else function.ulps) * rounding * scale
    # Each operand's error counts for as far as it can move the result, up or down.
    for index, operand in enumerate(operands):
        if np.any(operand.error):
            directions = (1, -1, 1j, -1j) if np.iscomplexobj(operand.value) else (1, -1)
            moved = (
                function.numpy(
                    *centre[:index], operand.value + way * operand.error, *centre[index + 1 :]
                )
                for way in directions
            )
            error = error + functools.reduce(np.fmax, (np.abs(other - result) for other in moved))
    return Estimate(result, error)
