"""The few operations on arrays that NumPy, CuPy, torch and JAX do not spell alike."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS

# The attribute that marks a library's arrays, traced ones too.
_MARKS = {"requires_grad": "torch", "aval": "jax.numpy", "ctypes": "numpy"}


def library_of(array: Any, name: str = "The array") -> str:
    for mark, library in _MARKS.items():
        if hasattr(array, mark):
            return library
    if type(array).__module__.startswith("cupy"):
        return "cupy"
    message = f"{name} is a {type(array).__name__}. Pass an array of NumPy, torch, CuPy or JAX."
    raise OperandError(Status.INVALID_DATA_TYPE, message)


def place_of(array: Any, name: str) -> str:
    """Its library and its device, in words."""
    return f"{library_of(array, name)} on {getattr(array, 'device', '')}"


def module_of(array: Any) -> Any:
    """Its library's module of NumPy's functions."""
    return sys.modules[library_of(array)]


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def is_torch(array: Any) -> bool:
    return hasattr(array, "requires_grad")


def _dtype(like: Any, element: str) -> Any:
    kind = ELEMENTS[element]
    return getattr(module_of(like), kind.array_name) if is_torch(like) else kind.dtype


def cast(array: Any, element: str) -> Any:
    dtype = _dtype(array, element)
    return array.to(dtype) if is_torch(array) else array.astype(dtype, copy=False)


def reinterpret(array: Any, element: str) -> Any:
    """The same bits as another element."""
    return array.view(_dtype(array, element))


def constant(like: Any, values: Any, element: str) -> Any:
    """An array of those numbers, beside another."""
    place = {"device": like.device} if is_torch(like) else {}
    return module_of(like).asarray(values, dtype=_dtype(like, element), **place)


def zeros(like: Any, shape: tuple[int, ...]) -> Any:
    """With another's element."""
    return like.new_zeros(shape) if is_torch(like) else module_of(like).zeros(shape, like.dtype)


def strides_of(array: Any) -> tuple[int, ...]:
    """In elements. JAX shows none, and holds an array row-major."""
    if is_torch(array):
        return tuple(array.stride())
    if hasattr(array, "strides"):
        return tuple(each // array.itemsize for each in array.strides)
    return tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))


def permuted(array: Any, axes: Sequence[int]) -> Any:
    return array.permute(axes) if is_torch(array) else array.transpose(axes)


def dense(array: Any) -> Any:
    """Row-major, and in no graph of gradients."""
    if is_torch(array):
        return array.detach().contiguous()
    return getattr(module_of(array), "ascontiguousarray", module_of(array).asarray)(array)


def padded(array: Any, length: int) -> Any:
    """With zeros up to that length along its last axis."""
    if (missing := length - array.shape[-1]) == 0:
        return array
    return module_of(array).concatenate([array, zeros(array, (*array.shape[:-1], missing))], -1)
