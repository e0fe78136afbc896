"""The rules of `scale_a`, `scale_b` and `scale_d`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from gemmary.bundle.records import Variant, is_scaled, scales_along_k
from gemmary.catalog.rejection import require
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.elements import ELEMENTS, WEIGHT_ELEMENTS
from gemmary.hardware.scales import BLOCK_UNIT, CODE_ELEMENTS, Scale, scale_elements
from gemmary.manifest.models import OperationEntry, ScaleDeclaration

_BYTES = ("e4m3", "e5m2", "s8", "u8")
# What one instruction takes of K, if both operands are bytes.
_BYTE_STEP = 32


def with_scales(variant: Variant, entry: OperationEntry) -> Iterator[Variant]:
    """The variant with each combination of its scales' elements."""

    def options(declared: ScaleDeclaration | None, element: str) -> list[Scale | None]:
        if declared is None:
            return [None]
        elements = declared.element or scale_elements(element)
        return [Scale(declared.block, declared.zero_point, each) for each in elements]

    of_b = options(entry.scale_b, variant.element_b)
    for a, b, d in itertools.product(
        options(entry.scale_a, "s8"), of_b, options(entry.scale_d, "s8")
    ):
        yield replace(variant, scale_a=a, scale_b=b, scale_d=d)


def before_rounding(variant: Variant) -> Variant:
    """The product whose D a second launch turns into codes, if there is a `scale_d`."""
    if variant.scale_d is None:
        return variant
    # bf16 has too few bits more than s8.
    return replace(variant, output="f32" if variant.output == "s8" else "bf16", scale_d=None)


def check_scales(variant: Variant, epilogue: Epilogue) -> None:
    a, b = variant.element, variant.element_b
    if variant.scale_d:
        _check_result(variant, variant.scale_d, epilogue)
    if b in WEIGHT_ELEMENTS or (a in ("f16", "bf16") and b in CODE_ELEMENTS):
        rule = f"{b} weights need scales"
        remedy = f"Try element_b: {a}, or add scale_b"
        require(variant.scale_b or b in ("s8", "u8"), "element_b", rule, remedy)
    if not is_scaled(variant):
        return
    for field, plain in (("layout_a", "row"), ("layout_b", "col")):
        rule = "scaled operands lie along K"
        require(getattr(variant, field) == plain, field, rule, f"Try {field}: {plain}")
    is_weight_only = a in ("f16", "bf16") and b in CODE_ELEMENTS and not variant.scale_a
    rule = "scales are for weights of 8 bits or fewer under f16 or bf16, or for two 8-bit operands"
    field = "scale_a" if variant.scale_a else "scale_b"
    require(is_weight_only or (a in _BYTES and b in _BYTES), field, rule, "Change the elements")
    for field, scale, element, axis in (
        ("scale_a", variant.scale_a, a, 1),
        ("scale_b", variant.scale_b, b, 0),
    ):
        if scale:
            _check_scale(field, scale, element, axis, BLOCK_UNIT if is_weight_only else _BYTE_STEP)
            may_shift = is_weight_only and not ELEMENTS[element].is_float
            rule = "only integer weights under f16 or bf16 have zero points"
            require(may_shift or not scale.zero_point, field, rule, "Remove zero_point")
    rule = "scales that vary along K need sums that are promoted to f32"
    is_promoted = variant.math != "fast_accum" or not scales_along_k(variant)
    require(is_promoted, "math", rule, "Try math: native")


def _check_result(variant: Variant, scale: Scale, epilogue: Epilogue) -> None:
    require(epilogue.d, "scale_d", "there is no `d` to scale", "Remove scale_d")
    require(
        not ELEMENTS[variant.element].part, "scale_d", "complex numbers have no codes", "Remove it"
    )
    rule = "with scale_d, the output is e4m3, e5m2 or s8"
    require(variant.output in ("e4m3", "e5m2", "s8"), "output", rule, "Try output: e4m3")
    require(variant.layout_d == "row", "layout_d", "a scaled D is row-major", "Try layout_d: row")
    require(not scale.zero_point, "scale_d", "D has no zero points", "Remove zero_point")
    _check_scale("scale_d", scale, variant.output, 1, BLOCK_UNIT)


def _check_scale(field: str, scale: Scale, element: str, k_axis: int, unit: int) -> None:
    side = ("rows", "columns")[k_axis]
    rule = f"a block's {side} lie along K, and must be a multiple of {unit}"
    remedy = f"Try block: {('128x1', '1x128')[k_axis]}"
    require(scale.block[k_axis] % unit == 0, field, rule, remedy)
    allowed = scale_elements(element)
    rule = f"the scales of {element} are {' or '.join(allowed)}"
    require(scale.element in allowed, field, rule, "Leave their element out")
