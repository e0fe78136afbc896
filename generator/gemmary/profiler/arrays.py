"""Random operands, made where the device can read them."""

from typing import Any, Protocol

import numpy as np

from gemmary.errors import DeviceError
from gemmary.hardware.elements import ELEMENTS


class Arrays(Protocol):
    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        """Normal floats of that spread, or integers from all over an 8-bit range.

        NumPy holds c32 values as c64.
        """

    def to_numpy(self, array: Any) -> Any:
        """As f64 or c128."""


def _integer_range(element: str) -> tuple[int, int]:
    kind = ELEMENTS[element]
    return int(max(kind.lowest, -128)), int(min(kind.highest, 255)) + 1


class HostArrays:
    def __init__(self, seed: int = 0) -> None:
        self._generator = np.random.default_rng(seed)

    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        kind = ELEMENTS[element]
        if kind.part:
            real, imag = (self.random(shape, kind.part, scale) for _ in range(2))
            return np.asarray(real + np.complex64(1j) * imag)
        if kind.is_float:
            return self._generator.normal(0, scale, shape).astype(kind.dtype)
        values = self._generator.integers(*_integer_range(element), shape)
        return values.astype(kind.dtype if kind.per_byte == 1 else np.int8)

    def to_numpy(self, array: Any) -> Any:
        return array.astype(np.complex128 if np.iscomplexobj(array) else np.float64)


class GpuArrays:
    def __init__(self, seed: int = 0) -> None:
        self._torch = import_torch()
        self._source = {
            "device": "cuda",
            "generator": self._torch.Generator("cuda").manual_seed(seed),
        }

    def random(self, shape: tuple[int, ...], element: str, scale: float = 1.0) -> Any:
        torch, kind = self._torch, ELEMENTS[element]
        dtype = getattr(torch, kind.array_name if kind.per_byte == 1 else "int8")
        if kind.part:
            return torch.view_as_complex(self.random((*shape, 2), kind.part, scale))
        if kind.is_float:
            drawn_as = dtype if kind.bits == 64 else torch.float32
            return torch.randn(shape, dtype=drawn_as, **self._source).mul_(scale).to(dtype)
        return torch.randint(*_integer_range(element), shape, dtype=dtype, **self._source)

    def to_numpy(self, array: Any) -> Any:
        wide = self._torch.complex128 if array.is_complex() else self._torch.float64
        return array.to(wide).cpu().numpy()


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise DeviceError("Profiling reaches cuBLAS through torch. Install torch.") from None
    if not torch.cuda.is_available():
        raise DeviceError("This torch cannot use the GPU. Install a CUDA build of torch.")
    return torch
