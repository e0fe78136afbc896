"""DLPack's structures, read from other libraries' capsules and written into our own.

cuda.core's StridedMemoryView cannot take their place: it refuses fp8 and c32.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.devices.device import HOST

CPU, CUDA = 1, 2
_HOST_DEVICES, _CUDA_DEVICES = (CPU, 3), (CUDA, 13)  # with pinned, and with managed, memory
_TYPE_CODES = {
    **{"s8": 0, "s32": 0, "s64": 0, "u8": 1, "f16": 2, "f32": 2, "f64": 2, "bf16": 4},
    **{"c32": 5, "c64": 5, "c128": 5, "e4m3": 10, "e5m2": 12},
}
_ELEMENTS = {(code, ELEMENTS[name].bits, 1): name for name, code in _TYPE_CODES.items()}
_READ_ONLY, _COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any, *more: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *more)((name, ctypes.pythonapi))


_name_of = _capsule_function("PyCapsule_GetName", ctypes.c_char_p)
_pointer_in = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)


def _contents(capsule: Any) -> tuple[_Tensor, int]:
    """Its tensor and flags. The capsule is only borrowed, so it calls its own deleter."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, name)), 0
    versioned = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"it speaks DLPack {versioned.major}")
    return versioned.tensor, versioned.flags


def ordinal_of(name: str, array: Any) -> int:
    kind, ordinal = array.__dlpack_device__()
    if kind not in _HOST_DEVICES + _CUDA_DEVICES:
        message = f"{name} is on a device of DLPack type {int(kind)}. Move it to a CUDA device."
        raise OperandError(Status.NOT_SUPPORTED, message)
    return HOST if kind in _HOST_DEVICES else int(ordinal)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (BufferError, RuntimeError, ValueError) as error:
        message = f"{name} cannot be shared through DLPack: {error}"
        raise OperandError(Status.NOT_SUPPORTED, message) from None


def export(name: str, array: Any, stream: int | None) -> Any:
    """Its producer makes `stream` wait for it. -1 asks for no waiting."""
    with _refusing(name):
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:
            return array.__dlpack__(stream=stream)


def read(name: str, array: Any) -> tuple[int, ArraySpec, Any]:
    """An array's address and spec, and the capsule that they came from."""
    ordinal = ordinal_of(name, array)
    # JAX takes -1 for a stream's handle, and its capsules do not say that they are read-only.
    is_jax = hasattr(array, "aval")
    capsule = export(name, array, None if ordinal == HOST or is_jax else -1)
    with _refusing(name):
        tensor, flags = _contents(capsule)
        if flags & _COPIED:
            raise BufferError("it gave a copy")
    if (element := _ELEMENTS.get((tensor.code, tensor.bits, tensor.lanes))) is None:
        message = f"{name} holds DLPack type {tensor.code}, of {tensor.bits} bits"
        raise OperandError(
            Status.INVALID_DATA_TYPE, f"{message}. Use one of {', '.join(_TYPE_CODES)}."
        )
    address, shape = tensor.data + tensor.byte_offset, tuple(tensor.shape[: tensor.ndim])
    strides = (
        tensor.strides[: tensor.ndim] if tensor.strides else dense_spec(element, shape).strides
    )
    # CuPy exports a negative stride as a huge one, which wraps round when it is counted in bytes.
    size = ELEMENTS[element].size
    strides = tuple(ctypes.c_int64(stride * size).value // size for stride in strides)
    writable = not (flags & _READ_ONLY or is_jax)
    return address, ArraySpec(element, shape, strides, address % 16, ordinal, writable), capsule


def relabel(capsule: Any, element: str, ordinal: int) -> Any:
    """Makes a capsule of NumPy's stand for memory on a GPU."""
    tensor, _ = _contents(capsule)
    tensor.device_type, tensor.device_id, tensor.code = CUDA, ordinal, _TYPE_CODES[element]
    return capsule
