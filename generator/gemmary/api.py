"""Puts the parts together. Running a bundle imports no generator, so some imports wait."""

import os
from functools import cache
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from gemmary.bundle.reader import Bundle
from gemmary.errors import DeviceError, OperandError, Status
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.runtime.device import KernelSource, OpenDevice
from gemmary.runtime.library import Library
from gemmary.runtime.views import HOST

Location = str | os.PathLike[str] | Traversable

_MATMUL_OPERATIONS = ("gemm", "gemm_wide", "gemm_mixed", "gemm_complex")


def load(*locations: Location, device: str = "cuda") -> Library:
    """Opens one bundle (a `.zip`), or some manifests; with neither, the stock manifests.

    A bundle needs only the driver. A manifest's kernels compile at first use, and are cached.
    `device` is `"cuda"`, or `"emulator"` with any settings: `"emulator:sm_80,seed=7"`.
    """
    open_device = device_opener(device)
    return Library(_open_source(locations, open_device), open_device)


def matmul(a: Any, b: Any, *, device: str = "cuda", **keywords: Any) -> Any:
    """`alpha * a @ b + beta * c` on the stock kernels. It takes an operation's keywords."""
    refusals = []
    for name in _MATMUL_OPERATIONS:
        try:
            plan = _stock_library(device)[name].plan(a, b, **keywords)
        except OperandError as refusal:
            refusals.append(refusal)
        else:
            return plan.run()
    # An operation that took the types has the most to say about what is wrong.
    raise next((r for r in refusals if r.status is not Status.INVALID_DATA_TYPE), refusals[0])


@cache
def _stock_library(device: str) -> Library:
    return load(device=device)


def is_bundle(location: Location) -> bool:
    return str(location).lower().endswith(".zip")


def _open_source(locations: tuple[Location, ...], open_device: OpenDevice) -> KernelSource:
    files = [Path(each) if isinstance(each, str | os.PathLike) else each for each in locations]
    if len(files) == 1 and is_bundle(files[0]):
        return Bundle(files[0])
    from gemmary.building import OnDemand, open_catalog

    # A user's mistakes should show now. The stock operations can wait until each is called.
    targets = [default_target(open_device)] if files else []
    return OnDemand(open_catalog([Path(str(file)) for file in files], targets))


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
