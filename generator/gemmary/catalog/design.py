"""A legal kernel's inner shape: what the generated file and the launch contract are made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.encodings import PLAIN, Encoding, codes_class
from gemmary.catalog.launches.grids import Fit
from gemmary.catalog.launches.scales import BlockArray, block_arrays
from gemmary.catalog.moduli import Moduli
from gemmary.catalog.variants import is_transposed, multiplied_elements
from gemmary.hardware.elements import ELEMENTS, Element
from gemmary.hardware.instructions import Instruction
from gemmary.hardware.layouts import LAYOUTS, Layout


@dataclass(frozen=True)
class Operand:
    """A or B, as the kernel sees it."""

    element: Element
    shared_element: Element
    k_major: bool
    interleave: int
    """In the units that store it."""
    encoding: Encoding = PLAIN
    companions: tuple[BlockArray, ...] = ()
    """The arrays that a call gives beside its codes."""
    codes: str = ""
    """The device class that converts it, if that is done in registers."""

    @property
    def arrays(self) -> tuple[BlockArray, ...]:
        return self.companions + self.encoding.arrays


class BlockBox(NamedTuple):
    """The TMA box of an array of scales or zero points, and its place in a stage."""

    offset: int
    rows: int
    columns: int
    is_aligned: bool
    """Whether it starts at the tile's first line."""
    run: int
    """How many neighbouring lines of a thread's share always have one element."""
    granule: int
    """For those two to hold, a tile starts on a multiple of this many lines."""
    boxes: int = 1
    """How many lie end to end, where one row is too long for a box."""


@cache
def operands_of(variant: Variant) -> tuple[Operand, Operand]:
    """The kernel's A and B, which are the variant's B and A if it computes D's transpose."""

    def operand(name: str, shared: str, layout: Layout, k_along_rows: bool) -> Operand:
        element = ELEMENTS[name]
        interleave = max(1, layout.interleave // element.per_byte)
        return Operand(element, ELEMENTS[shared], layout.along_rows == k_along_rows, interleave)

    shared_a, shared_b = multiplied_elements(variant.element, variant.element_b)
    a = operand(variant.element, shared_a, LAYOUTS[variant.layout_a], True)
    b = operand(variant.element_b, shared_b, LAYOUTS[variant.layout_b], False)
    a, b = (replace(x, companions=block_arrays(variant, n)) for n, x in (("a", a), ("b", b)))
    if variant.scale_b and b.element != b.shared_element:
        b = converted_in_registers(b, variant)
    return (b, a) if is_transposed(variant) else (a, b)


def converted_in_registers(b: Operand, variant: Variant) -> Operand:
    """A B that stays as its codes in shared memory."""
    return replace(b, shared_element=b.element, k_major=True, codes=codes_class(variant))


@dataclass(frozen=True)
class Design:
    """Everything that the catalog has decided about one product kernel."""

    tactic: Tactic
    instruction: Instruction
    operands: tuple[Operand, Operand]
    sum_registers: int
    threads: int
    shared_bytes: int
    grid: str
    components: Mapping[str, str]
    """The header of each device component, by its role. Its class is named after the file."""
    constants: Mapping[str, int]
    """Printed into the kernel's Config, and never read back."""
    operand_constants: Mapping[str, Mapping[str, int]]
    """The same, for Config's A and B."""
    piece_width: int
    """How many neighbouring columns of D a warp finishes at one time."""
    slots: tuple[int, int]
    """How many partials a tile leaves of a column's reduction, and of a row's."""
    fit: Fit | None = None
    """How its tiles are fitted to the problem, if they are."""
    instruction_operands: tuple[Operand, Operand] | None = None
    """A and B in the order in which the instruction takes them, if that may differ."""
    narrower_instructions: tuple[Instruction, ...] = ()
    """Those that it uses for a tile that is fitted to fewer rows."""
    math: str = ""
    """The class that its warps multiply with, if they have a choice."""
    boxes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The TMA box of each matrix that has one, by the name of its parameter."""
    clipped_boxes: frozenset[str] = frozenset()
    """Those that have no more rows than their matrix."""
    block_boxes: Mapping[str, BlockBox] = field(default_factory=dict)
    """Likewise, of the scales and zero points that come by TMA."""
    half_multiple: int = 1
    """Where B's halves are in one array, each one's columns must be a multiple of this."""
    held_inputs: Mapping[str, int] = field(default_factory=dict)
    """Where in shared memory some of the epilogue's inputs wait for it."""
    held_turns: int = 1
    """If above 1, each warp holds only that many pieces of a matrix at a time."""
    unrolls_epilogue: bool = False
    """Whether it has a second, faster copy of its epilogue, for operands that are aligned."""
    input_barrier_offset: int = 0
    """Where in shared memory the barriers for those inputs start."""
    dependent_launch: bool = False
    """Whether to launch it early. It waits for the kernel before it by itself."""
    thread_bound: int = 0
    """More threads than it has, if it should leave registers for another kernel."""
    moduli: Moduli | None = None
    """Those of the residues that it multiplies or joins."""
