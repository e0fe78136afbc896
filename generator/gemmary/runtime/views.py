"""Where an array's elements are, whoever owns them."""

import math
from types import SimpleNamespace
from typing import NamedTuple

from gemmary.hardware.coords import ceil_div
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

HOST = -1
REAL, IMAG = ".real", ".imag"
"""Suffixes of an operand's name, for its planes."""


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


class Form(NamedTuple):
    """All about an array that can affect how a product is computed."""

    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    misalignment: int = 0
    """Its address modulo 16."""
    packing: Packing | None = None
    conjugated: bool = False
    negated: bool = False
    """torch's lazy views mean the conjugate, or the negative, of what is stored."""

    def logical(self) -> "Form":
        """With the element and shape that the user means. A stride may then be between runs."""
        if self.packing is None:
            return self
        strides, layout = self.strides, LAYOUTS[self.packing.layout]
        if layout.interleave > 1:
            *batch, run, line, _ = strides
            strides = (*batch, line, run) if layout.along_rows else (*batch, run, line)
        elif self.packing.element == "c32":
            packed_axis = len(strides) - (1 if layout.along_rows else 2)
            strides = tuple(1 if i == packed_axis else s // 2 for i, s in enumerate(strides))
        return self._replace(
            element=self.packing.element, shape=self.packing.shape, strides=strides
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_column_major(self) -> bool:
        return len(self.shape) > 1 and abs(self.strides[-2]) < abs(self.strides[-1])

    def overlaps_itself(self) -> bool:
        axes = sorted((abs(s), n) for s, n in zip(self.strides, self.shape, strict=True) if n > 1)
        reach = 0
        for stride, extent in axes:
            if stride <= reach:
                return self.size > 0
            reach += stride * (extent - 1)
        return False


class View(NamedTuple):
    address: int
    form: Form
    ordinal: int = HOST
    writable: bool = True

    def bounds(self) -> tuple[int, int]:
        """Its first byte, and the one after its last."""
        element, shape, strides = self.form[:3]
        size = ELEMENTS[element].size
        low, high = self.address, self.address + size
        for extent, stride in zip(shape, strides, strict=True):
            if extent == 0:
                return self.address, self.address
            if stride < 0:
                low += stride * (extent - 1) * size
            else:
                high += stride * (extent - 1) * size
        return low, high

    def overlaps(self, other: "View") -> bool:
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        if max(low, other_low) >= min(high, other_high):
            return False
        import numpy

        # Two halves of one array interleave without touching. NumPy solves that exactly, from
        # the addresses alone.
        try:
            arrays = numpy.asarray(self._interface()), numpy.asarray(other._interface())
            return bool(numpy.shares_memory(*arrays, max_work=100_000))  # type: ignore[arg-type]
        except numpy.exceptions.TooHardError:
            return True

    def _interface(self) -> object:
        size = ELEMENTS[self.form.element].size
        interface = {
            "version": 3,
            "typestr": f"|V{size}",
            "data": (self.address, True),
            "shape": self.form.shape,
            "strides": tuple(stride * size for stride in self.form.strides),
        }
        return SimpleNamespace(__array_interface__=interface)


def dense_form(element: str, shape: tuple[int, ...], column_major: bool = False) -> Form:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if column_major:
        strides[-2:] = 1, shape[-2]
    return Form(element, shape, tuple(strides))


def result_form(element: str, shape: tuple[int, ...], layout: str) -> Form:
    if LAYOUTS[layout].interleave == 1:
        return dense_form(element, shape, column_major=not LAYOUTS[layout].along_rows)
    packing = Packing(element, layout, shape)
    return dense_form(element, packing.storage_shape)._replace(packing=packing)


def byte_view(address: int, size: int) -> View:
    return View(address, Form("u8", (size,), (1,)))
