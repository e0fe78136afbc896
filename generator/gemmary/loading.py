"""Opens devices and kernel sources. Running a bundle imports no generator, so some imports wait."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmary.bundle import index
from gemmary.bundle.reader import Bundle
from gemmary.errors import BundleError, DeviceError, OperandError, Status
from gemmary.files import ZIP_MARK, user_path
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.hardware.scales import Scale
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import HOST, Device, KernelSource, OpenDevice
from gemmary.runtime.dispatcher import DISPATCHERS, Dispatcher

if TYPE_CHECKING:
    from gemmary.manifest.models import Manifest

Location = str | os.PathLike[str] | Traversable

MATMUL, BIAS_ADD, QUANTIZE = "matmul", "bias_add", "quantize"
ROUTE, SUM_ROWS, SPREAD_ROWS = "route", "sum_rows", "spread_rows"
_STOCK_FUNCTIONS = {
    MATMUL: ("gemm", "gemm_wide", "gemm_mixed", "gemm_complex"),
    BIAS_ADD: ("bias_add",),
}
"""The stock operations that each tries, in order."""


def is_bundle(file: Traversable) -> bool:
    if str(file).lower().endswith(".zip"):
        return True
    with suppress(OSError):
        # What is read from a pipe is gone.
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(len(ZIP_MARK)) == ZIP_MARK
    return False


def open_bundle(file: Traversable) -> Bundle:
    try:
        return Bundle(str(file), file.read_bytes(), _decoder_for)
    except OSError as error:
        raise BundleError(f"{file} cannot be read: {error.strerror or error}.") from None


def _decoder_for(format: int) -> type[index.Decoder]:
    if format != 1:
        return index.Decoder
    from gemmary.catalog.format1 import Decoder

    return Decoder


def open_source(
    locations: "Sequence[Location | Manifest | Mapping[str, Any]]", open_device: OpenDevice
) -> KernelSource:
    given = [user_path(each) if isinstance(each, str | os.PathLike) else each for each in locations]
    if len(given) == 1 and isinstance(given[0], Traversable) and is_bundle(given[0]):
        return open_bundle(given[0])

    from gemmary.building import OnDemand, open_catalog
    from gemmary.manifest.models import Manifest

    manifests = [
        each if isinstance(each, Manifest | Mapping) else Path(str(each)) for each in given
    ]
    # A user's mistakes should show now. The stock operations can wait until each is called.
    return OnDemand(open_catalog(manifests, [default_target(open_device)] if manifests else []))


def stock_name(function: str, device: object) -> str:
    """What a traced graph knows a function by."""
    return f"{function} on {device_name(device)}"


@cache
def stock_dispatcher(function: str, device: object) -> Dispatcher:
    """Of a stock function; of one that has no product, and its types; or of `inline.py`'s text."""
    if not isinstance(device, str):
        return stock_dispatcher(function, device_name(device))
    source, open_device = _stock(device)
    if function.startswith((QUANTIZE, ROUTE, SUM_ROWS, SPREAD_ROWS)):
        source = _lone(*function.split(maxsplit=3))
    elif function not in _STOCK_FUNCTIONS:
        from gemmary.inline import open_operation

        source = open_operation(function, default_target(open_device))
    names = _STOCK_FUNCTIONS.get(function, source.signatures)
    tables = [KernelTable(name, source, open_device) for name in names]
    return Dispatcher(stock_name(function, device), tables)


def _lone(function: str, element: str, *of_codes: str) -> KernelSource:
    """An operation that has no product. A quantiser also takes its codes' element and scale."""
    from gemmary.building import OnDemand
    from gemmary.catalog.derivations import Derivations
    from gemmary.catalog.quantizer import draw_quantizer
    from gemmary.catalog.routing import draw_route, draw_spread, draw_sum

    derivations = Derivations()
    if function == QUANTIZE:
        code, scale = of_codes
        derivations.add_lone(draw_quantizer(element, code, Scale.parse(scale)))
    else:
        draw = {ROUTE: draw_route, SUM_ROWS: draw_sum, SPREAD_ROWS: draw_spread}[function]
        derivations.add_lone(draw(element))
    return OnDemand(derivations)


@cache
def _stock(device: str) -> tuple[KernelSource, OpenDevice]:
    open_device = device_opener(device)
    return open_source((), open_device), open_device


def find_dispatcher(key: str) -> Dispatcher:
    function, is_stock, device = key.rpartition(" on ")
    if is_stock:
        return stock_dispatcher(function, device)
    if (dispatcher := DISPATCHERS.get(key)) is None:
        raise DeviceError(
            f"The library that held {key} is gone. Keep it for as long as its graphs."
        )
    return dispatcher


def device_name(device: object) -> str:
    """Of a name, a `torch.device`, a GPU's number, or None for the GPU that holds the arrays."""
    return "cuda" if device is None else f"cuda:{device}" if type(device) is int else str(device)


def device_opener(device: object) -> OpenDevice:
    kind, _, settings = (name := device_name(device)).partition(":")
    if name == "cuda" or (kind == "cuda" and settings.isdecimal()):
        from gemmary.runtime.devices.cuda import open_gpu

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
        return (*open_device(HOST).properties.targets, DEFAULT_TARGET)[0]
    except DeviceError:
        return DEFAULT_TARGET
