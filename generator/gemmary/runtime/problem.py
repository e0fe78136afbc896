"""Checks that a call's shapes agree, and restates its arrays as batches of matrices."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gemmary.bundle.records import Signature
from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import GemmCoord, ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.matrix import Matrix
from gemmary.runtime.views import Form

# Coordinates are 32 bits wide, and a cluster of tiles may hang over the edge.
LONGEST_SIDE = 2**31 - 2**12
KERNEL_BATCH_AXES = 2


@dataclass(frozen=True)
class Problem:
    size: GemmCoord
    batch: tuple[int, ...]
    matrices: Mapping[str, Matrix]
    """a, b, d and the epilogue's arrays, which all take D's shape."""
    right_half: int = 0
    """The column of B at which acc_right starts, if the epilogue has one."""

    def __str__(self) -> str:
        """Such as `1x512x64x64 row16 col16 row2`: with A's, B's and D's layout and alignment."""
        layouts = [
            f"row{each.row_alignment}"
            if each.row_alignment
            else f"col{each.transposed().row_alignment}"
            for each in (self.matrices[name] for name in "abd")
        ]
        return f"{self.batch_count}x{self.size} {' '.join(layouts)}"

    @property
    def batch_count(self) -> int:
        return math.prod(self.batch)

    def stored_batch(self, name: str) -> tuple[int, ...]:
        """With 1 along the axes over which the operand is broadcast."""
        strides = self.matrices[name].batch_strides
        return tuple(n if stride else 1 for n, stride in zip(self.batch, strides, strict=True))

    def transposed(self) -> "Problem":
        matrices = {name: matrix.transposed() for name, matrix in self.matrices.items()}
        matrices["a"], matrices["b"] = matrices["b"], matrices["a"]
        return Problem(GemmCoord(self.size.n, self.size.m, self.size.k), self.batch, matrices)

    def launchable_parts(self) -> Iterator["Problem"]:
        """The problem in parts that have no more batch axes than a kernel does."""
        for leading in itertools.product(*map(range, self.batch[:-KERNEL_BATCH_AXES])):
            matrices = {name: matrix.in_batch(leading) for name, matrix in self.matrices.items()}
            yield replace(self, batch=self.batch[-KERNEL_BATCH_AXES:], matrices=matrices)


def result_shape(a: Form, b: Form, halves: int) -> tuple[int, ...]:
    for name, form in (("a", a), ("b", b)):
        if len(form.shape) < 2:
            raise _invalid(f"{name} has shape {form.shape}, but a matrix needs two axes.")
        if max(form.shape[-2:]) > LONGEST_SIDE:
            message = f"{name} has shape {form.shape}, and no side may exceed {LONGEST_SIDE}."
            raise OperandError(Status.NOT_SUPPORTED, message)
    shapes = f"a has shape {a.shape} and b has shape {b.shape}"
    if a.shape[-1] != b.shape[-2]:
        raise _invalid(f"{shapes}: a's {a.shape[-1]} columns must match b's {b.shape[-2]} rows.")
    if b.shape[-1] % halves:
        raise _invalid(f"b has {b.shape[-1]} columns, which do not make two equal halves.")
    batch = []
    for left, right in itertools.zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1):
        if left != right and 1 not in (left, right):
            raise _invalid(f"{shapes}: their leading axes do not broadcast.")
        batch.append(right if left == 1 else left)
    return (*reversed(batch), a.shape[-2], b.shape[-1] // halves)


def output_shape(kind: str, d: tuple[int, ...]) -> tuple[int, ...]:
    *batch, m, n = d
    return (*batch, *{"matrix": (m, n), "per_row": (m,), "per_column": (n,), "scalar": ()}[kind])


def describe_problem(forms: Mapping[str, Form], signature: Signature) -> Problem:
    """`forms` holds a, b, out, and the epilogue's arrays."""
    halves = signature.halves
    *batch, m, n = shape = result_shape(forms["a"], forms["b"], halves)
    k = forms["a"].shape[-1]
    # Kernels see sub-byte elements only as the bytes that hold them.
    stored_k = ceil_div(k, ELEMENTS[forms["a"].element].per_byte)
    stored_sides = {"a": (m, stored_k), "b": (stored_k, n * halves)}
    for name, kind in {"out": "matrix", **signature.outputs}.items():
        if forms[name].shape != (wanted := output_shape(kind, shape)):
            raise _invalid(f"{name} has shape {forms[name].shape}, but must have shape {wanted}.")
    sides = {"a": (m, k), "b": (k, n * halves)}
    strides = {}
    for name, form in forms.items():
        match signature.inputs.get(name) or signature.outputs.get(name):
            case "scalar" if name in signature.outputs:
                strides[name] = (*_broadcast(name, form, tuple(batch)), 0, 0)
            case "scalar":
                if form.size != 1:
                    raise _invalid(f"{name} has shape {form.shape}, but it is a scalar.")
            case "per_row":
                strides[name] = (*_broadcast(name, form, (*batch, m)), 0)
            case "per_column":
                *leading, along = _broadcast(name, form, (*batch, n))
                strides[name] = (*leading, 0, along)
            case _:
                strides[name] = _broadcast(name, form, (*batch, *sides.get(name, (m, n))))

    conjugated = signature.conjugates if ELEMENTS[forms["a"].element].part else ()
    merged, batch_strides = merge_axes(batch, strides)
    matrices = {
        "d" if name == "out" else name: Matrix(
            name,
            ELEMENTS[forms[name].element].storage,
            *stored_sides.get(name, (m, n)),
            row_stride=each[-2],
            column_stride=each[-1],
            batch_strides=batch_strides[name],
            misalignment=forms[name].misalignment,
            flipped=forms[name].conjugated != (name in conjugated),
            **_runs(name, forms[name]),
        )
        for name, each in strides.items()
    }
    return Problem(GemmCoord(m, n, stored_k), merged, matrices, n * (halves - 1))


def _runs(name: str, form: Form) -> dict[str, int]:
    if form.packing is None:
        return {}
    layout, per_byte = LAYOUTS[form.packing.layout], ELEMENTS[form.element].per_byte
    if per_byte > 1 and layout.along_rows != (name == "a"):
        message = f"{name} is packed as {layout.name}, but it must be packed along K."
        raise OperandError(Status.INVALID_LAYOUT, message)
    return {"column_run" if layout.along_rows else "row_run": max(1, layout.interleave // per_byte)}


def _broadcast(name: str, form: Form, shape: tuple[int, ...]) -> tuple[int, ...]:
    added = len(shape) - len(form.shape)
    own = zip(form.shape, shape[added:], strict=False)
    if added < 0 or any(extent not in (1, wanted) for extent, wanted in own):
        raise _invalid(f"{name} has shape {form.shape}, which does not broadcast to {shape}.")
    if form.packing and form.shape[-2:] != shape[-2:]:
        raise _invalid(f"{name} is packed, so its rows and columns do not broadcast to {shape}.")
    kept = (0 if n == 1 else stride for n, stride in zip(form.shape, form.strides, strict=True))
    return (*[0] * added, *kept)


def merge_axes(
    batch: list[int], strides: Mapping[str, tuple[int, ...]]
) -> tuple[tuple[int, ...], dict[str, tuple[int, ...]]]:
    """Joins neighbouring batch axes that every operand steps through as one."""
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


def _invalid(message: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, message)
