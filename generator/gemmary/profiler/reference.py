"""The f64 result of an operation, and how far rounding may take a kernel from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmary.bundle.records import MIRRORED, Kernel, Variant, is_paired, is_scaled
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.catalog.scales import before_rounding
from gemmary.catalog.types import arithmetic_element, output_elements, typing_of
from gemmary.epilogue.evaluation import Estimate, Winners, distance, evaluate, summing_error
from gemmary.epilogue.names import NEIGHBOURS, Setting
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.elements import ELEMENTS

# What one product may lose before it is summed.
_TF32_ROUNDING, _PAIR_ROUNDING = 2 * 2.0**-11, 3 * 2.0**-22
# Below this, the low one of a pair of tf32s is subnormal.
_MIN_SPLIT_IN_FULL = 2.0**-111


def product(kernel: Kernel, a: Any, b: Any, is_exact: bool = False) -> Estimate:
    """`acc`, from operands in f64. `is_exact` says that no sum of their terms is ever rounded."""
    if kernel.math == "xor_popc":
        a, b = np.concatenate([a, 1 - a], axis=-1), np.concatenate([1 - b, b], axis=-2)
    with np.errstate(all="ignore"):
        acc, k = a @ b, a.shape[-1]
        if is_exact:
            return Estimate(acc, np.zeros(acc.shape))
        abs_a = _magnitudes(a, kernel, kernel.element)
        abs_b = _magnitudes(b, kernel, kernel.element_b)
        underflow = 4 * k * ELEMENTS[kernel.accumulator].tiniest
        error = _relative_error(kernel, k) * (abs_a @ abs_b) + underflow
        error += ELEMENTS[arithmetic_element(kernel)].rounding * np.abs(acc)
    return Estimate(acc, np.where(np.isfinite(acc), error, 0.0))


def _relative_error(kernel: Kernel, k: int) -> float:
    relative = summing_error(k, ELEMENTS[kernel.accumulator].rounding)
    relative += _TF32_ROUNDING * (kernel.math == "tf32") + _PAIR_ROUNDING * is_paired(kernel)
    if kernel.element in ("e4m3", "e5m2") and MAINLOOPS[kernel.mainloop].uses_wgmma:
        # This wgmma truncates each term to 13 bits of the largest. Promoted runs then average out.
        runs = 1 if kernel.math == "fast_accum" else max(1, k / 128)
        relative += 2.0**-10 / runs**0.5
    if kernel.scale_b and ELEMENTS[kernel.element].bits == 16:
        # A level, its scale and their product are each rounded to A's type.
        relative += 3 * ELEMENTS[kernel.element].rounding
    if ELEMENTS[kernel.element].part:
        relative *= 4 if kernel.math == "3m" else 2
    return relative


def _magnitudes(values: Any, kernel: Kernel, element: str) -> Any:
    """The magnitudes from which the error bound is computed.

    Tensor cores align a subnormal number as if it were the least normal one.
    """
    magnitudes = np.minimum(np.abs(values), ELEMENTS["f64"].highest)
    if kernel.op_class == "simt" or is_scaled(kernel):
        return magnitudes
    is_tf32_pair = is_paired(kernel) and not MAINLOOPS[kernel.mainloop].uses_wgmma
    least = _MIN_SPLIT_IN_FULL if is_tf32_pair else ELEMENTS[element].min_normal
    return np.maximum(magnitudes, least, where=magnitudes > 0, out=magnitudes)


def expected(
    declared: Variant,
    epilogue: Epilogue,
    acc: Estimate,
    inputs: Mapping[str, Any],
    setting: Setting,
) -> dict[str, Estimate | Winners]:
    """The reference value and error bound of each output. `inputs` broadcast with D.

    It decides nothing about the part of a matrix that lies outside any triangle.
    """
    kernel = before_rounding(declared)
    known = {name: Estimate(inputs.get(name, 0.0)) for name in epilogue.inputs}
    names = epilogue.sum_names
    for index, name in enumerate(names):
        if names == NEIGHBOURS:
            known[name] = Estimate(*(each[..., index::2] for each in acc))
        else:
            known[name] = Estimate(*(np.split(each, len(names), -1)[index] for each in acc))
    elements = {"out": kernel.output, **output_elements(kernel, epilogue)}
    arithmetic = arithmetic_element(kernel)
    inside = is_in_triangle(kernel.triangle, setting.rows, setting.columns)
    is_reduced = None if kernel.triangle == MIRRORED else inside
    results = evaluate(epilogue, known, typing_of(kernel, epilogue), setting, is_reduced)
    converted = {
        name: _converted(each, elements[name], arithmetic) if isinstance(each, Estimate) else each
        for name, each in results.items()
    }
    if declared.scale_d and isinstance(d := converted["out"], Estimate):
        converted["out"] = _as_codes(d, declared.output)
    for name, each in converted.items() if kernel.triangle else ():
        if isinstance(each, Estimate) and not epilogue.results[name].rule:
            is_real = (kernel.triangle == MIRRORED) & (setting.rows == setting.columns)
            value = np.where(is_real, np.real(each.value), each.value)
            converted[name] = Estimate(value, np.where(inside, each.error, np.inf))
    return converted


def is_in_triangle(triangle: str | None, rows: Any, columns: Any) -> Any:
    """Whether those places of D are computed, or None if all are."""
    if triangle is None:
        return None
    return rows <= columns if triangle == "upper" else rows >= columns


def _as_codes(result: Estimate, element: str) -> Estimate:
    """With the error of rounding to codes, if every block had the largest scale that any can."""
    (value, error), kind = result, ELEMENTS[element]
    with np.errstate(over="ignore"):
        largest = (np.abs(value) + error).max(initial=0)
    # One value that may not be finite leaves its whole block undecided.
    if not largest < ELEMENTS["bf16"].highest / 2:
        return Estimate(value, np.full(np.shape(value), np.inf))
    step = largest / kind.highest * (kind.tiniest or 1) + ELEMENTS["f32"].tiniest * kind.highest
    relative = kind.rounding + 4 * ELEMENTS["f32"].rounding
    return Estimate(value, error + relative * (np.abs(value) + error) + step / 2)


def _converted(result: Estimate, element: str, arithmetic: str) -> Estimate:
    (value, error), output = result, ELEMENTS[element]
    value = _in_range(1.0 * value, element)
    if not output.is_float:
        rounding = 0.5 if ELEMENTS[arithmetic].is_float else 0.0
        return Estimate(np.nan_to_num(value), error + rounding)
    with np.errstate(over="ignore"):
        rounding = output.rounding * (np.nan_to_num(np.abs(value)) + error)
        return Estimate(value, error + rounding + output.tiniest)


def _in_range(values: Any, element: str) -> Any:
    """Clips values to the element's finite range.

    Overflow is judged as if it saturated, since a rounding can decide whether it happens.
    """
    if np.iscomplexobj(values):
        return _in_range(values.real, element) + 1j * _in_range(values.imag, element)
    return np.clip(values, ELEMENTS[element].lowest, ELEMENTS[element].highest)


def shares_of_bound(actual: Any, element: str, reference: Estimate | Winners) -> Any:
    """Each element's error over its bound. A right result gives at most 1."""
    if isinstance(reference, Winners):
        indices = np.arange(reference.allowed.shape[-1])
        is_allowed = (reference.allowed & (indices == np.asarray(actual)[..., None])).any(-1)
        return np.where(is_allowed, 0.0, np.inf)
    apart = distance(_in_range(actual, element), reference.value)
    with np.errstate(all="ignore"):
        shares = np.where((apart == 0) | np.isinf(reference.error), 0.0, apart / reference.error)
    return np.nan_to_num(shares, nan=np.inf, posinf=np.inf)
