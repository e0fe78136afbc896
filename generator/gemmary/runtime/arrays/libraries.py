"""The adapters of NumPy, CuPy and torch. Neither of the last two is imported until the user has."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy

from gemmary.errors import OperandError, Status, wrong_type
from gemmary.hardware.elements import ARRAY_ELEMENTS
from gemmary.package import check_package
from gemmary.runtime.arrays.adapter import Adapter, element_of, empty_by, strided_spec
from gemmary.runtime.arrays.foreign import CUDA_ARRAY_INTERFACE, DLPACK, Transposed
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.devices.device import HOST


class Watched(OperandError):
    """An operand that torch or JAX follows, so that it must record the call."""


class NumPy(Adapter):
    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        if hasattr(array, "mask"):
            message = f"{name} is a masked array, whose mask would be ignored"
            raise OperandError(Status.NOT_SUPPORTED, f"{message}. Pass {name}.filled().")
        address = array.ctypes.data
        facts = array.dtype, array.shape, array.strides, address & 15, HOST, array.flags.writeable
        return address, facts, array

    def spec(self, name: str, facts: Any) -> ArraySpec:
        return strided_spec(name, facts)

    def empty(self, spec: ArraySpec, ordinal: int, stream: int | None) -> Any:
        return empty_by(numpy.empty, spec)


class CuPy(Adapter):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        memory = array.data
        facts = array.dtype, array.shape, array.strides, memory.ptr & 15, memory.device_id, True
        return memory.ptr, facts, array

    def spec(self, name: str, facts: Any) -> ArraySpec:
        return strided_spec(name, facts)

    def address(self, array: Any) -> int:
        address: int = array.data.ptr
        return address

    def empty(self, spec: ArraySpec, ordinal: int, stream: int | None) -> Any:
        is_current = stream is None or stream == self.stream_of(None, ordinal)
        borrowed = nullcontext() if is_current else self._borrow(stream or 0)
        # Entering even the current device would leave the caller's context for the primary one.
        is_here = ordinal == self.current_ordinal()
        with nullcontext() if is_here else self._cupy.cuda.Device(ordinal), borrowed:
            return empty_by(self._cupy.empty, spec)

    def current_ordinal(self) -> int:
        return int(self._cupy.cuda.runtime.getDevice())

    def _borrow(self, stream: int) -> Any:
        cuda = self._cupy.cuda
        # CuPy 14 brought from_external, and warns of ExternalStream.
        if hasattr(cuda.Stream, "from_external"):
            return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
        return cuda.ExternalStream(stream)

    def stream_of(self, array: Any, ordinal: int) -> int:
        return int(self._cupy.cuda.get_current_stream(ordinal).ptr)

    def lends_scratch(self, ordinal: int) -> bool:
        # CuPy's pool would hand out memory that a captured graph still uses.
        return not self._cupy.cuda.get_current_stream(ordinal).is_capturing()


class Torch(Adapter):
    has_c32 = True

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._dtypes = {element: getattr(torch, name) for name, element in ARRAY_ELEMENTS.items()}
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]
        # What torch's own compiled code calls. The public forms each take longer than a launch.
        self._empty_on_gpu = torch._C._dynamo.guards._empty_strided_cuda
        self.current_ordinal = getattr(torch._C, "_cuda_getDevice", int)  # type: ignore[method-assign]
        self._current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        if array.requires_grad and self._torch.is_grad_enabled():
            remedy = "Call the operation itself, or detach it, or use torch.no_grad()"
            message = f"{name} requires grad, which a plan does not record. {remedy}."
            raise Watched(Status.NOT_SUPPORTED, message)
        try:
            address, shape, strides = array.data_ptr(), array.shape, array.stride()
        except RuntimeError:
            raise self._unreadable(name, array) from None
        if not address and array.numel():
            raise self._unreadable(name, array)
        dtype = array.dtype
        conjugated = dtype.is_complex and array.is_conj()
        facts = dtype, shape, strides, address & 15, array.device, conjugated, array.is_neg()
        return address, facts, array

    def _unreadable(self, name: str, array: Any) -> OperandError:
        _ordinal_of(name, array.device)
        is_wrapped = self._torch._C._functorch.is_functorch_wrapped_tensor(array)
        kind = Watched if is_wrapped else OperandError
        message = f"{name} has no strided memory. Pass an ordinary dense tensor."
        return kind(Status.NOT_SUPPORTED, message)

    def spec(self, name: str, facts: Any) -> ArraySpec:
        dtype, shape, strides, misalignment, device, conjugated, negated = facts
        ordinal, element = _ordinal_of(name, device), element_of(name, dtype)
        return ArraySpec(
            element, tuple(shape), strides, misalignment, ordinal, True, conjugated, negated
        )

    def empty(self, spec: ArraySpec, ordinal: int, stream: int | None) -> Any:
        torch, dtype = self._torch, self._dtypes[spec.element]
        if stream is not None and ordinal != HOST and stream != self._current_stream(ordinal):
            # The allocator reuses memory in the order of the stream that it was taken on.
            with torch.cuda.stream(torch.cuda.get_stream_from_external(stream, ordinal)):
                return self.empty(spec, ordinal, None)
        device = "cpu" if ordinal == HOST else ordinal
        return torch.empty_strided(spec.shape, spec.strides, dtype=dtype, device=device)

    def allocator(self, spec: ArraySpec, ordinal: int) -> Callable[[], Any]:
        return partial(self._empty_on_gpu, spec.shape, spec.strides, self._dtypes[spec.element])

    def stream_of(self, array: Any, ordinal: int) -> int:
        stream: int = 0 if ordinal == HOST else self._current_stream(ordinal)
        return stream

    def lends_scratch(self, ordinal: int) -> bool:
        return True

    def mark_written(self, array: Any) -> None:
        self._torch.autograd.graph.increment_version(array)

    def pin(self, array: Any) -> object:
        return array.untyped_storage()


@cache
def _ordinal_of(name: str, device: Any) -> int:
    if device.type not in ("cuda", "cpu"):
        message = f"{name} is on {device}. Move it to a CUDA device."
        raise OperandError(Status.NOT_SUPPORTED, message)
    return int(device.index) if device.type == "cuda" else HOST


_LIBRARIES = {
    ("torch", "Tensor"): cache(Torch),
    ("cupy", "ndarray"): cache(CuPy),
    ("numpy", "ndarray"): cache(NumPy),
}


KNOWN_ADAPTERS: dict[type, Adapter] = {}
"""The adapter for each of those libraries' types that has been seen."""


