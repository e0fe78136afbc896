"""The array libraries whose arrays can be operands. None is imported until the caller has."""

import sys
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cache
from typing import Any, cast

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS
from gemmary.runtime.framework import Framework, element_of, strided_view
from gemmary.runtime.views import HOST, Form, View, dense_form


class NumPy(Framework):
    def view(self, name: str, array: Any) -> View:
        if hasattr(array, "mask"):
            raise _unsupported(
                name, "is a masked array, whose mask would be ignored", f"Pass {name}.filled()"
            )
        return strided_view(name, array, array.ctypes.data, HOST, array.flags.writeable)

    def empty(self, form: Form, ordinal: int, stream: int | None) -> Any:
        return self.shaped(sys.modules["numpy"].empty, form)


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def view(self, name: str, array: Any) -> View:
        return strided_view(name, array, array.data.ptr, array.device.id, True)

    def address(self, array: Any) -> int:
        address: int = array.data.ptr
        return address

    def glance(self, array: Any) -> tuple[int, Hashable]:
        memory = array.data
        return memory.ptr, (
            array.shape,
            array.strides,
            array.dtype,
            memory.device_id,
            memory.ptr & 15,
        )

    def empty(self, form: Form, ordinal: int, stream: int | None) -> Any:
        cuda = self._cupy.cuda
        is_current = stream is None or stream == self.current_stream(ordinal)
        with cuda.Device(ordinal), nullcontext() if is_current else self._borrow(stream or 0):
            return self.shaped(self._cupy.empty, form)

    def _borrow(self, stream: int) -> Any:
        cuda = self._cupy.cuda
        # CuPy 14 brought from_external, and warns of ExternalStream.
        if hasattr(cuda.Stream, "from_external"):
            return cuda.Stream.from_external(_Stream(stream))
        return cuda.ExternalStream(stream)

    def current_stream(self, ordinal: int) -> int:
        return int(self._cupy.cuda.get_current_stream(ordinal).ptr)

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        # CuPy's pool would hand out memory that a captured graph still uses.
        current = self._cupy.cuda.get_current_stream(ordinal)
        return stream == current.ptr and not current.is_capturing()


class Torch(Framework):
    has_c32 = True

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._dtypes = {e: getattr(torch, name) for name, e in ARRAY_ELEMENTS.items()}

    def view(self, name: str, array: Any) -> View:
        if array.requires_grad and self._torch.is_grad_enabled():
            remedy = "Call the operation itself, or detach it, or use torch.no_grad()"
            raise _unsupported(name, "requires grad, which a plan does not record", remedy)
        if not (array.is_cuda or array.is_cpu):
            raise _unsupported(name, f"is on {array.device}", "Move it to a CUDA device")
        try:
            address, shape, strides = array.data_ptr(), tuple(array.shape), array.stride()
        except RuntimeError:
            address = None
        if address is None or (address == 0 and array.numel()):
            raise _unsupported(name, "has no strided memory", "Pass an ordinary dense tensor")
        element = element_of(name, array.dtype)
        form = Form(element, shape, strides, address % 16, None, array.is_conj(), array.is_neg())
        return View(address, form, array.get_device())

    def address(self, array: Any) -> int:
        address: int = array.data_ptr()
        return address

    def glance(self, array: Any) -> tuple[int, Hashable] | None:
        if array.requires_grad and self._torch.is_grad_enabled():
            return None
        try:
            address = array.data_ptr()
            shape, strides, lazy = array.shape, array.stride(), array.is_conj() + 2 * array.is_neg()
        except RuntimeError:
            return None
        # No address means no elements, or a tensor that only pretends to have them.
        facts = shape, strides, array.dtype, array.device, lazy, address & 15
        return (address, facts) if address else None

    def empty(self, form: Form, ordinal: int, stream: int | None) -> Any:
        torch = self._torch
        if stream is not None and ordinal != HOST and stream != self.current_stream(ordinal):
            # The allocator reuses memory in the order of the stream that it was taken on.
            with torch.cuda.stream(torch.cuda.get_stream_from_external(stream, ordinal)):
                return self.empty(form, ordinal, None)
        dtype = self._dtypes[form.element]
        if ordinal != HOST and ordinal == torch._C._cuda_getDevice():
            # What torch's own compiled code allocates with: it skips the dispatcher.
            return torch._C._dynamo.guards._empty_strided_cuda(form.shape, form.strides, dtype)
        device = "cpu" if ordinal == HOST else ordinal
        return torch.empty_strided(form.shape, form.strides, dtype=dtype, device=device)

    def current_stream(self, ordinal: int) -> int:
        # torch.cuda.current_stream alone takes longer than a launch.
        stream: int = 0 if ordinal == HOST else self._torch._C._cuda_getCurrentRawStream(ordinal)
        return stream

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        return ordinal != HOST and stream == self.current_stream(ordinal)


class _Stream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


_FRAMEWORKS: dict[tuple[str, str], Callable[[], Framework]] = {
    ("torch", "Tensor"): cache(Torch),
    ("cupy", "ndarray"): cache(CuPy),
    ("numpy", "ndarray"): cache(NumPy),
}


@cache
def known_framework(kind: type) -> Framework | None:
    for (module, name), framework in _FRAMEWORKS.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return framework()
    return None


def framework_of(array: object, name: str = "The array") -> Framework:
    if framework := known_framework(cast(Hashable, type(array))):
        return framework
    from gemmary.runtime.foreign import CudaArrayInterface, DLPack

    if hasattr(array, "__dlpack__"):
        return DLPack()
    if hasattr(array, "__cuda_array_interface__"):
        return CudaArrayInterface()
    remedy = "Pass an array of NumPy, or any with DLPack or __cuda_array_interface__"
    raise OperandError(Status.INVALID_DATA_TYPE, f"{name} is a {type(array).__name__}. {remedy}.")


def view_of(name: str, array: object) -> View:
    return framework_of(array, name).view(name, array)


def new_like(array: object, shape: tuple[int, ...], element: str) -> Any:
    """A new row-major array of the same kind, on the same device."""
    ordinal = view_of("the array", array).ordinal
    return framework_of(array).empty(dense_form(element, shape), ordinal, None)


def stream_handle(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    message = f"stream is a {type(stream).__name__}. Pass a CUDA stream, or its handle."
    raise OperandError(Status.INVALID_PROBLEM, message)


def _unsupported(name: str, cause: str, remedy: str) -> OperandError:
    return OperandError(Status.NOT_SUPPORTED, f"{name} {cause}. {remedy}.")
