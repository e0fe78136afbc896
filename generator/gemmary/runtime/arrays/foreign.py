"""Arrays of any other library, known only by DLPack or by `__cuda_array_interface__`."""

import math
import weakref
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays import dlpack
from gemmary.runtime.arrays.adapter import Adapter, empty_by, misaligned, strided_spec
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.devices.device import HOST


def _gpu(ordinal: int) -> Any:
    from gemmary.runtime.devices.cuda import open_gpu

    return open_gpu(ordinal)


class DeviceArray:
    """A result on a GPU, for an operand whose library gemmary cannot allocate from.

    Any library takes it over, with no copy, through DLPack or `__cuda_array_interface__`.
    It is ready on the default stream, since the one that wrote it may be gone by then.
    """

    def __init__(self, spec: ArraySpec, ordinal: int) -> None:
        self.shape = spec.shape
        self._spec, self._ordinal = spec, ordinal
        self._address = _gpu(ordinal).allocate(spec.size * ELEMENTS[spec.element].size)
        weakref.finalize(self, _gpu(ordinal).free, self._address).atexit = False

    @property
    def dtype(self) -> Any:
        return ELEMENTS[self._spec.element].dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._spec.interface(self._address, self.dtype.str), "stream": 1}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("A DeviceArray can only be shared where it is.")
        if stream != -1:
            _gpu(self._ordinal).order(0, stream or 0)
        # NumPy's capsule keeps its array's owner alive, and never looks at the memory.
        size = ELEMENTS[self._spec.element].size
        interface = self._spec.interface(self._address, "<c16" if size == 16 else f"<u{size}")
        proxy = numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=self))
        capsule = proxy.__dlpack__(max_version=max_version)
        return dlpack.relabel(capsule, self._spec.element, self._ordinal)


class _Exported(NamedTuple):
    """An array and its capsule, which may be all that keeps the exported memory alive."""

    array: Any
    capsule: Any


class Transposed:
    """An array of DLPack with its last two axes exchanged, for a library that has no views."""

    def __init__(self, array: Any) -> None:
        self.array = array


class _Foreign(Adapter):
    is_foreign = True

    def empty(self, spec: ArraySpec, ordinal: int, stream: int | None) -> Any:
        return empty_by(numpy.empty, spec) if ordinal == HOST else DeviceArray(spec, ordinal)


class _DLPack(_Foreign):
    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        if isinstance(array, Transposed):
            address, spec, exported = self.read(name, array.array)
            return address, spec.transposed(), exported
        address, spec, capsule = dlpack.read(name, array)
        if address % ELEMENTS[spec.element].size:
            raise misaligned(name)
        return address, spec, _Exported(array, capsule)

    def address(self, array: Any) -> int:
        return super().address(array.array if isinstance(array, _Exported) else array)

    def stream_of(self, array: Any, ordinal: int) -> None:
        return None

    def hand_over(self, array: _Exported, stream: int) -> None:
        # To DLPack, the default stream is 1.
        dlpack.export("An operand", array.array, stream or 1)


class _CudaArrayInterface(_Foreign):
    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        from gemmary.runtime.devices.cuda import ordinal_at

        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise OperandError(Status.NOT_SUPPORTED, f"{name} has a mask, which would be ignored.")
        (address, read_only), shape = interface["data"], tuple(interface["shape"])
        dtype = numpy.dtype(interface["typestr"])
        dense = [stride * dtype.itemsize for stride in dense_spec("u8", shape).strides]
        ordinal = ordinal_at(name, address if math.prod(shape) else 0)
        strides = interface.get("strides") or dense
        facts = dtype, shape, strides, address % 16, ordinal, not read_only
        return address, strided_spec(name, facts), array

    def stream_of(self, array: Any, ordinal: int) -> int | None:
        stream: int | None = array.__cuda_array_interface__.get("stream")
        return stream


DLPACK, CUDA_ARRAY_INTERFACE = _DLPack(), _CudaArrayInterface()
