"""Compiles a generated .cu file for the emulator, with the host's C++ compiler."""

import platform
from collections.abc import Mapping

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
    return _compile(kernel, ("-O1", "-shared"), linked=machine)


def _compile(unit: Unit, flags: tuple[str, ...], linked: Unit | None = None) -> bytes:
    compiler = host_compiler("The emulator")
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
                (folder / "linked.o").write_bytes(_compile(linked, ("-O2", "-c")))
                command += ["-xnone", "linked.o"]
            unit.run(command, folder)
            binary = (folder / "output").read_bytes()
        cache.store(key, binary)
    return binary
