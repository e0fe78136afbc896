"""nvcc: the one in our dependencies, or else a toolkit's."""

import hashlib
import re
import shlex
import shutil
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from gemmary.errors import BuildError
from gemmary.toolchain.cxx import host_compiler
from gemmary.toolchain.unit import MAIN, Unit, read_cubin, version_of

_BUILT_INS = Path(__file__).with_name("cuda_runtime.h")
# nvcc runs each of its steps through a shell, with paths in double quotes.
_LIVE_IN_QUOTES = re.compile(r'[$`"\\]')


class Nvcc:
    @cached_property
    def _path(self) -> str:
        from cuda.pathfinder import find_nvidia_binary_utility

        path = find_nvidia_binary_utility("nvcc") or shutil.which("nvcc")
        if path is None:
            raise BuildError(
                "nvcc was not found. Reinstall gemmary, or put a CUDA toolkit on PATH."
            )
        _check_quotable(Path(path), "nvcc's path", "Install it in another folder.")
        return str(path)

    def check_target(self, target: str) -> None:
        if target == "sm_70":
            raise BuildError(
                "CUDA 13 has dropped sm_70. Use --toolchain cu12, from the cu12 extra."
            )

    def identity(self, target: str) -> str:
        self.check_target(target)
        built_ins = hashlib.sha256(_built_ins().encode()).hexdigest()[:8]
        return f"nvcc {_versions(self._path)}, built-ins {built_ins} {' '.join(_flags(target))}"

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        whole = Unit(unit.name, {**unit.files, _BUILT_INS.name: _built_ins()})
        with whole.unpacked() as folder:
            _check_quotable(folder.parent, "The temporary folder", "Set TMPDIR to another.")
            command = [self._path, *_flags(target), "-ccbin", _preprocessor(folder)]
            report = unit.run([*command, MAIN, "-o", "kernel.cubin"], folder)
            return read_cubin(folder / "kernel.cubin"), report


def _check_quotable(path: Path, what: str, remedy: str) -> None:
    if found := _LIVE_IN_QUOTES.search(real := str(path.resolve())):
        raise BuildError(
            f"{what}, {real}, has a {found[0]} in it, which nvcc would hand to a shell. {remedy}"
        )


def _preprocessor(folder: Path) -> str:
    """The host compiler as one plain word, which is all that nvcc takes."""
    words = host_compiler("nvcc")
    # nvcc would say only that it "failed to preprocess host compiler properties".
    version_of(*words)
    if (command := shlex.join(words)) == shlex.quote(command):
        return command
    script = folder / "cxx"
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n', errors="surrogateescape")
    script.chmod(0o700)
    return "./cxx"


@cache
def _built_ins() -> str:
    return _BUILT_INS.read_text(encoding="utf-8")


@cache
def _versions(nvcc: str) -> str:
    """nvcc's version, and NVVM's if nvcc is the wheel's.

    A toolkit comes whole, but the wheel's nvcc takes its front end from another wheel.
    """
    versions = [version_of(nvcc).strip().splitlines()[-1]]
    if "site-packages" in nvcc:
        versions += [f"NVVM {each.version}" for each in metadata.distributions(name="nvidia-nvvm")]
    return ", ".join(versions)


def _flags(target: str) -> list[str]:
    # -arch would add a pass for plain compute_90, which rejects wgmma.
    code = f"-gencode=arch={target.replace('sm', 'compute')},code={target}"
    return ["-cubin", "-std=c++17", "-I.", "-Xcompiler=-nostdinc", code, "-Xptxas=-v"]
