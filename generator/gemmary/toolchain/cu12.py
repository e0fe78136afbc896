"""CUDA 12 from wheels alone: NVRTC makes PTX, and ptxas the cubin. It needs no g++.

torch pins NVRTC, so any release of it must do. It is ptxas that must know the target and the
newest instructions.
"""

import re
from functools import cache
from importlib import metadata

from gemmary.errors import BuildError
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.toolchain import nvrtc
from gemmary.toolchain.unit import Unit, read_cubin

_PTXAS_WHEEL = "nvidia-cuda-nvcc-cu12"
OLDEST = {_PTXAS_WHEEL: (12, 9, 41), nvrtc.WHEEL: (12, 1, 105)}
"""The bounds of the `cu12` extra. Other packages install older releases of these wheels."""
_PTX_VERSION = "8.8"


@cache
def installed_versions() -> list[str] | None:
    """The versions of the `cu12` extra's wheels, or None if one is missing or too old."""
    try:
        versions = list(map(metadata.version, OLDEST))
    except metadata.PackageNotFoundError:
        return None
    releases = (tuple(map(int, version.split(".")[:3])) for version in versions)
    are_recent = all(have >= need for have, need in zip(releases, OLDEST.values(), strict=True))
    return versions if are_recent else None


class Cu12:
    def check_target(self, target: str) -> None:
        if target == "sm_110":
            raise BuildError(
                f"CUDA 12 has no sm_110. Use --toolchain nvcc, or `pip uninstall {_PTXAS_WHEEL}`."
            )

    def identity(self, target: str) -> str:
        self.check_target(target)
        if (versions := installed_versions()) is None:
            raise BuildError("The cu12 toolchain is not installed: `pip install '.[cu12]'`.")
        return f"ptxas {versions[0]}, NVRTC {versions[1]} {' '.join(_flags(target))} for {target}"

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        ptx = nvrtc.compile_to_ptx(unit, _flags(target))
        # NVRTC passes inline PTX through unread, and ptxas judges it by this number.
        ptx = re.sub(r"(?m)^\.version .*", f".version {_PTX_VERSION}", ptx, count=1)
        ptxas = metadata.distribution(_PTXAS_WHEEL).locate_file("nvidia/cuda_nvcc/bin/ptxas")
        command = [str(ptxas), f"-arch={target}", "-v", "kernel.ptx", "-o", "kernel.cubin"]
        with Unit(unit.name, {"kernel.ptx": ptx}).unpacked() as folder:
            report = unit.run(command, folder)
            return read_cubin(folder / "kernel.cubin"), report


def _flags(target: str) -> list[str]:
    """NVRTC's flags for a target.

    For a target that NVRTC does not know, PTX for the newest one before it serves.
    """
    capability, known = ARCHITECTURES[target].capability, nvrtc.known_capabilities()
    virtual = target.removeprefix("sm_")
    if capability not in known:
        virtual = str(max(each for each in known if each < capability))
    return ["-std=c++17", "-default-device", f"-arch=compute_{virtual}"]