def adapter_of(name: str, array: object) -> Adapter:
    for (module, kind), adapter in _LIBRARIES.items():
        if isinstance(array, getattr(sys.modules.get(module), kind, ())):
            return KNOWN_ADAPTERS.setdefault(type(array), adapter())
    if is_jax_tracer(array):
        message = f"JAX is tracing {name}, so it has no memory. Call the operation itself."
        raise Watched(Status.NOT_SUPPORTED, message)
    if hasattr(array, "__dlpack__") or isinstance(array, Transposed):
        return DLPACK
    if hasattr(array, "__cuda_array_interface__"):
        return CUDA_ARRAY_INTERFACE
    check_package(name, array)
    remedy = "Pass an array of NumPy, or any with DLPack or __cuda_array_interface__"
    raise wrong_type(f"{name} is a {type(array).__name__}. {remedy}.")


def is_jax_tracer(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("jax.core"), "Tracer", ()))


def spec_of(name: str, array: object) -> ArraySpec:
    adapter = adapter_of(name, array)
    return adapter.spec(name, adapter.read(name, array)[1])


def new_like(array: object, shape: tuple[int, ...], element: str) -> Any:
    """A new row-major array of the same kind, on the same device."""
    ordinal = spec_of("The array", array).ordinal
    return adapter_of("The array", array).empty(dense_spec(element, shape), ordinal, None)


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
