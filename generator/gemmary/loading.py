"""Opens devices and kernel sources. Running a bundle imports no generator, so some imports wait."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING

from gemmary.bundle.reader import Bundle
from gemmary.errors import DeviceError, OperandError, Status
from gemmary.files import ZIP_MARK, user_path
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.runtime.caller import CALLERS, Caller
from gemmary.runtime.device import Device, KernelSource, OpenDevice
from gemmary.runtime.planner import Planner
from gemmary.runtime.views import HOST

if TYPE_CHECKING:
    from gemmary.manifest.models import Manifest

Location = str | os.PathLike[str] | Traversable

MATMUL = "matmul on "
"""With a device's name, the key of `gemmary.matmul`."""
_MATMUL_OPERATIONS = ("gemm", "gemm_wide", "gemm_mixed", "gemm_complex")


def is_bundle(file: Traversable) -> bool:
    if str(file).lower().endswith(".zip"):
        return True
    with suppress(OSError):
        # What is read from a pipe is gone.
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(len(ZIP_MARK)) == ZIP_MARK
    return False


def open_source(
    locations: "Sequence[Location | Manifest]", open_device: OpenDevice
) -> KernelSource:
    given = [user_path(each) if isinstance(each, str | os.PathLike) else each for each in locations]
    if len(given) == 1 and isinstance(given[0], Traversable) and is_bundle(given[0]):
        return Bundle(given[0])

    from gemmary.building import OnDemand, open_catalog
    from gemmary.manifest.models import Manifest

    manifests = [each if isinstance(each, Manifest) else Path(str(each)) for each in given]
    # A user's mistakes should show now. The stock operations can wait until each is called.
    return OnDemand(open_catalog(manifests, [default_target(open_device)] if manifests else []))


@cache
def matmul_caller(device: object) -> Caller:
    if not isinstance(device, str):
        return matmul_caller(device_name(device))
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


def device_name(device: object) -> str:
    """Of a name, a `torch.device`, a GPU's number, or None for the GPU that holds the arrays."""
    return "cuda" if device is None else f"cuda:{device}" if type(device) is int else str(device)


def device_opener(device: object) -> OpenDevice:
    kind, _, settings = (name := device_name(device)).partition(":")
    if name == "cuda" or (kind == "cuda" and settings.isdecimal()):
        from gemmary.runtime.cuda import open_gpu

        return partial(_open_only, open_gpu, int(settings)) if settings else open_gpu
    if kind == "emulator":
        from gemmary.emulator.device import Emulator
        from gemmary.emulator.settings import read_settings

        return Emulator(read_settings(settings)).open
    remedy = "Use cuda, cuda:0, emulator or emulator:sm_80"
    if kind == "cpu":
        remedy = 'Kernels run on a GPU. To test them on the CPU, use "emulator"'
    raise DeviceError(f"There is no device {name!r}. {remedy}.")


def _open_only(open_gpu: OpenDevice, named: int, ordinal: int) -> Device:
    if ordinal not in (HOST, named):
        message = f"The arrays are on GPU {ordinal}, but the device is cuda:{named}"
        raise OperandError(Status.NOT_SUPPORTED, f"{message}. Move them, or use cuda.")
    return open_gpu(named)


def default_target(open_device: OpenDevice) -> str:
    """The device's, if it is present, or else Hopper."""
    try:
        return (*open_device(HOST).card.targets, DEFAULT_TARGET)[0]
    except DeviceError:
        return DEFAULT_TARGET
