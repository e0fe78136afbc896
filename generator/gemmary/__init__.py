"""Declare matrix products in YAML; get CUDA kernels, a Python library and a reference site."""

# The command imports this file before it can handle Ctrl-C, so nothing here may take time.
import importlib

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gemmary.api import gram, grouped_matmul, load, matmul
    from gemmary.contraction import einsum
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
    from gemmary.manifest.models import (
        EpilogueDeclaration,
        InputDeclaration,
        KernelEntry,
        Manifest,
        OperationEntry,
        OutputDeclaration,
        ScaleDeclaration,
    )
    from gemmary.quantizing import quantize
    from gemmary.runtime.packed import Packed, pack
    from gemmary.runtime.plan import Plan
    from gemmary.runtime.quantized import Quantized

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
    "Quantized",
    "ScaleDeclaration",
    "Status",
    "einsum",
    "gram",
    "grouped_matmul",
    "load",
    "matmul",
    "pack",
    "quantize",
]

# The modules that define those names. Only the last one needs pydantic, which is slow to import.
_HOMES = (
    "errors",
    "hardware.coords",
    "runtime.packed",
    "runtime.plan",
    "library",
    "api",
    "quantizing",
    "contraction",
    "manifest.models",
)


def __getattr__(name: str) -> "Any":
    """A public name or a submodule, imported when it is first wanted."""
    if name in __all__:
        homes = (importlib.import_module(f"gemmary.{home}") for home in _HOMES)
        globals()[name] = next(getattr(home, name) for home in homes if hasattr(home, name))
        return globals()[name]
    from importlib.util import find_spec

    if name.isidentifier() and not name.startswith("_") and find_spec(f"gemmary.{name}"):
        return importlib.import_module(f"gemmary.{name}")
    raise AttributeError(f"module 'gemmary' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
