"""Array specs: everything about an array but its address and its values."""

import math
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy

from gemmary.hardware.coords import ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.devices.device import HOST


class Packing(NamedTuple):
    """What a `Packed` operand says about its array."""

    element: str
    layout: str
    shape: tuple[int, ...]

    @property
    def storage(self) -> str:
        return "f16" if self.element == "c32" else ELEMENTS[self.element].storage

    @property
    def storage_shape(self) -> tuple[int, ...]:
        layout, per_byte = LAYOUTS[self.layout], ELEMENTS[self.element].per_byte
        *batch, lines, length = self.shape
        if not layout.along_rows:
            lines, length = length, lines
        if (run := layout.interleave) > 1:
            return (*batch, ceil_div(length, run), lines, run // per_byte)
        sides = (lines, 2 * length if self.element == "c32" else ceil_div(length, per_byte))
        return (*batch, *(sides if layout.along_rows else sides[::-1]))


class ArraySpec(NamedTuple):
    """All about an array that can affect whether, and how, a product is computed."""

    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    misalignment: int = 0
    """Its address modulo 16."""
    ordinal: int = HOST
    writable: bool = True
    conjugated: bool = False
    negated: bool = False
    """torch's lazy views mean the conjugate, or the negative, of what is stored."""
    packing: Packing | Blocking | None = None

    def logical(self) -> "ArraySpec":
        """With the element and shape that the user means. A stride may then be between runs."""
        if self.packing is None:
            return self
        if isinstance(self.packing, Blocking):
            shape, strides = self.packing.view(self.strides)
            element = self.packing.element if self.packing.array == CODES else self.element
            return self._replace(element=element, shape=shape, strides=strides)
        strides, layout = self.strides, LAYOUTS[self.packing.layout]
        if layout.interleave > 1:
            *batch, run, line, _ = strides
            strides = (*batch, line, run) if layout.along_rows else (*batch, run, line)
        elif self.packing.element == "c32":
            packed_axis = len(strides) - (1 if layout.along_rows else 2)
            strides = tuple(1 if i == packed_axis else s // 2 for i, s in enumerate(strides))
        element, _, shape = self.packing
        return self._replace(element=element, shape=shape, strides=strides)

    def transposed(self) -> "ArraySpec":
        """With its last two axes exchanged."""
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_column_major(self) -> bool:
        return len(self.shape) > 1 and abs(self.strides[-2]) < abs(self.strides[-1])

    def bounds(self) -> tuple[int, int]:
        """Its first byte, and the one after its last, counted from its address."""
        size = ELEMENTS[self.element].size
        reaches = [s * (n - 1) * size for n, s in zip(self.shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        return (low, sum(reaches) - low + size) if self.size else (0, 0)

    def overlaps_itself(self) -> bool:
        axes = sorted((abs(s), n) for s, n in zip(self.strides, self.shape, strict=True) if n > 1)
        reach = 0
        for stride, extent in axes:
            if stride <= reach:
                return self.size > 0
            reach += stride * (extent - 1)
        return False

    def interface(self, address: int, typestr: str = "") -> dict[str, object]:
        """The array interface, NumPy's or CUDA's, of such an array at that address."""
        size = ELEMENTS[self.element].size
        strides = tuple(stride * size for stride in self.strides)
        layout = {"shape": self.shape, "strides": strides, "typestr": typestr or f"|V{size}"}
        return {"version": 3, "data": (address, False), **layout}


@lru_cache(256)
def overlap(first: ArraySpec, second: ArraySpec, distance: int) -> bool:
    """Whether two arrays share a byte, when the first starts that far after the second."""
    # Two halves of one array interleave without touching. NumPy solves that exactly, and never
    # looks at the memory.
    anywhere = 2**60
    interfaces = first.interface(anywhere + distance), second.interface(anywhere)
    one, other = (numpy.asarray(SimpleNamespace(__array_interface__=i)) for i in interfaces)
    try:
        return bool(numpy.shares_memory(one, other, max_work=100_000))  # type: ignore[arg-type]
    except numpy.exceptions.TooHardError:
        return True


def dense_spec(element: str, shape: tuple[int, ...], column_major: bool = False) -> ArraySpec:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    if column_major:
        strides[-2:] = 1, shape[-2]
    return ArraySpec(element, shape, tuple(strides))


def packed_spec(packing: Packing, column_major: bool = False) -> ArraySpec:
    """Of a dense array that stores such matrices."""
    spec = dense_spec(packing.storage, packing.storage_shape, column_major)
    return spec._replace(packing=packing)


def blocked_spec(blocking: Blocking, element: str) -> ArraySpec:
    """Of one of a `Quantized`'s arrays. Codes of any element are stored as bytes."""
    stored = "u8" if blocking.array == CODES else element
    return dense_spec(stored, blocking.storage_shape)._replace(packing=blocking)
