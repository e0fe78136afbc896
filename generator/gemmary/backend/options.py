"""The `mode` and the `options` of `torch.compile`: gemmary's own, and those for Inductor."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch._inductor.config

from gemmary.api import load
from gemmary.backend.operations import DerivedOperations, LibraryOperations, Operations
from gemmary.errors import invalid, suggest, unsupported
from gemmary.files import user_path
from gemmary.library import Library
from gemmary.loading import device_name, device_opener
from gemmary.package import check_package

_OURS = "manifest", "library", "device"
_PATHS = str, os.PathLike, type(None)


class Options(NamedTuple):
    device: str
    manifest: Path | None
    library: Operations | None

    @property
    def has_speed(self) -> bool:
        """Whether it matters which way is faster, as it does not on the emulator."""
        return self.device.startswith("cuda")

    def operations(self) -> Operations:
        """For one graph. The manifest is read again for each."""
        return self.library or DerivedOperations(self.device, self.manifest)


def read_options(mode: str | None, given: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """gemmary's, and the changes to Inductor's configuration."""
    inductors = {name.replace("-", "_"): each for name, each in given.items() if name not in _OURS}
    for name in inductors.keys() - (known := torch._inductor.config.get_config_copy()).keys():
        nearest = suggest(name, [*_OURS, *known])
        remedy = nearest if nearest.startswith("Try") else f"Use {', '.join(_OURS)} or Inductor's"
        raise invalid(f"torch.compile has no option {name}. {remedy}.")
    inductors |= torch._inductor.list_mode_options(mode) if mode else {}
    if (known | inductors)["cpp_wrapper"]:
        raise unsupported("Inductor's cpp_wrapper cannot call gemmary's kernels. Turn it off.")
    # Under it, Inductor's kernels read a product's results without waiting for all of them.
    inductors["triton.enable_pdl"] = False

    manifest, library, device = map(given.get, _OURS)
    device_opener(device := device_name(device))
    if manifest is not None and library is not None:
        raise invalid("A library's operations are not derived. Leave out manifest or library.")
    check_package("library", library)
    for name, kinds in ("manifest", _PATHS), ("library", (*_PATHS, Library)):
        if not isinstance(each := given.get(name), kinds):
            raise invalid(f"{name} is a {type(each).__name__}. Pass the path of a file.")
    # A backward graph is compiled later, when the working directory may be another.
    file = None if manifest is None else user_path(manifest).absolute()
    return Options(device, file, _operations_in(library, device)), inductors


def _operations_in(library: Any, device: str) -> Operations | None:
    if library is None or isinstance(library, Library):
        return None if library is None else LibraryOperations(library)
    file = user_path(library).absolute()
    return _opened(file, file.stat().st_mtime_ns if file.exists() else 0, device)


@cache
def _opened(file: Path, modified: int, device: str) -> Operations:
    """A model's graphs share one library, until it is built again."""
    return LibraryOperations(load(file, device=device))
