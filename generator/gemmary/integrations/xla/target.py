"""Compiles a device's target, once for all operations, and gives it each call as attributes."""

import ctypes
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gemmary.bundle.contract import Program
from gemmary.errors import BuildError, DeviceError, OperandError
from gemmary.locks import thread_lock
from gemmary.package import PACKAGE
from gemmary.runtime.bind.binding import lay_out
from gemmary.runtime.bind.convention import Convention, pack_scalar
from gemmary.runtime.call import Call, Lowered
from gemmary.runtime.devices.device import DRIVER_HEADER, Device
from gemmary.toolchain.cache import content_key
from gemmary.toolchain.host import compile_library, open_library
from gemmary.toolchain.unit import Unit

_FOLDER = Path(__file__).parent
_PLATFORMS = {"cuda": "CUDA", "emulator": "cpu"}


class Target:
    """The native function that makes any call on one kind of device."""

    def __init__(self, kind: str) -> None:
        headers = {
            each.name: each.read_text("utf-8") for each in (_FOLDER / "target.h", DRIVER_HEADER)
        }
        unit = Unit.gather(
            "the target for JAX", (_FOLDER / f"{kind}.cpp").read_text("utf-8"), headers
        )
        # The cache does not read XLA's headers, so it is told their release.
        flags = f"-I{jax.ffi.include_dir()}", f"-DJAX_RELEASE={jax.lib.__version__}"
        binary = compile_library(unit, flags, "A native call from JAX")
        if kind == "cuda":
            ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        self._library = library = open_library(binary, "A native call from JAX")
        self.name = f"{PACKAGE}.{kind}"
        for other, platform in _PLATFORMS.items():
            function = library.gemmary_call if other == kind else library.gemmary_misplaced_call
            jax.ffi.register_ffi_target(self.name, jax.ffi.pycapsule(function), platform)

    def attributes(
        self, call: Call, lowered: Lowered, values: Sequence[Any]
    ) -> dict[str, np.ndarray[Any, Any]]:
        """As target.h reads them. `values` are a run's, with a buffer's number for each address."""
        image = lay_out(lowered.steps, Convention(call))
        data = bytearray(image.data)
        for slot, at, name, element in image.numbers:
            number = pack_scalar(name, values[slot], element)
            data[at : at + len(number)] = number
        keys = {program: self._load(call, program) for program in lowered.programs()}
        steps = [
            (keys[step.program] if function else 0, *rest)  # type: ignore[union-attr]
            for step, (function, *rest) in zip(lowered.steps, image.launches, strict=True)
        ]
        tables = {"steps": steps}
        for name, holes in (("pointers", image.pointers), ("maps", image.maps)):
            tables[name] = [(values[slot], at, offset) for slot, at, offset in holes]
        numbers = {name: np.array(rows, np.int64).ravel() for name, rows in tables.items()}
        return {"parameters": np.frombuffer(bytes(data), np.uint8), **numbers}

    def _load(self, call: Call, program: Program) -> int:
        """Loads it wherever XLA may run the call, and returns its key."""
        source = call.table.source
        files = Unit.gather(program.name, source.source(program.name), source.headers).digests
        key = int(content_key(call.device.name, files)[:15], 16)
        for device in _devices_like(call):
            context, *words = device.native_function(source, program)
            arguments = ctypes.c_int64(key), ctypes.c_uint64(context)
            self._library.gemmary_add_program(*arguments, (ctypes.c_uint64 * len(words))(*words))
        return key


def _devices_like(call: Call) -> Iterator[Device]:
    """A traced call does not know its GPU, and under `shard_map` it has several."""
    yield call.device
    for each in jax.local_devices():
        if each.platform == "gpu":
            with suppress(OperandError):
                device = call.table.open_device(each.local_hardware_id)
                if device is not call.device and device.properties == call.device.properties:
                    yield device


def target_for(device: Device) -> Target | None:
    """None if it cannot be compiled here. Running a bundle must need no compiler."""
    with thread_lock("XLA's targets"):
        return _target(device.name.partition(":")[0])


@cache
def _target(kind: str) -> Target | None:
    try:
        return Target(kind)
    except (BuildError, DeviceError) as error:
        logging.getLogger("gemmary").warning(f"{error} Until then, calls go through Python.")
        return None
