"""Restates a call's arrays as batches of matrices, in as few axes as their strides allow."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gemmary.bundle.expressions import RIGHT_HALF, companion
from gemmary.bundle.records import Signature
from gemmary.errors import OperandError, Status, invalid
from gemmary.hardware.coords import ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.operands.arguments import OF_B, RIGHT, owner_of
from gemmary.runtime.operands.groups import depth_of
from gemmary.runtime.operands.shapes import LONGEST_SIDE, Shape, Sides, columns_per_output

KERNEL_BATCH_AXES = 2
_TENSOR_NAMES = {"out": "d", RIGHT: RIGHT_HALF}


class Tensor(NamedTuple):
    """A batch of matrices in a named buffer. bundle/expressions.py says what its facts mean."""

    buffer: str | None = None
    offset: int = 0
    element_size: int = 0
    batch_strides: tuple[int, ...] = (0, 0)
    row_stride: int = 0
    column_stride: int = 0
    flipped: bool = False
    row_run: int = 0
    column_run: int = 0
    row_alignment: int = 0
    column_alignment: int = 0
    height: int = 0
    width: int = 0

    def transposed(self) -> "Tensor":
        *place, down, along, flipped, rows, columns, by_row, by_column, height, width = self
        turned = columns, rows, by_column, by_row, width, height
        return Tensor._make((*place, along, down, flipped, *turned))


class Problem(NamedTuple):
    """A product as a kernel sees it. K is in the units that store its elements."""

    m: int
    n: int
    k: int
    batch: tuple[int, ...]
    tensors: Mapping[str, Tensor]
    """a, b, any d, and the epilogue's arrays."""
    depth: int = 0
    """K, in elements."""

    def __str__(self) -> str:
        """Such as `1x512x64x64 row16 col16 row2`: with A's, B's and D's layout and alignment."""
        layouts = [
            f"row{each.row_alignment}" if each.row_alignment else f"col{each.column_alignment}"
            for each in filter(None, map(self.tensors.get, "abd"))
        ]
        return f"{math.prod(self.batch)}x{self.m}x{self.n}x{self.k} {' '.join(layouts)}"

    @property
    def is_empty(self) -> bool:
        return not (self.m and self.n and all(self.batch))

    def transposed(self) -> "Problem":
        tensors = {name: tensor.transposed() for name, tensor in self.tensors.items()}
        tensors["a"], tensors["b"] = tensors["b"], tensors["a"]
        return Problem(self.n, self.m, self.k, self.batch, tensors, self.depth)

    def shares(self) -> Iterator["Problem"]:
        """The problem in shares that have no more batch axes than a kernel does."""
        if len(self.batch) == KERNEL_BATCH_AXES:
            yield from [self] if all(self.batch) else []
            return
        for leading in itertools.product(*map(range, self.batch[:-KERNEL_BATCH_AXES])):
            tensors = {}
            for name, each in self.tensors.items():
                skipped = sum(i * s for i, s in zip(leading, each.batch_strides, strict=False))
                tensors[name] = each._replace(offset=each.offset + skipped * each.element_size)
            yield self._replace(batch=self.batch[-KERNEL_BATCH_AXES:], tensors=tensors)


def describe_problem(
    signature: Signature, shape: Shape, specs: Mapping[str, ArraySpec], staged: Mapping[str, int]
) -> Problem:
    """`specs` are logical, and include the results. `staged` ones lie in the workspace."""
    depth, element = depth_of(signature, specs), ELEMENTS[specs["a"].element]
    m, n = 1 if shape.m is None else shape.m, 1 if shape.n is None else shape.n
    columns, of_b = n * columns_per_output(signature, specs), [x for x in OF_B if x in specs]
    sides: dict[str, Sides] = {"a": (shape.m, depth)}
    sides |= dict.fromkeys(of_b, (depth, None if shape.n is None else columns))
    companions = {name: spec.shape[-2:] for name, spec in specs.items() if name != owner_of(name)}
    sides |= {name: (rows, across) for name, (rows, across) in companions.items()}
    own = _own_sides(signature, specs)
    sides |= own
    by_row = [x for x in companions if owner_of(x) not in OF_B and not x.endswith("tensor_scale")]
    strides, rowless = {}, [*of_b, *(name for name in companions if name not in by_row)]
    for name, spec in specs.items():
        kind = signature.kind_of(name)
        if kind == "scalar" and name in signature.inputs:
            if spec.size != 1:
                raise invalid(f"{name} has shape {spec.shape}, but it is a scalar.")
            spec = spec._replace(shape=(), strides=())
        strides[name] = _broadcast(name, spec, shape, sides.get(name) or shape.sides(kind))
        if kind in ("per_column", "scalar"):
            rowless.append(name)

    runs = {name: _runs(name, specs[name]) for name in strides}
    batch = list(shape.batch)
    # A block of several rows must not reach from one matrix into the next.
    stacks = signature.stacks_rows and all(signature.blocks[owner_of(x)][0][0] == 1 for x in by_row)
    if batch and stacks and all(runs[n][0] == 1 for n in runs if n not in of_b):
        m = _fold(batch, m, strides, rowless)
        companions |= {name: (m, companions[name][1]) for name in by_row}
    merged, batch_strides = merge_axes(batch, strides)

    # Kernels see sub-byte elements only as the bytes that hold them.
    k = ceil_div(depth, element.per_byte)
    conjugated = signature.conjugates if element.part else ()
    extents = {"a": (m, k), **dict.fromkeys(of_b, (k, columns)), **companions, **own}
    tensors = {}
    for name, (*_, row_stride, column_stride) in strides.items():
        spec, steps, (row_run, column_run) = specs[name], batch_strides[name], runs[name]
        size, (height, width) = ELEMENTS[spec.element].size, extents.get(name, (m, n))
        down, along = (height, row_stride, row_run), (width, column_stride, column_run)
        tensors[tensor_name(name)] = Tensor(
            "workspace" if name in staged else name,
            staged.get(name, 0),
            size,
            steps,
            row_stride,
            column_stride,
            spec.conjugated != (name in conjugated),
            row_run,
            column_run,
            _alignment(along, down, steps, size, spec.misalignment),
            _alignment(down, along, steps, size, spec.misalignment),
            *own.get(name, ()),
        )
    return Problem(m, n, k, merged, tensors, depth)


