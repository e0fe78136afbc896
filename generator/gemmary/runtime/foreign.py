"""Arrays of any other library, known only by DLPack or by `__cuda_array_interface__`."""

import math
import weakref
from types import SimpleNamespace
from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime import dlpack
from gemmary.runtime.framework import Framework, strided_view
from gemmary.runtime.views import HOST, Form, View, dense_form


def _gpu(ordinal: int) -> Any:
    from gemmary.runtime.cuda import open_gpu

    return open_gpu(ordinal)


class DeviceArray:
    """A result on a GPU, for an operand whose library gemmary cannot allocate from.

    Any library takes it over, with no copy, through DLPack or `__cuda_array_interface__`.
    It is ready on the default stream, since the one that wrote it may be gone by then.
    """

    def __init__(self, form: Form, ordinal: int) -> None:
        self.shape = form.shape
        self._form, self._ordinal = form, ordinal
        self._address = _gpu(ordinal).allocate(form.size * ELEMENTS[form.element].size)
        weakref.finalize(self, _gpu(ordinal).free, self._address).atexit = False

    @property
    def dtype(self) -> Any:
        return ELEMENTS[self._form.element].dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._interface(self.dtype.str), "stream": 1}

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
        import numpy

        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("A DeviceArray can only be shared where it is.")
        if stream != -1:
            _gpu(self._ordinal).order(0, stream or 0)
        # NumPy's capsule keeps its array's owner alive, and never looks at the memory.
        size = ELEMENTS[self._form.element].size
        interface = self._interface("<c16" if size == 16 else f"<u{size}")
        proxy = numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=self))
        capsule = proxy.__dlpack__(max_version=max_version)
        return dlpack.relabel(capsule, self._form.element, self._ordinal)

    def _interface(self, typestr: str) -> dict[str, Any]:
        size = ELEMENTS[self._form.element].size
        strides = tuple(stride * size for stride in self._form.strides)
        layout = {"shape": self.shape, "strides": strides, "typestr": typestr}
        return {"version": 3, "data": (self._address, False), **layout}


class _Foreign(Framework):
    is_foreign = True

    def empty(self, form: Form, ordinal: int, stream: int | None) -> Any:
        if ordinal != HOST:
            return DeviceArray(form, ordinal)
        import numpy

        return self.shaped(numpy.empty, form)


class DLPack(_Foreign):
    def view(self, name: str, array: Any) -> View:
        view = dlpack.read_view(name, array)
        if view.address % ELEMENTS[view.form.element].size:
            message = f"{name}'s elements are not aligned to their own size. Pass a copy."
            raise OperandError(Status.MISALIGNED_OPERAND, message)
        return view

    def stream_of(self, array: Any, ordinal: int) -> None:
        return None

    def hand_over(self, array: Any, stream: int) -> None:
        # To DLPack, the default stream is 1.
        dlpack.export("An operand", array, stream or 1)


class CudaArrayInterface(_Foreign):
    def view(self, name: str, array: Any) -> View:
        import numpy

        from gemmary.runtime.cuda import ordinal_at

        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise OperandError(Status.NOT_SUPPORTED, f"{name} has a mask, which would be ignored.")
        (address, read_only), shape = interface["data"], tuple(interface["shape"])
        dtype = numpy.dtype(interface["typestr"])
        dense = [stride * dtype.itemsize for stride in dense_form("u8", shape).strides]
        layout = SimpleNamespace(
            dtype=dtype, shape=shape, strides=interface.get("strides") or dense
        )
        ordinal = ordinal_at(name, address if math.prod(shape) else 0)
        return strided_view(name, layout, address, ordinal, not read_only)

    def stream_of(self, array: Any, ordinal: int) -> int | None:
        stream: int | None = array.__cuda_array_interface__.get("stream")
        return stream
