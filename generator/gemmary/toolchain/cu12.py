"""CUDA 12 from wheels alone: NVRTC makes PTX, and ptxas the cubin. It needs no g++."""

from functools import cache
from importlib import metadata
from typing import Any

from gemmary.errors import BuildError
from gemmary.toolchain.unit import MAIN, Unit, read_cubin

_PTXAS_WHEEL = "nvidia-cuda-nvcc-cu12"


@cache
def installed_versions() -> list[str] | None:
    """Those of the `cu12` extra's packages, if it is installed."""
    try:
        packages = (_PTXAS_WHEEL, "nvidia-cuda-nvrtc-cu12", "cuda-bindings")
        versions = list(map(metadata.version, packages))
    except metadata.PackageNotFoundError:
        return None
    return versions if versions[-1].startswith("12.") else None


class Cu12:
    def check_target(self, target: str) -> None:
        pass

    def identity(self, target: str) -> str:
        if (versions := installed_versions()) is None:
            raise BuildError("The cu12 toolchain is not installed: `pip install '.[cu12]'`.")
        return f"ptxas {versions[0]}, NVRTC {versions[1]} {' '.join(_flags(target))}"

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        ptxas = metadata.distribution(_PTXAS_WHEEL).locate_file("nvidia/cuda_nvcc/bin/ptxas")
        command = [str(ptxas), f"-arch={target}", "-v", "kernel.ptx", "-o", "kernel.cubin"]
        with Unit(unit.name, {"kernel.ptx": _ptx(unit, target)}).unpacked() as folder:
            report = unit.run(command, folder)
            return read_cubin(folder / "kernel.cubin"), report


def _flags(target: str) -> list[str]:
    return ["-std=c++17", "-default-device", f"-arch={target.replace('sm', 'compute')}"]


def _ptx(unit: Unit, target: str) -> str:
    from cuda.bindings import nvrtc

    def text(get_size: Any, get: Any) -> str:
        buffer = bytearray(get_size(program)[1])
        get(program, buffer)
        return buffer.rstrip(b"\0").decode()

    headers = {name.encode(): body.encode() for name, body in unit.files.items() if name != MAIN}
    _, program = nvrtc.nvrtcCreateProgram(
        unit.files[MAIN].encode(), MAIN.encode(), len(headers), [*headers.values()], [*headers]
    )
    try:
        flags = [flag.encode() for flag in _flags(target)]
        if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
            raise unit.failure(
                "NVRTC", text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            )
        return text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
