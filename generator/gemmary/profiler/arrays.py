"""Operands where the device can read them: NumPy's on the emulator, and torch's on a GPU."""

from types import ModuleType
from typing import Any, Protocol

import numpy as np

from gemmary.errors import DeviceError
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler.factors import random_values


class Arrays(Protocol):
    """Makes and converts a device's arrays.

    Sub-byte elements are held as s8, and NumPy holds c32 as c64.
    """

    @property
    def module(self) -> ModuleType:
        """`numpy` or `torch`, for the functions that the two spell alike."""

    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        """Normal floats of that spread, or integers from all over an 8-bit range."""

    def from_numpy(self, values: Any, element: str) -> Any: ...

    def widened(self, array: Any) -> Any:
        """Converts a real array to f64, on the same device."""

    def to_numpy(self, array: Any) -> Any: ...


class HostArrays:
    module = np

    def __init__(self, seed: int = 0) -> None:
        self._generator = np.random.default_rng(seed)

    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        return self.from_numpy(random_values(self._generator, shape, element, scale), element)

    def from_numpy(self, values: Any, element: str) -> Any:
        return np.asarray(values).astype(ELEMENTS[_held_as(element, has_c32=False)].dtype)

    def widened(self, array: Any) -> Any:
        return array.astype(np.float64)

    def to_numpy(self, array: Any) -> Any:
        return array


class GpuArrays:
    def __init__(self, seed: int = 0) -> None:
        self.module = torch = import_torch()
        self._source = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(seed)}

    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        torch, kind, dtype = self.module, ELEMENTS[element], self._dtype(element)
        if kind.part:
            return torch.view_as_complex(self.random((*shape, 2), kind.part, scale))
        if kind.is_float:
            drawn_as = dtype if kind.bits == 64 else torch.float32
            return torch.randn(shape, dtype=drawn_as, **self._source).mul_(scale).to(dtype)
        low, high = int(max(kind.lowest, -128)), int(min(kind.highest, 255))
        return torch.randint(low, high + 1, shape, dtype=dtype, **self._source)

    def from_numpy(self, values: Any, element: str) -> Any:
        return self.module.from_numpy(np.asarray(values)).cuda().to(self._dtype(element))

    def widened(self, array: Any) -> Any:
        return array.double()

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy()

    def _dtype(self, element: str) -> Any:
        return getattr(self.module, ELEMENTS[_held_as(element, has_c32=True)].array_name)


def _held_as(element: str, has_c32: bool) -> str:
    if ELEMENTS[element].per_byte > 1:
        return "s8"
    return "c64" if element == "c32" and not has_c32 else element


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise DeviceError("Profiling reaches cuBLAS through torch. Install torch.") from None
    if not torch.cuda.is_available():
        raise DeviceError("This torch cannot use the GPU. Install a CUDA build of torch.")
    return torch
