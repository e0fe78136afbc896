"""Draws the arrays of a call: values that fill each element's range, under any strides."""

import math

import numpy as np
from hypothesis import strategies as st

import gemmary
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

UNTOUCHED = 0xFF
"""The bytes round an array. They are NaN in every float, so that a stray read shows too."""


def rounded(values, element):
    """To the element, but in f64 or c128."""
    kind = ELEMENTS[element]
    if kind.part:
        return _joined(rounded(values.real, kind.part), rounded(values.imag, kind.part))
    return values.astype(kind.dtype).astype(np.float64) if kind.is_float else np.round(values)


def _joined(real, imag):
    joined = np.empty(np.shape(real), np.complex128)
    joined.real, joined.imag = real, imag
    return joined


def binades(element):
    """The exponents that its values can have. Integers always span their whole range."""
    kind = ELEMENTS[element]
    top = math.frexp(kind.highest)[1] - 1
    return (round(math.log2(kind.tiniest)) if kind.is_float else top), top


def scaled(generator, shape, element, exponents=0, headroom=1):
    """Random values in the binades given and below, or integers from the whole range."""
    kind = ELEMENTS[element]
    if kind.part:
        return _joined(*(scaled(generator, shape, kind.part, exponents, headroom) for _ in "ri"))
    if not kind.is_float:
        return np.float64(generator.integers(kind.lowest, kind.highest, shape, endpoint=True))
    exponents = np.minimum(exponents, binades(element)[1])
    values = generator.uniform(-2, 2, shape) * 2.0**exponents
    return rounded(np.clip(values, kind.lowest / headroom, kind.highest / headroom), element)


def wide_factors(draw, generator, kernel, a, b):
    """Where a column of A is large, that row of B is small, so that every term still counts."""
    (low_a, high_a), (low_b, high_b), k = binades(kernel.element), binades(kernel.element_b), a[-1]
    depth = max(1, k).bit_length()
    term = max(-depth // 2, low_a + low_b)
    spread = draw(st.sampled_from([0, 6, 2000]))
    low, high = max(low_a, term - high_b), min(high_a, term - low_b)
    middle = min(max(term // 2, low), high)
    of_a = generator.integers(max(low, middle - spread), min(high, middle + spread) + 1, k)

    # The sums range from underflow up to where they could overflow.
    rows = columns = 0
    if draw(st.booleans()) and ELEMENTS[kernel.accumulator].is_float:
        least, most = binades(kernel.accumulator)
        reach = (least - term) // 2, (most - term - depth - 6) // 2
        rows, columns = generator.integers(*reach, (a[-2], 1)), generator.integers(*reach, b[-1])
    # These two overflow on the largest operands, as the manual says.
    headroom = 2 if kernel.math in ("tf32", "3m") else 1
    factors = (
        scaled(generator, a, kernel.element, of_a + rows, headroom),
        scaled(generator, b, kernel.element_b, (term - of_a)[:, None] + columns, headroom),
    )
    for values, element in zip(factors, (kernel.element, kernel.element_b), strict=True):
        special = draw(st.sampled_from([None] * 10 + _specials(element, spread or np.any(rows))))
        if special and values.size:
            values.flat[generator.integers(values.size)] = special
    return factors


def _specials(element, has_tiny_values):
    kind = ELEMENTS[element]
    if kind.part or not kind.is_float:
        return [complex(np.nan, np.nan)] if kind.part else []
    # tf32 takes a tiny value for zero, and its product with an infinity for NaN.
    has_infinity = element != "e4m3" and not (element == "f32" and has_tiny_values)
    return [np.nan, np.inf, -np.inf] if has_infinity else [np.nan]


class Memory:
    """Puts values on the device under drawn strides, and reads them back."""

    def __init__(self, draw, device):
        self._draw, self._is_gpu, self._buffers = draw, device == "cuda", []

    def operand(self, values, element, layout="row", is_whole_matrix=True):
        draw, kind = self._draw, ELEMENTS[element]
        # NumPy has no c32, and only a matrix that needs no broadcasting can be packed.
        if kind.part and (
            draw(st.integers(0, 3)) == 3 or (element == "c32" and not is_whole_matrix)
        ):
            return tuple(
                self._array(part, kind.part, layout) for part in (values.real, values.imag)
            )
        if kind.per_byte == 1 and LAYOUTS[layout].interleave == 1 and element != "c32":
            return self._array(values, element, layout)
        held = np.complex64 if kind.part else np.int8 if kind.per_byte > 1 else kind.dtype
        packed = gemmary.pack(values.astype(held), element, layout)
        array = self._copy(packed.array)
        return gemmary.Packed(array, packed.shape, packed.element, packed.layout)

    def indices(self, values):
        return self._copy(values)

    def values(self, operand):
        if isinstance(operand, tuple):
            return _joined(*map(self.values, operand))
        operand = operand.dequantize() if isinstance(operand, gemmary.Quantized) else operand
        operand = operand.unpack() if isinstance(operand, gemmary.Packed) else operand
        if self._is_gpu:
            return (operand.cdouble() if operand.is_complex() else operand.double()).cpu().numpy()
        return operand.astype(np.complex128 if np.iscomplexobj(operand) else np.float64)

    def check_the_gaps(self):
        for buffer, is_gap in self._buffers:
            assert ((buffer.cpu().numpy() if self._is_gpu else buffer)[is_gap] == UNTOUCHED).all()

    def _array(self, values, element, layout):
        draw, dtype, shape = self._draw, ELEMENTS[element].dtype, values.shape
        axes = list(range(len(shape)))
        if len(shape) > 1 and LAYOUTS[layout].along_rows == (draw(st.integers(0, 4)) == 4):
            axes[-2:] = axes[:-3:-1]
        # Mostly aligned, since anything else is repacked and then looks the same to the kernel.
        start, pitch, step = draw(
            st.sampled_from([(0, 16, 1)] * 4 + [(0, 1, 1), (1, 1, 1), (2, 2, 1), (0, 1, 2)])
        )
        strides, size = [0] * len(shape), step
        for axis in reversed(axes):
            strides[axis], size = size, -(-size * max(1, shape[axis]) // pitch) * pitch
        # torch has no negative strides.
        if shape and draw(st.integers(0, 9)) == 9 and not self._is_gpu and values.size:
            axis = draw(st.sampled_from(axes))
            start, strides[axis] = start + strides[axis] * (shape[axis] - 1), -strides[axis]

        def view(buffer, dtype):
            in_bytes = [stride * dtype.itemsize for stride in strides]
            return np.ndarray(shape, dtype, buffer, start * dtype.itemsize, in_bytes)

        buffer = np.full((size + 32) * dtype.itemsize, UNTOUCHED, np.uint8)
        is_gap = np.ones(size + 32, bool)
        view(is_gap, is_gap.dtype)[...] = False
        view(buffer, dtype)[...] = values.astype(dtype)
        buffer = self._copy(buffer)
        self._buffers.append((buffer, is_gap.repeat(dtype.itemsize)))
        if self._is_gpu:
            return buffer.view(_torch_type(dtype)).as_strided(shape, strides, start)
        return view(buffer, dtype)

    def _copy(self, array):
        if not self._is_gpu:
            return array
        import torch

        as_integers = torch.from_numpy(array.view(f"i{array.itemsize}")).cuda()
        return as_integers.view(_torch_type(array.dtype))


def _torch_type(dtype):
    import torch

    return getattr(torch, dtype.name)
