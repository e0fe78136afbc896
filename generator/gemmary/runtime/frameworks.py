"""The array libraries whose arrays can be operands. None is imported until the caller has."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cache
from typing import Any, cast

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.runtime.views import HOST, Form, View


class Framework(ABC):
    has_c32 = False

    @abstractmethod
    def view(self, name: str, array: Any) -> View: ...

    @abstractmethod
    def empty(self, shape: tuple[int, ...], element: str, ordinal: int, stream: int) -> Any:
        """A new row-major array, for work on `stream`."""

    def current_stream(self, ordinal: int) -> int:
        return 0

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        """Whether a new array stays out of other hands until the work now queued on it is done."""
        return False


class NumPy(Framework):
    def view(self, name: str, array: Any) -> View:
        if not array.dtype.isnative:
            message = f"{name} is in the other byte order. Convert it with astype."
            raise OperandError(Status.INVALID_DATA_TYPE, message)
        if hasattr(array, "mask"):
            message = (
                f"{name} is a masked array, whose mask would be ignored. Pass {name}.filled()."
            )
            raise OperandError(Status.NOT_SUPPORTED, message)
        return _strided_view(name, array, array.ctypes.data, HOST, array.flags.writeable)

    def empty(self, shape: tuple[int, ...], element: str, ordinal: int, stream: int) -> Any:
        return sys.modules["numpy"].empty(shape, ELEMENTS[element].dtype)


class CuPy(Framework):
    def view(self, name: str, array: Any) -> View:
        return _strided_view(name, array, array.data.ptr, array.device.id, True)

    def empty(self, shape: tuple[int, ...], element: str, ordinal: int, stream: int) -> Any:
        cupy = sys.modules["cupy"]
        is_current = stream == self.current_stream(ordinal)
        with (
            cupy.cuda.Device(ordinal),
            nullcontext() if is_current else cupy.cuda.Stream.from_external(_Stream(stream)),
        ):
            return cupy.empty(shape, ELEMENTS[element].dtype)

    def current_stream(self, ordinal: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        # CuPy's pool would hand out memory that a captured graph still uses.
        current = sys.modules["cupy"].cuda.get_current_stream(ordinal)
        return stream == current.ptr and not current.is_capturing()


class Torch(Framework):
    has_c32 = True

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def view(self, name: str, array: Any) -> View:
        if array.requires_grad and self._torch.is_grad_enabled():
            raise _unsupported(name, "requires grad", "Detach it, or call under torch.no_grad()")
        if not (array.is_cuda or array.is_cpu):
            raise _unsupported(name, f"is on {array.device}", "Move it to a CUDA device")
        try:
            address, shape, strides = array.data_ptr(), tuple(array.shape), array.stride()
        except RuntimeError:
            address = None
        if address is None or (address == 0 and array.numel()):
            raise _unsupported(name, "has no strided memory", "Pass an ordinary dense tensor")
        element = _element(name, array.dtype)
        form = Form(element, shape, strides, address % 16, None, array.is_conj(), array.is_neg())
        return View(address, form, array.get_device())

    def empty(self, shape: tuple[int, ...], element: str, ordinal: int, stream: int) -> Any:
        torch = self._torch
        dtype = getattr(torch, ELEMENTS[element].array_name)
        if ordinal == HOST:
            return torch.empty(shape, dtype=dtype, device="cpu")
        if stream == self.current_stream(ordinal):
            return torch.empty(shape, dtype=dtype, device=ordinal)
        # The allocator reuses memory in the order of the stream that it was taken on.
        with torch.cuda.stream(torch.cuda.get_stream_from_external(stream, ordinal)):
            return torch.empty(shape, dtype=dtype, device=ordinal)

    def current_stream(self, ordinal: int) -> int:
        # torch.cuda.current_stream alone takes longer than a launch.
        return 0 if ordinal == HOST else int(self._torch._C._cuda_getCurrentRawStream(ordinal))

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        return ordinal != HOST and stream == self.current_stream(ordinal)


class _Stream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


_FRAMEWORKS: dict[tuple[str, str], Callable[[], Framework]] = {
    ("torch", "Tensor"): Torch,
    ("cupy", "ndarray"): CuPy,
    ("numpy", "ndarray"): NumPy,
}


def framework_of(array: object) -> Framework | None:
    return _framework_for(cast(Hashable, type(array)))


@cache
def _framework_for(kind: type) -> Framework | None:
    for (module, name), framework in _FRAMEWORKS.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return framework()
    return None


def view_of(name: str, array: object) -> View:
    framework = framework_of(array)
    if framework is None:
        message = f"{name} is a {type(array).__name__}. Pass a torch, CuPy or NumPy array."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return framework.view(name, array)


def new_like(array: object, shape: tuple[int, ...], element: str) -> Any:
    """A new row-major array of the same kind, on the same device."""
    ordinal, framework = view_of("the array", array).ordinal, cast(Framework, framework_of(array))
    return framework.empty(shape, element, ordinal, framework.current_stream(ordinal))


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


def _strided_view(name: str, array: Any, address: int, ordinal: int, writable: bool) -> View:
    element, size = _element(name, array.dtype), array.itemsize
    if address % size or any(stride % size for stride in array.strides):
        message = f"{name}'s elements are not aligned to their own size. Pass a copy."
        raise OperandError(Status.MISALIGNED_OPERAND, message)
    strides = tuple(stride // size for stride in array.strides)
    return View(address, Form(element, array.shape, strides, address % 16), ordinal, writable)


@cache
def _element(name: str, dtype: object) -> str:
    spelling = str(dtype).removeprefix("torch.")
    if spelling not in ARRAY_ELEMENTS:
        message = f"{name} holds {spelling}. Use one of {', '.join(ARRAY_ELEMENTS)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return ARRAY_ELEMENTS[spelling]


def _unsupported(name: str, cause: str, remedy: str) -> OperandError:
    return OperandError(Status.NOT_SUPPORTED, f"{name} {cause}. {remedy}.")
