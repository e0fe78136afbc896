"""The launch contract: all that the runtime needs to know to start a kernel."""

from dataclasses import dataclass

# The closed vocabulary of parameter fields: the size and alignment of each kind. Bundles rely on
# these, so a change of layout needs a new kind.
FIELD_KINDS = {
    "tensor_map": (128, 64),
    "matrix": (48, 8),
    "scalar": (16, 8),
    "problem": (12, 4),
    "tiling": (88, 4),
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    offset: int = 0
    operand: str = ""
    """The array or scalar that it describes."""
    element: str = ""
    transposed: bool = False
    """Kernels see A and B with the contiguous axis last."""
    interleave: int = 1
    alignment: int = 0
    """The bytes that each of its rows must be aligned to; 0 if any strides will do."""
    box: tuple[int, int] = (0, 0)
    """Rows and columns of one TMA copy. A row is one swizzle span."""


@dataclass(frozen=True)
class LaunchContract:
    role: str
    fields: tuple[Field, ...]
    parameter_bytes: int
    threads: int
    shared_bytes: int
    grid: str
    """`persistent`: as many clusters as fit on the card. `per_job`: one for each job."""
    cluster_blocks: int = 1
    workspace: str = "none"


@dataclass(frozen=True)
class Program:
    """Something that can be compiled and launched."""

    name: str
    contract: LaunchContract
