"""The f64 result of an operation, and how far rounding may take a kernel from it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmary.bundle.records import Variant
from gemmary.catalog.variants import arithmetic_element
from gemmary.epilogue.evaluation import Estimate, evaluate
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.elements import ELEMENTS


def _rounding(element: str) -> float:
    precision = ELEMENTS[element].precision
    return 0.0 if precision is None else 2.0**-precision


def expected(variant: Variant, epilogue: Epilogue, values: Mapping[str, Any]) -> Estimate:
    """`values` holds a, b and the epilogue's inputs in f64, shaped to broadcast against D."""
    a, b = values["a"], values["b"]
    # Roundings of sums of either sign grow as the root of their number. The worst case, which is
    # linear in k, would be too loose to notice a missing tile.
    relative = (2 * math.sqrt(a.shape[-1]) + 4) * _rounding(variant.accumulator)
    if variant.math == "tf32":
        relative += 2 * 2.0**-11
    if variant.math == "xor_popc":
        a, b = np.concatenate([a, 1 - a], axis=-1), np.concatenate([1 - b, b], axis=-2)
    known = {name: Estimate(values.get(name, 0.0)) for name in epilogue.inputs}
    rounding = _rounding(arithmetic_element(variant))
    acc = a @ b
    known["acc"] = Estimate(acc, relative * (np.abs(a) @ np.abs(b)) + rounding * np.abs(acc))
    value, error = evaluate(epilogue, known, variant.output, rounding)

    output = ELEMENTS[variant.output]
    if output.is_quantised:
        value = np.clip(value, output.lowest, output.highest)
    if output.is_float:
        return Estimate(
            value, error + _rounding(output.name) * (abs(value) + error) + output.tiniest
        )
    return Estimate(value, error + (0.5 if rounding else 0.0))


def share_of_bound(actual: Any, reference: Estimate) -> float:
    """The worst error over its bound. A right result gives at most 1."""
    with np.errstate(all="ignore"):
        agrees = (actual == reference.value) | (np.isnan(actual) & np.isnan(reference.value))
        shares = np.where(agrees, 0.0, np.abs(actual - reference.value) / reference.error)
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0.0))
