"""nvcc: the one in our dependencies, or else a toolkit's."""

import shutil
from functools import cache, cached_property
from importlib import metadata

from gemmary.errors import BuildError
from gemmary.toolchain.unit import MAIN, Unit, version_of

_WHEELS = ("nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime")


class Nvcc:
    @cached_property
    def _path(self) -> str:
        from cuda.pathfinder import find_nvidia_binary_utility

        path = find_nvidia_binary_utility("nvcc") or shutil.which("nvcc")
        if path is None:
            raise BuildError(
                "nvcc was not found. Reinstall gemmary, or put a CUDA toolkit on PATH."
            )
        return str(path)

    def check_target(self, target: str) -> None:
        if target == "sm_70":
            raise BuildError(
                "CUDA 13 has dropped sm_70. Use --toolchain cu12, from the cu12 extra."
            )

    def identity(self, target: str) -> str:
        self.check_target(target)
        return f"nvcc {_versions(self._path)} {' '.join(_flags(target))}"

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        host_compiler = shutil.which("g++")
        if host_compiler is None:
            raise BuildError("nvcc needs g++, which is not on PATH. Install it: `apt install g++`.")
        command = [self._path, *_flags(target), "-ccbin", host_compiler, MAIN, "-o", "kernel.cubin"]
        with unit.unpacked() as folder:
            report = unit.run(command, folder)
            return (folder / "kernel.cubin").read_bytes(), report


@cache
def _versions(nvcc: str) -> str:
    """A toolkit comes whole, but the wheel's nvcc takes its front end and headers from others."""
    versions = [version_of(nvcc).strip().splitlines()[-1]]
    for wheel in _WHEELS if "site-packages" in nvcc else ():
        versions += [f"{wheel} {each.version}" for each in metadata.distributions(name=wheel)]
    return ", ".join(versions)


def _flags(target: str) -> list[str]:
    # -arch would add a pass for plain compute_90, which rejects wgmma.
    code = f"-gencode=arch={target.replace('sm', 'compute')},code={target}"
    return ["-cubin", "-std=c++17", "-I.", code, "-Xptxas=-v"]