def _own_sides(signature: Signature, specs: Mapping[str, ArraySpec]) -> dict[str, tuple[int, int]]:
    """Of indices and of what they may choose among, whose sizes need not be the product's."""
    if not signature.indices:
        return {}
    tables = [name for name, kind in signature.inputs.items() if kind == "table"]
    names = (*signature.indices, *tables, *(("a", *OF_B, "out") if signature.is_grouped else ()))
    shapes = {name: (1, *specs[name].shape) for name in names if name in specs}
    return {name: (shape[-2], shape[-1]) for name, shape in shapes.items()}


def tensor_name(operand: str) -> str:
    """What a schedule calls one of a call's arrays."""
    owner, _, array = operand.partition(".")
    name = _TENSOR_NAMES.get(owner, owner)
    return companion(name, array) if array else name


def _broadcast(name: str, spec: ArraySpec, shape: Shape, sides: Sides) -> list[int]:
    """Its strides along the batch, the rows and the columns: 0 where it does not move."""
    wanted = (*shape.batch, *[side for side in sides if side is not None])
    own, steps = spec.shape, spec.strides
    # Where a vector has cost D an axis, an input may still have it.
    if own[:1] == (1,) and len(own) == len(wanted) + 1 and None in (shape.m, shape.n):
        own, steps = own[1:], steps[1:]
    added = len(wanted) - len(own)
    if own != wanted[added:] and (
        added < 0 or any(n not in (1, w) for n, w in zip(own, wanted[added:], strict=True))
    ):
        message = f"{name} has shape {spec.shape}, which does not broadcast to {wanted}."
        if own == wanted[-2:-1] and None not in sides:
            message += f" For one value to each row, give it the shape {(*own, 1)}."
        raise invalid(message)
    if spec.packing and own[-2:] != wanted[-2:]:
        raise invalid(f"{name} is packed, so its rows and columns do not broadcast to {wanted}.")
    strides = [0] * added + [0 if n == 1 else step for n, step in zip(own, steps, strict=True)]
    for axis, side in enumerate(sides, len(shape.batch)):
        if side is None:
            strides.insert(axis, 0)
    return strides


def _runs(name: str, spec: ArraySpec) -> tuple[int, int]:
    """How many of its rows, and of its columns, are interleaved."""
    if spec.packing is None:
        return 1, 1
    layout, per_byte = LAYOUTS[spec.packing.layout], ELEMENTS[spec.element].per_byte
    if per_byte > 1 and layout.along_rows == (name in OF_B):
        message = f"{name} is packed as {layout.name}, but it must be packed along K."
        raise OperandError(Status.INVALID_LAYOUT, message)
    run = max(1, layout.interleave // per_byte)
    return (1, run) if layout.along_rows else (run, 1)


def _fold(batch: list[int], m: int, strides: Mapping[str, list[int]], rowless: list[str]) -> int:
    """Moves the last batch axes into m, while their matrices lie as more rows. Returns that m."""
    with_rows = [each for name, each in strides.items() if name not in rowless]
    while batch and 0 < m * batch[-1] <= LONGEST_SIDE:
        are_stacked = 1 in (m, batch[-1]) or all(each[-3] == m * each[-2] for each in with_rows)
        if not are_stacked or any(strides[name][-3] for name in rowless):
            break
        for each in with_rows if m == 1 else ():
            each[-2] = each[-3]
        for each in strides.values():
            del each[-3]
        m *= batch.pop()
    return m


def merge_axes(
    batch: list[int], strides: Mapping[str, list[int]]
) -> tuple[tuple[int, ...], dict[str, tuple[int, ...]]]:
    """Joins neighbouring batch axes that every operand steps through as one."""
    if not batch:
        return (1, 1), dict.fromkeys(strides, (0, 0))
    axes: list[tuple[int, dict[str, int]]] = []
    for axis, extent in enumerate(batch):
        steps = {name: each[axis] for name, each in strides.items()}
        if axes and all(axes[-1][1][name] == step * extent for name, step in steps.items()):
            axes[-1] = (axes[-1][0] * extent, steps)
        elif extent != 1:
            axes.append((extent, steps))
    axes += [(1, dict.fromkeys(strides, 0))] * (KERNEL_BATCH_AXES - len(axes))
    # The host loops over the first ones, so those should be the shortest.
    axes.sort(key=lambda axis: axis[0])
    by_name = {name: tuple(steps[name] for _, steps in axes) for name in strides}
    return tuple(extent for extent, _ in axes), by_name


_Axis = tuple[int, int, int]
"""An extent, a stride, and how many are interleaved."""


def _alignment(along: _Axis, across: _Axis, batch: tuple[int, ...], size: int, start: int) -> int:
    """The bytes, up to 16, that every line along an axis starts on; or 0 if they have gaps."""
    (length, step, run), (lines, pitch, other_run) = along, across
    if run == 1 and (other_run > 1 or (length > 1 and step != 1)):
        return 0
    strides = (pitch if lines > 1 else 0, *batch, *((run, step) if run > 1 else ()))
    return 0 if min(strides) < 0 else math.gcd(16, start, size * math.gcd(*strides))
