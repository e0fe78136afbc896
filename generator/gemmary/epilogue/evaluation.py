"""Trees evaluated by NumPy in f64, with a bound on what rounding may do to them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number


class Estimate(NamedTuple):
    value: Any
    error: Any = 0.0


def evaluate(
    epilogue: Epilogue, values: Mapping[str, Estimate], output: str, rounding: float
) -> Estimate:
    """D before its conversion. `rounding` is the relative error of one arithmetic operation."""
    known = {name: Estimate(limit) for name, limit in epilogue.limits(output).items()}
    known.update(values)
    with np.errstate(all="ignore"):
        for name, expression in epilogue.let.items():
            known[name] = _estimate(expression, known, rounding)
        return _estimate(epilogue.d, known, rounding)


def _estimate(expression: Expression, known: Mapping[str, Estimate], rounding: float) -> Estimate:
    match expression:
        case Number(value):
            return Estimate(float(value), abs(value) * rounding)
        case Name(name):
            return known[name]
        case Call(function, arguments):
            operands = [_estimate(argument, known, rounding) for argument in arguments]

    centre = [operand.value for operand in operands]
    result = function.numpy(*centre)
    scale = np.abs(result)
    if function.ulps > 1:
        scale = np.maximum(scale, np.abs(centre[0]))
    error = function.ulps * rounding * scale
    # Each operand's error counts for as far as it can move the result, up or down.
    for index, operand in enumerate(operands):
        if np.any(operand.error):
            moved = (
                function.numpy(*centre[:index], operand.value + shift, *centre[index + 1 :])
                for shift in (operand.error, -operand.error)
            )
            error = error + np.fmax(*(np.abs(other - result) for other in moved))
    return Estimate(result, error)
