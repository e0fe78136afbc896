"""Declare matrix products in YAML; get CUDA kernels, a Python library and a reference site."""

from gemmary.api import load, matmul
from gemmary.errors import (
    BuildError,
    BundleError,
    DeviceError,
    GemmaryError,
    ManifestError,
    OperandError,
    Status,
)
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.runtime.library import Library
from gemmary.runtime.operation import Operation
from gemmary.runtime.packed import Packed, pack
from gemmary.runtime.plan import Plan

__all__ = [
    "BuildError",
    "BundleError",
    "DeviceError",
    "GemmCoord",
    "GemmaryError",
    "Library",
    "ManifestError",
    "MatrixCoord",
    "OperandError",
    "Operation",
    "Packed",
    "Plan",
    "Status",
    "load",
    "matmul",
    "pack",
]
