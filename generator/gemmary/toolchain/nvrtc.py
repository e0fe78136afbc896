"""NVRTC 12, from its wheel. cuda-bindings would load only the NVRTC of its own major version."""

import ctypes
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from typing import Any

from gemmary.errors import BuildError
from gemmary.toolchain.unit import MAIN, Unit

WHEEL = "nvidia-cuda-nvrtc-cu12"


@cache
def _library() -> Any:
    path = metadata.distribution(WHEEL).locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(f"NVRTC does not load: {error}. Reinstall {WHEEL}.") from None


@cache
def known_capabilities() -> list[int]:
    _library().nvrtcGetNumSupportedArchs(ctypes.byref(count := ctypes.c_int()))
    _library().nvrtcGetSupportedArchs(capabilities := (ctypes.c_int * count.value)())
    return list(capabilities)


def compile_to_ptx(unit: Unit, flags: Sequence[str]) -> str:
    nvrtc, program = _library(), ctypes.c_void_p()

    def text(get_size: Any, get: Any) -> str:
        get_size(program, ctypes.byref(size := ctypes.c_size_t()))
        get(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.value.decode(errors="replace")

    headers = {name: body for name, body in unit.files.items() if name != MAIN}
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        unit.files[MAIN].encode(),
        MAIN.encode(),
        len(headers),
        _strings(headers.values()),
        _strings(headers),
    )
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), _strings(flags)):
            log = text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise unit.failure("NVRTC", log)
        return text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _strings(texts: Iterable[str]) -> Any:
    encoded = [text.encode() for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)
