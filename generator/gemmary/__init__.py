"""Declare matrix products in YAML; get CUDA kernels, a Python library and a reference site."""

import importlib
from typing import TYPE_CHECKING, Any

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
from gemmary.library import Library, Operation
from gemmary.runtime.packed import Packed, pack
from gemmary.runtime.plan import Plan

if TYPE_CHECKING:
    from gemmary.manifest.models import (
        EpilogueDeclaration,
        InputDeclaration,
        KernelEntry,
        Manifest,
        OperationEntry,
        OutputDeclaration,
    )

__all__ = [
    "BuildError",
    "BundleError",
    "DeviceError",
    "EpilogueDeclaration",
    "GemmCoord",
    "GemmaryError",
    "InputDeclaration",
    "KernelEntry",
    "Library",
    "Manifest",
    "ManifestError",
    "MatrixCoord",
    "OperandError",
    "Operation",
    "OperationEntry",
    "OutputDeclaration",
    "Packed",
    "Plan",
    "Status",
    "load",
    "matmul",
    "pack",
]


def __getattr__(name: str) -> Any:
    """pydantic and torch are slow to import, so they wait until they are wanted."""
    if name == "torch":
        return importlib.import_module("gemmary.torch")
    if name in __all__:
        return getattr(importlib.import_module("gemmary.manifest.models"), name)
    raise AttributeError(f"module 'gemmary' has no attribute {name!r}")
