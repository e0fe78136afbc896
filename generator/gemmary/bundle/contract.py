"""A kernel's contract: what the runtime must know to choose it. Its launches are a `Schedule`."""

from collections.abc import Mapping
from typing import NamedTuple

from gemmary.bundle.expressions import Expression


class Program(NamedTuple):
    """Something that can be compiled and launched."""

    name: str
    parameter_bytes: int
    threads: int
    shared_bytes: int
    dependent_launch: bool = False
    """Whether it waits for the kernel before it by itself, and so may be launched ahead."""
    persistent: bool = False
    """Whether its blocks loop over the work, and so should each have a multiprocessor."""


class Remark(NamedTuple):
    """A sentence for the user, said when a condition holds.

    `$a`, `$b`, `$row` and `$column` become the user's words for the kernel's, and any other
    `$name` is that variable's value.
    """

    condition: Expression
    text: str


class Traits(NamedTuple):
    """The numbers that the cost model reads. A step is one tile's depth of K."""

    tile_columns: int
    """How many of D's columns a block's tile has."""
    row_unit: int
    """What a tile's height is a multiple of. If that is less than the tile's M, it can vary."""
    tile_depth: int
    """In the units that store the operands."""
    a_is_k_major: bool
    b_is_k_major: bool
    """Whether K is the contiguous axis of what it loads, which may be a copy of the operand."""
    sum_bytes: int
    epilogue_instructions: int
    """For each element of D."""
    unrolls_epilogue: bool
    piece_columns: int
    """How many neighbouring columns of D a warp finishes at one time."""
    reductions: int
    """Their cost, as a number of sums."""
    most_resident: int
    """How many blocks a multiprocessor holds, if its shared memory allows."""
    steps_in_flight: int
    """How many steps' loads may be under way at once."""
    thread_sums: float
    """The sums that each thread of a warpgroup holds."""
    math_cycles: float
    """A step's multiplications, at the peak rate."""
    shared_bytes: float = 0
    """What a step's instructions read straight from shared memory."""
    fragment_loads: float = 0
    """The operand elements that pass into registers, for each multiply-add."""
    loading_warps: int = 0
    """How many of a block's warps stop multiplying in order to load."""
    loads_through_registers: bool = False
    overlaps_epilogue: bool = False
    """Whether a block multiplies one tile while it finishes another."""
    most_slices: int = 1
    """How many slices K may be cut into. The rest say how their partial sums then meet."""
    reduces_later: bool = False
    """In another launch, which also runs the epilogue."""
    reduces_in_cluster: bool = False
    reduces_in_turn: bool = False
    balances: bool = False
    """In the block that ends a tile, when blocks take even shares of all the tiles' steps."""
    least_share: int = 0
    """The fewest steps in such a share."""
    converting_cycles: float = 0
    """A step's instructions that turn B's codes into floats, at the peak rate."""
    promoting_cycles: float = 0
    """The same for those that scale a step's sums, and add them up in f32."""
    waits: int = 0
    """How often in a step a warpgroup waits for all its multiplications."""
    groups: int = 1
    """How many warpgroups share a tile, and so can multiply while another waits."""
    outer_scales: int = 0
    """How many of A and B have scales that multiply a tile's sums at its end."""
    b_packing: int = 1
    """How many of B's elements share the unit that stores them, for each of A's that do."""
    fits_ahead: bool = True
    """Whether the host fits its tiles to m, and so can choose their number and deepen the ring."""
    folds_triangle: bool = False
    """Whether it has a job only for each tile of a triangle, and for a few more."""


class Contract(NamedTuple):
    """What a kernel takes, and what it costs."""

    program: Program
    """The one that multiplies."""
    elements: Mapping[str, str]
    """The element of each of a call's arguments."""
    transposed: bool
    """Whether it takes the transposed problem: A and B exchanged, and every matrix turned."""
    refusals: tuple[Remark, ...]
    """The layouts that it cannot take."""
    copy_passes: tuple[Expression, Expression]
    """How often A's bytes, and B's, cross memory in being copied: 0 if read in place."""
    traits: Traits
