"""The launch contract: all that the runtime needs to know to start a kernel."""

from dataclasses import dataclass

# The closed vocabulary of parameter fields: the size and alignment of each kind. Bundles rely on
# these, so a change of layout needs a new kind.
FIELD_KINDS = {
    "tensor_map": (128, 64),
    "matrix": (48, 8),
    "scalar": (24, 8),
    "problem": (12, 4),
    "tiling": (116, 4),
    "address": (8, 8),
}
DECOMPOSED_RUN = 64
"""How many values of K share a scale in a decomposed operand."""


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    offset: int = 0
    operand: str = ""
    """The array or scalar that it describes. An `@` keeps scratch memory from users' names."""
    element: str = ""
    transposed: bool = False
    """Kernels see A and B with the contiguous axis last."""
    interleave: int = 1
    row_interleave: int = 1
    alignment: int = 0
    """The bytes that each of its rows must be aligned to; 0 if any strides will do."""
    box: tuple[int, int] = (0, 0)
    """Rows and columns of one TMA copy. A row of 32, 64 or 128 bytes is swizzled."""
    clips_box: bool = False
    """Whether the box has no more rows than the matrix."""
    rounds_to_tf32: bool = False
    """Whether TMA rounds it on the way in, since wgmma would truncate."""
    decomposed: bool = False
    """Whether it must first be rewritten as f16 highs, lows and scales."""
    reduces_to: str = ""
    """For a reduction's parts: `per_row`, `per_column` or `scalar`, as the kernel sees D."""


@dataclass(frozen=True)
class LaunchContract:
    role: str
    """`product`, `reduce`, `fold`, `repack`, `decompose` or `copy_planes`."""
    fields: tuple[Field, ...]
    parameter_bytes: int
    threads: int
    shared_bytes: int
    grid: str
    """`persistent`: as many clusters as fit on the card. `per_job`: one for each job."""
    cluster_blocks: int = 1
    workspace: str = "none"
    """The split-K mode, which sizes the workspace and may overrule the grid."""
    starts_early: bool = False
    """Whether it waits for the kernel before it by itself, and so may be launched ahead."""
    halves: int = 1
    """How many of B's columns go into each of D's."""
    piece: tuple[int, int] = (0, 0)
    """The rows and columns of D behind each part of a reduction. `reduce` has any rows."""
    sum_registers: int = 0
    """How many of each thread's registers hold sums."""
    effort: int = 0
    """The epilogue's instruction slots for each element of D."""


@dataclass(frozen=True)
class Program:
    """Something that can be compiled and launched."""

    name: str
    contract: LaunchContract
