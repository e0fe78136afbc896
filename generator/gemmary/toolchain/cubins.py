"""Compiles units to cubins, through the cache and in parallel."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Protocol

from gemmary.errors import BuildError
from gemmary.toolchain import cache
from gemmary.toolchain.unit import Unit


class Compiler(Protocol):
    def check_target(self, target: str) -> None:
        """Raises if it cannot compile for that."""

    def identity(self, target: str) -> object:
        """All that decides its output, apart from the unit."""

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        """The cubin and ptxas's report."""


@dataclass(frozen=True)
class Cubin:
    image: bytes
    registers: int
    spilled_bytes: int
    was_cached: bool


def compile_cubin(compiler: Compiler, unit: Unit, target: str) -> Cubin:
    key = cache.content_key(compiler.identity(target), dict(unit.files))
    entry = cache.fetch(key)
    was_cached = entry is not None
    if entry is None:
        image, report = compiler.compile(unit, target)
        check_pipelined(unit.name, report)
        registers = max(map(int, re.findall(r"Used (\d+) registers", report)))
        # An array that did not fit in registers shows only in the stack frame.
        spilled = max(map(int, re.findall(r"(\d+) bytes (?:spill stores|stack frame)", report)))
        entry = f"{registers} {spilled}\n".encode() + image
        cache.store(key, entry)
    counts, _, image = entry.partition(b"\n")
    registers, spilled = map(int, counts.split())
    return Cubin(image, registers, spilled, was_cached)


def check_pipelined(name: str, report: str) -> None:
    """ptxas mentions only in passing that it has halved a kernel's speed."""
    if loss := re.search(r"\(C75\d\d\).*", report):
        raise BuildError(
            f"ptxas could not keep {name} pipelined: {loss[0].partition(' in function')[0]}\n"
            "Use a smaller tile, such as 128x128x64, or a shorter epilogue."
        )


def compile_cubins(
    compiler: Compiler,
    work: Sequence[tuple[Unit, str]],
    jobs: int | None = None,
    on_done: Callable[[], None] = lambda: None,
) -> list[Cubin]:
    pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
    try:
        futures = [pool.submit(compile_cubin, compiler, unit, target) for unit, target in work]
        for future in as_completed(futures):
            future.result()
            on_done()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
