"""One launch: its parameters packed by the contract, with holes for addresses and scalars."""

import ctypes
import struct
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from gemmary.bundle.contract import Field, Program
from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.device import Device, KernelSource, Launch, TensorLayout, Zero
from gemmary.runtime.matrix import WIDEST_ACCESS, Matrix
from gemmary.runtime.problem import Problem

_put_address, _put_map = struct.Struct("Q").pack_into, struct.Struct("128s").pack_into
_put_scalar = struct.Struct("16s").pack_into
_SCALAR_VALUE_OFFSET = 8


class Step:
    def __init__(
        self,
        program: Program,
        problem: Problem,
        tiling: bytes,
        blocks: int,
        cluster_blocks: int = 1,
        persistent: bool = False,
    ) -> None:
        """A persistent step gets no more blocks than the device holds at once."""
        self._persistent = persistent
        self.program, self.blocks, self.cluster_blocks = program, blocks, cluster_blocks
        self._function: Any = None
        self._template = bytearray(round_up(program.contract.parameter_bytes, 8) + 8)
        self._buffer_type = _buffer_type(len(self._template))
        self._encoders: list[tuple[int, str, int, Callable[[int], bytes]]] = []
        self._addresses: list[tuple[int, str, int]] = []
        self._tensor_maps: list[tuple[int, str, int, TensorLayout]] = []
        self._scalars: list[tuple[int, str]] = []
        for field in program.contract.fields:
            data = tiling if field.kind == "tiling" else self._fill(field, problem)
            self._template[field.offset : field.offset + len(data)] = data

    def _fill(self, field: Field, problem: Problem) -> bytes:
        if field.kind == "problem":
            return struct.pack("3i", *problem.size)
        if field.kind == "scalar":
            self._scalars.append((field.offset, field.operand))
        elif matrix := problem.matrices.get(field.operand):
            matrix = matrix.seen_by(field)
            if field.kind != "tensor_map":
                self._addresses.append((field.offset, matrix.buffer, matrix.offset))
            if field.kind == "matrix":
                strides = (matrix.row_stride, matrix.column_stride, *matrix.batch_strides)
                return struct.pack("8x4q2i", *strides, matrix.row_alignment, matrix.flipped)
            # Without these the kernel has nothing to load, or stores D by itself.
            sides = matrix.columns and matrix.rows and matrix.row_stride
            mappable = sides and matrix.row_alignment == WIDEST_ACCESS
            if field.kind == "tensor_map" and mappable:
                layout = _tensor_layout(matrix, problem.batch, field)
                self._tensor_maps.append((field.offset, matrix.buffer, matrix.offset, layout))
        return b""

    def __str__(self) -> str:
        return f"{self.program.name}: {self.blocks} blocks"

    def load(self, device: Device, source: KernelSource) -> None:
        if self._function is None:
            function = device.load(source, self.program)
            if self._persistent:
                self.blocks = min(
                    self.blocks, device.resident_blocks(function, self.cluster_blocks)
                )
            self._encoders = [
                (at, name, offset, device.map_encoder(layout))
                for at, name, offset, layout in self._tensor_maps
            ]
            self._function = function

    def bind(self, addresses: Mapping[str, int], scalars: Mapping[str, bytes]) -> Launch:
        parameters = self._buffer_type.from_buffer_copy(self._template)
        for at, buffer, offset in self._addresses:
            _put_address(parameters, at, addresses[buffer] + offset)
        for at, buffer, offset, encode in self._encoders:
            _put_map(parameters, at, encode(addresses[buffer] + offset))
        for at, name in self._scalars:
            if name in scalars:
                _put_scalar(parameters, at + _SCALAR_VALUE_OFFSET, scalars[name])
            else:
                _put_address(parameters, at, addresses[name])
        # The last word of the buffer holds its address.
        start, last = ctypes.addressof(parameters), len(self._template) - 8
        _put_address(parameters, last, start)
        return Launch(self._function, self.blocks, self.cluster_blocks, parameters, start + last)


@cache
def _buffer_type(size: int) -> Any:
    return ctypes.c_char * size


class Clearing(NamedTuple):
    """Zeroes part of the workspace."""

    offset: int
    size: int

    def load(self, device: Device, source: KernelSource) -> None:
        pass

    def bind(self, addresses: Mapping[str, int], scalars: Mapping[str, bytes]) -> Zero:
        return Zero(addresses["workspace"] + self.offset, self.size)

    def __str__(self) -> str:
        return f"zero {self.size} bytes of counters"


def _tensor_layout(matrix: Matrix, batch: tuple[int, ...], field: Field) -> TensorLayout:
    rows, columns = field.box
    box = (columns, min(rows, matrix.rows) if field.clips_box else rows, 1, 1)
    extents, strides = [matrix.columns, matrix.rows], [matrix.row_stride * matrix.element_size]
    for extent, stride in zip(batch[::-1], matrix.batch_strides[::-1], strict=True):
        extents.append(extent if stride else 1)
        strides.append(stride * matrix.element_size or WIDEST_ACCESS)
    return TensorLayout(
        matrix.element_size, tuple(extents), tuple(strides), box, field.rounds_to_tf32
    )


def pack_scalar(name: str, value: complex, element: str) -> bytes:
    kind = ELEMENTS[element]
    if kind.part:
        return pack_scalar(name, value.real, kind.part) + pack_scalar(name, value.imag, kind.part)
    real = value.real
    if kind.is_float:
        fits = not kind.highest < abs(real) < float("inf")
    else:
        fits = kind.lowest <= real <= kind.highest and real % 1 == 0
    if value.imag or not fits:
        message = f"{name} is {value}, but it is passed as {element}, which cannot hold that."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if element == "f32":
        return struct.pack("f", real)
    return bytes(kind.dtype.type(real).tobytes())
