"""A program's parameters. Its C++ struct and its launches are both written from these."""

from collections.abc import Iterable
from typing import NamedTuple

from gemmary.bundle.contract import Program
from gemmary.hardware.coords import round_up

# The size and alignment of each kind of field. Bundles of format 1 rely on these, so a change of
# layout needs a new kind.
_FIELD_KINDS = {
    "tensor_map": (128, 64),
    "matrix": (48, 8),
    "scalar": (24, 8),
    "problem": (12, 4),
    "tiling": (116, 4),
    "cuts": (12, 4),
    "wrap": (16, 4),
    "count": (4, 4),
    "address": (8, 8),
    "indices": (24, 8),
}


class Field(NamedTuple):
    """One member of a program's struct of parameters."""

    name: str
    kind: str
    operand: str = ""
    """The tensor or scalar that it describes. An `@` keeps scratch memory from users' names."""
    element: str = ""
    transposed: bool = False
    """Kernels see A and B with the contiguous axis last."""
    interleave: int = 1
    row_interleave: int = 1
    alignment: int = 0
    """The bytes that each of its rows must be aligned to; 0 if any strides will do."""
    box: tuple[int, int] = (0, 0)
    """Rows and columns of one TMA copy."""
    clips_box: bool = False
    """Whether the box has no more rows than the matrix."""
    rounds_to_tf32: bool = False
    """Whether TMA rounds it on the way in, since wgmma would truncate."""
    offset: int = 0


class Prototype(NamedTuple):
    """A program and its parameters."""

    program: Program
    fields: tuple[Field, ...]

    def has(self, name: str) -> bool:
        return any(each.name == name for each in self.fields)

    def field(self, name: str) -> Field:
        return next(each for each in self.fields if each.name == name)

    def arrays(self) -> list[Field]:
        """The fields of the call's own arrays."""
        matrices = (field for field in self.fields if field.kind == "matrix")
        return [field for field in matrices if not field.operand.startswith("@")]


def lay_out(fields: Iterable[Field]) -> tuple[tuple[Field, ...], int]:
    """The fields at the offsets that C++ gives them, and the size of their struct."""
    placed, offset, widest = [], 0, 1
    for field in fields:
        size, alignment = _FIELD_KINDS[field.kind]
        offset = round_up(offset, alignment)
        placed.append(field._replace(offset=offset))
        offset, widest = offset + size, max(widest, alignment)
    return tuple(placed), round_up(offset, widest)
