"""Which instructions a variant's products are made of, and how."""

from typing import NamedTuple

from gemmary.bundle.records import Variant, is_paired
from gemmary.catalog.design import operands_of
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import FORMAT_ELEMENTS


class WarpMath(NamedTuple):
    """How a warp multiplies: its instruction's formats, and the class that issues it."""

    a: str
    b: str
    accumulator: str
    device_class: str
    """From csrc_templates/warp/math.cuh."""
    sums: int
    """How many real sums it keeps for each element of D."""


def warp_math(variant: Variant, instruction_rows: int = 1) -> WarpMath:
    of_a, of_b = operands_of(variant)
    a, b = of_a.shared_element.real, (of_a if of_b.codes else of_b).shared_element.real
    wrappers, sums = ["Native"], 1
    if variant.math in FORMAT_ELEMENTS:
        a = b = variant.math
    if variant.math == "tf32":
        wrappers.append("Tf32")
    if is_paired(variant):
        a, b, sums = "tf32", "tf32", 2
        wrappers.append("SplitTf32")
    if variant.math == "3m":
        sums = 3
        wrappers.append("ThreeProducts")
    elif ELEMENTS[variant.element].part and instruction_rows == 1:
        sums = 4
        wrappers.append("SeparateProducts")
    elif ELEMENTS[variant.element].part:
        sums *= 2
        four = "StackedParts" if instruction_rows == 16 else "FourProducts"
        wrappers.append("PackedParts" if a == "f16" else four)
    device_class = "".join(f"{name}<" for name in reversed(wrappers)) + "Instruction"
    accumulator = ELEMENTS[variant.accumulator].real if of_a.shared_element.is_float else "s32"
    return WarpMath(a, b, accumulator, device_class + ">" * len(wrappers), sums)
