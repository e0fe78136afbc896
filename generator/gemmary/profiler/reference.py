"""The f64 result of an operation, and how far rounding may take a kernel from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmary.bundle.records import Kernel
from gemmary.catalog.types import arithmetic_element, output_elements
from gemmary.epilogue.evaluation import Estimate, evaluate, summing_error
from gemmary.epilogue.tree import HALVES, INDICES, Epilogue
from gemmary.hardware.elements import ELEMENTS

# What one product may lose before it is summed.
_OPERAND_ROUNDING = {"tf32": 2 * 2.0**-11, "split": 3 * 2.0**-22}


def _rounding(element: str) -> float:
    precision = ELEMENTS[element].precision
    return 0.0 if precision is None else 2.0**-precision


def expected(variant: Kernel, epilogue: Epilogue, values: Mapping[str, Any]) -> dict[str, Estimate]:
    """Each output. `values` has a, b, the indices and the inputs, in f64, to broadcast with D."""
    a, b = values["a"], values["b"]
    relative = summing_error(a.shape[-1], _rounding(variant.accumulator))
    relative += _OPERAND_ROUNDING.get(variant.math, 0)
    if variant.element in ("e4m3", "e5m2") and variant.mainloop == "warp_specialized":
        # This wgmma truncates each term to 13 bits of the largest. Promoted runs then average out.
        runs = 1 if variant.math == "fast_accum" else max(1, a.shape[-1] / 128)
        relative += 2.0**-10 / runs**0.5
    if ELEMENTS[variant.element].part:
        relative *= 4 if variant.math == "3m" else 2
    if variant.math == "xor_popc":
        a, b = np.concatenate([a, 1 - a], axis=-1), np.concatenate([1 - b, b], axis=-2)
    known = {name: Estimate(values.get(name, 0.0)) for name in (*INDICES, *epilogue.inputs)}
    rounding = _rounding(arithmetic_element(variant))
    names = HALVES if epilogue.halves == 2 else ("acc",)
    for name, columns in zip(names, np.split(b, len(names), axis=-1), strict=True):
        acc = a @ columns
        known[name] = Estimate(
            acc, relative * (np.abs(a) @ np.abs(columns)) + rounding * np.abs(acc)
        )
    elements = {"out": variant.output, **output_elements(variant, epilogue)}
    results = evaluate(epilogue, known, variant.output, rounding)
    return {name: _converted(results[name], elements[name], rounding) for name in results}


def in_range(values: Any, element: str) -> Any:
    """Overflow is judged as if it saturated, since a rounding can decide whether it happens."""
    if np.iscomplexobj(values):
        return in_range(values.real, element) + 1j * in_range(values.imag, element)
    return np.clip(values, ELEMENTS[element].lowest, ELEMENTS[element].highest)


def _converted(result: Estimate, element: str, rounding: float) -> Estimate:
    (value, error), output = result, ELEMENTS[element]
    value = in_range(value, element)
    if not output.is_float:
        return Estimate(np.nan_to_num(value), error + (0.5 if rounding else 0.0))
    return Estimate(value, error + _rounding(element) * (abs(value) + error) + output.tiniest)


def share_of_bound(actual: Any, reference: Estimate) -> float:
    """The worst error over its bound. A right result gives at most 1."""
    with np.errstate(all="ignore"):
        agrees = (actual == reference.value) | (np.isnan(actual) & np.isnan(reference.value))
        shares = np.where(agrees, 0.0, np.abs(actual - reference.value) / reference.error)
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0.0))
