"""Shared libraries from the host's C++ compiler, such as a kernel for the emulator."""

import ctypes
import platform
import tempfile
from collections.abc import Mapping

from gemmary.errors import DeviceError
from gemmary.toolchain import cache
from gemmary.toolchain.cxx import host_compiler
from gemmary.toolchain.unit import MAIN, Unit, version_of

_TWINS = "emulator/arch/"
_FLAGS = (
    *("-std=c++17", "-I.", "-fPIC", "-fvisibility=hidden", "-w"),
    # On a GPU, integers wrap and memory has no type.
    *("-fwrapv", "-fno-strict-aliasing"),
)


def compile_for_host(name: str, source: str, headers: Mapping[str, str]) -> bytes:
    """A shared library of the kernel and the machine, built on the twins of arch/."""
    twins = {
        "arch/" + path.removeprefix(_TWINS): text
        for path, text in headers.items()
        if path.startswith(_TWINS)
    }
    machine = Unit.gather("the emulator", headers["emulator/machine.cpp"], headers)
    kernel = Unit.gather(name, source, {**headers, **twins})
    return _compile(kernel, ("-O1", "-shared"), "The emulator", machine)


def compile_library(unit: Unit, flags: tuple[str, ...], user: str) -> bytes:
    """`user` is who needs it, for a message."""
    return _compile(unit, ("-O1", "-shared", *flags), user)


def open_library(binary: bytes, user: str) -> ctypes.CDLL:
    """Loads a copy of its own, for good."""
    try:
        with tempfile.NamedTemporaryFile(prefix="gemmary-", suffix=".so") as file:
            file.write(binary)
            file.flush()
            return ctypes.CDLL(file.name)
    except OSError as error:
        raise DeviceError(
            f"{user} cannot load its code from {tempfile.tempdir or 'a temporary folder'}: "
            f"{error.strerror or error}. Set TMPDIR to a folder with room, where programs may run."
        ) from None


def _compile(unit: Unit, flags: tuple[str, ...], user: str, linked: Unit | None = None) -> bytes:
    compiler = host_compiler(user)
    files = [each.digests for each in (unit, linked) if each]
    every_flag = (*compiler[1:], *_FLAGS)
    key = cache.content_key(version_of(*compiler), platform.machine(), every_flag, flags, files)
    if binary := cache.fetch(key):
        return binary
    with cache.turn_to_make(key):
        if binary := cache.fetch(key):
            return binary
        with unit.unpacked() as folder:
            command = [*compiler, *_FLAGS, *flags, "-o", "output", "-xc++", MAIN]
            if linked:
                (folder / "linked.o").write_bytes(_compile(linked, ("-O2", "-c"), user))
                command += ["-xnone", "linked.o"]
            unit.run(command, folder)
            binary = (folder / "output").read_bytes()
        cache.store(key, binary)
    return binary
