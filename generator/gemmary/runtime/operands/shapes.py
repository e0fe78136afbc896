"""The shape of a product, by `numpy.matmul`'s rules, and the specs of its results.

Sizes may be symbolic here, since torch asks this of the calls that it traces. Each comparison of
such a size narrows what the traced graph takes, so limits are left for the call itself to check.
"""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gemmary.bundle.records import Signature
from gemmary.errors import OperandError, Status, invalid
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.spec import ArraySpec, Packing, blocked_spec, dense_spec, packed_spec
from gemmary.runtime.operands.arguments import RIGHT, owner_of

# Coordinates are 32 bits wide, and a cluster of tiles may hang over the edge.
LONGEST_SIDE = 2**31 - 2**12

Sides = tuple[int | None, int | None]
"""An operand's rows and columns, with None for an axis that it lacks."""


class Shape(NamedTuple):
    """The shape of D. It lacks m if A has one axis, and n if B has."""

    batch: tuple[int, ...]
    m: int | None
    n: int | None

    def sides(self, kind: str) -> Sides:
        """Of an input or output that is a `matrix`, `per_row`, `per_column` or `scalar`."""
        rows = self.m if kind in ("matrix", "per_row") else None
        return rows, self.n if kind in ("matrix", "per_column") else None

    def of(self, kind: str) -> tuple[int, ...]:
        return (*self.batch, *[side for side in self.sides(kind) if side is not None])


class RowGroups(Shape):
    """The shape of a D whose rows fall into groups. Only what has no rows has their axis."""

    def of(self, kind: str) -> tuple[int, ...]:
        return super().of(kind)[kind in ("matrix", "per_row") :]


def columns_per_output(signature: Signature, arrays: Collection[str]) -> int:
    """How many columns of each of B's arrays go into one of D's."""
    return 1 if RIGHT in arrays else signature.columns_per_output


def exceeds(limit: int, *sizes: int) -> bool:
    """Whether any does that is not symbolic."""
    return any(isinstance(size, int) and size > limit for size in sizes)


def is_exactly(number: int, size: int | None) -> bool:
    """A symbolic size prints as a number only if it can have no other value."""
    return size == number if isinstance(size, int) else str(size) == str(number)


def is_broadcast(own: int, wanted: int | None) -> bool:
    """Whether an axis of that size is repeated to fill the one that is wanted."""
    return is_exactly(1, own) and not is_exactly(1, wanted)


def product_shape(a: tuple[int, ...], b: tuple[int, ...], columns_per_output: int) -> Shape:
    for name, shape in (("a", a), ("b", b)):
        if not shape:
            raise invalid(f"{name} has shape (), but a product needs at least one axis.")
        if exceeds(LONGEST_SIDE, *shape[-2:]):
            message = f"{name} has shape {shape}, and no side may exceed {LONGEST_SIDE}."
            raise OperandError(Status.NOT_SUPPORTED, message)
    depth, columns = b[-2:] if len(b) > 1 else (b[0], 1)
    if a[-1] != depth:
        shapes = f"a has shape {a} and b has shape {b}"
        raise invalid(f"{shapes}: a's {a[-1]} columns must match b's {depth} rows.")
    if columns % columns_per_output:
        raise invalid(f"b has {columns} columns, which do not make two equal halves or pairs.")
    batch = []
    for left, right in itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1):
        if is_exactly(1, right) or is_exactly(1, left) or left == right:
            batch.append(right if is_exactly(1, left) else left)
        else:
            shapes = f"a has shape {a} and b has shape {b}"
            raise invalid(f"{shapes}: their leading axes do not broadcast.")
    m, n = a[-2] if len(a) > 1 else None, columns // columns_per_output if len(b) > 1 else None
    return Shape(tuple(reversed(batch)), m, n)


def check_square(signature: Signature, shape: Shape) -> None:
    if shape.m is None or shape.n is None or shape.m != shape.n:
        found = f"but it has shape {shape.of('matrix')}"
        raise invalid(f"{signature.name} computes a triangle, so D must be square, {found}.")


def result_specs(
    signature: Signature,
    shape: Shape,
    given: Mapping[str, ArraySpec],
    elements: Mapping[str, str],
    layout: str,
) -> dict[str, ArraySpec]:
    """Of any D, as `out`, and of the other outputs. Those that were not given are dense."""
    results: dict[str, ArraySpec] = {}
    for name, kind in signature.results.items():
        wanted, is_matrix = shape.of(kind), all(each is not None for each in shape.sides(kind))
        if name in signature.blocks:
            results |= _quantised_specs(signature, shape, given, elements)
        if name in given:
            results[name] = given[name]
            found = given[name].logical().shape
            # Rows may be scattered into a D of any height.
            if name == "out" and isinstance(shape, RowGroups) and "scatter" in given:
                wanted = wanted if name in signature.blocks else (*found[:1], *wanted[1:])
            if found != wanted:
                raise invalid(f"{name} has shape {found}, but must have shape {wanted}.")
        elif name in results:
            continue
        elif kind != "matrix" or LAYOUTS[layout].interleave == 1:
            results[name] = dense_spec(elements[name], wanted, is_matrix and layout == "col")
        elif is_matrix:
            results[name] = packed_spec(Packing(elements[name], layout, wanted))
        else:
            message = f"{name} is {layout}, so it must be a matrix. Give a and b two axes each."
            raise OperandError(Status.INVALID_LAYOUT, message)
    return results


def _quantised_specs(
    signature: Signature, shape: Shape, given: Mapping[str, ArraySpec], elements: Mapping[str, str]
) -> dict[str, ArraySpec]:
    """Of D's codes, and of the arrays beside them."""
    if None in (shape.m, shape.n):
        message = "out is quantised, so it must be a matrix. Give a and b two axes each."
        raise OperandError(Status.INVALID_LAYOUT, message)
    blocking = Blocking(elements["out"], "row", shape.of("matrix"), signature.blocks["out"][0])
    return {
        name: given.get(name) or blocked_spec(blocking.of(name[4:] or blocking.array), element)
        for name, element in elements.items()
        if owner_of(name) == "out"
    }
