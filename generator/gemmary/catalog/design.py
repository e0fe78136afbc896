"""A legal kernel's inner shape: what the generated file and the launch contract are made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.variants import is_transposed, multiplied_elements
from gemmary.hardware.elements import ELEMENTS, Element
from gemmary.hardware.instructions import Instruction
from gemmary.hardware.layouts import LAYOUTS

Choices = Mapping[str, Any]
"""The fields that one combination of a kernel entry sets."""


@dataclass(frozen=True)
class Operand:
    """A or B, as the kernel sees it."""

    element: Element
    shared_element: Element
    k_major: bool
    interleave: int


def operands_of(variant: Variant) -> tuple[Operand, Operand]:
    shared_a, shared_b = multiplied_elements(variant.element, variant.element_b)
    layout_a, layout_b = LAYOUTS[variant.layout_a], LAYOUTS[variant.layout_b]
    a = Operand(
        ELEMENTS[variant.element], ELEMENTS[shared_a], layout_a.along_rows, layout_a.interleave
    )
    b = Operand(
        ELEMENTS[variant.element_b],
        ELEMENTS[shared_b],
        not layout_b.along_rows,
        layout_b.interleave,
    )
    return (b, a) if is_transposed(variant) else (a, b)


@dataclass(frozen=True)
class Design:
    tactic: Tactic
    instruction: Instruction
    threads: int
    shared_bytes: int
    grid: str
    parts: Mapping[str, str]
    """The header of each device component, by its role. Its class is named after the file."""
    constants: Mapping[str, int]
    operand_constants: Mapping[str, Mapping[str, int]]
    boxes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    resident_blocks: int = 1
    """How many blocks the compiler should leave registers for."""
