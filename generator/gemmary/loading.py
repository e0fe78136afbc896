"""Opens devices and kernel sources. Running a bundle imports no generator, so some imports wait."""

import os
from collections.abc import Sequence
from functools import cache
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING

from gemmary.bundle.reader import Bundle
from gemmary.errors import DeviceError
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.runtime.caller import CALLERS, Caller
from gemmary.runtime.device import KernelSource, OpenDevice
from gemmary.runtime.planner import Planner
from gemmary.runtime.views import HOST

if TYPE_CHECKING:
    from gemmary.manifest.models import Manifest

Location = str | os.PathLike[str] | Traversable

MATMUL = "matmul on "
"""With a device's name, the key of `gemmary.matmul`."""
_MATMUL_OPERATIONS = ("gemm", "gemm_wide", "gemm_mixed", "gemm_complex")


def is_bundle(location: object) -> bool:
    return str(location).lower().endswith(".zip")


def open_source(
    locations: "Sequence[Location | Manifest]", open_device: OpenDevice
) -> KernelSource:
    if len(locations) == 1 and is_bundle(file := locations[0]):
        return Bundle(Path(file) if isinstance(file, str | os.PathLike) else file)  # type: ignore[arg-type]

    from gemmary.building import OnDemand, open_catalog
    from gemmary.manifest.models import Manifest

    manifests = [
        each
        if isinstance(each, Manifest)
        else Path(each if isinstance(each, os.PathLike) else str(each))
        for each in locations
    ]
    # A user's mistakes should show now. The stock operations can wait until each is called.
    return OnDemand(open_catalog(manifests, [default_target(open_device)] if manifests else []))


@cache
def matmul_caller(device: str) -> Caller:
    open_device = device_opener(device)
    source = open_source((), open_device)
    planners = [Planner(source.signatures[n], source, open_device) for n in _MATMUL_OPERATIONS]
    return Caller(MATMUL + device, planners)


def find_caller(key: str) -> Caller:
    if key.startswith(MATMUL):
        return matmul_caller(key.removeprefix(MATMUL))
    if (caller := CALLERS.get(key)) is None:
        raise DeviceError(
            f"The library that held {key} is gone. Keep it for as long as its graphs."
        )
    return caller


def device_opener(device: str) -> OpenDevice:
    if device == "cuda":
        from gemmary.runtime.cuda import open_gpu

        return open_gpu
    kind, _, settings = device.partition(":")
    if kind == "emulator":
        from gemmary.emulator.device import Emulator
        from gemmary.emulator.settings import read_settings

        return Emulator(read_settings(settings)).open
    raise DeviceError(f"There is no device {device!r}. Use cuda, emulator or emulator:sm_80.")


def default_target(open_device: OpenDevice) -> str:
    """The device's, if it is present, or else Hopper."""
    try:
        return (*open_device(HOST).card.targets, DEFAULT_TARGET)[0]
    except DeviceError:
        return DEFAULT_TARGET
