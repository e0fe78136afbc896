"""Compiles units to cubins, through the cache and in parallel."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Protocol

from gemmary.toolchain import cache
from gemmary.toolchain.unit import CompilerError, Unit


class Compiler(Protocol):
    def check_target(self, target: str) -> None:
        """Raises a BuildError if it cannot compile for `target`."""

    def identity(self, target: str) -> str:
        """Its version and flags: all that decides its output, apart from the unit."""

    def compile(self, unit: Unit, target: str) -> tuple[bytes, str]:
        """Compiles the unit, and returns the cubin and ptxas's report."""


@dataclass(frozen=True)
class Cubin:
    image: bytes
    registers: int
    spilled_bytes: int
    was_cached: bool


Farm = Callable[[Compiler, Sequence[tuple[Unit, str]]], Iterable[tuple[int, Cubin]]]
"""Compiles units for targets into the cache. Yields each one's index and cubin, in any order."""


def compile_cubin(compiler: Compiler, unit: Unit, target: str) -> Cubin:
    """Compiles one unit, or takes its cubin from the cache.

    If another thread or process is compiling it, this waits for that result.
    """
    with cache.turn_to_make(_key(compiler, unit, target)):
        return _cached(compiler, unit, target) or keep_cubin(
            compiler, unit, target, *compiler.compile(unit, target)
        )


def keep_cubin(compiler: Compiler, unit: Unit, target: str, image: bytes, report: str) -> Cubin:
    """Checks what a compiler made, and caches it."""
    check_pipelined(unit.name, report)
    registers = max(map(int, re.findall(r"Used (\d+) registers", report)))
    # An array that did not fit in registers shows only in the stack frame.
    spilled = max(map(int, re.findall(r"(\d+) bytes (?:spill stores|stack frame)", report)))
    cache.store(_key(compiler, unit, target), f"{registers} {spilled}\n".encode() + image)
    return Cubin(image, registers, spilled, was_cached=False)


def check_pipelined(name: str, report: str) -> None:
    """Raises if ptxas serialised the kernel's wgmma instructions.

    That halves its speed, and ptxas mentions it only in passing.
    """
    if loss := re.search(r"\(C75\d\d\).*", report):
        raise CompilerError(
            name,
            f"ptxas could not keep {name} pipelined: {loss[0].partition(' in function')[0]}\n"
            "Use a smaller tile, such as 128x128x64, or a shorter epilogue.",
        )


def local_farm(jobs: int | None = None) -> Farm:
    """A `Farm` of `jobs` threads on this machine; by default, one for each core."""

    def farm(compiler: Compiler, work: Sequence[tuple[Unit, str]]) -> Iterator[tuple[int, Cubin]]:
        pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
        try:
            futures = {
                pool.submit(compile_cubin, compiler, *each): i for i, each in enumerate(work)
            }
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    return farm


def compile_cubins(
    compiler: Compiler,
    work: Sequence[tuple[Unit, str]],
    farm: Farm | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Cubin]:
    """The cubin of each unit and target, in order. `farm` compiles those not in the cache.

    Each is cached as it comes, so a build that is stopped resumes where it was.
    """
    cubins = {i: cubin for i, each in enumerate(work) if (cubin := _cached(compiler, *each))}
    missing = [i for i in range(len(work)) if i not in cubins]
    results = (farm or local_farm())(compiler, [work[i] for i in missing]) if missing else ()
    for done, (index, cubin) in enumerate(results, 1):
        cubins[missing[index]] = cubin
        on_progress(done, len(missing))
    return [cubins[i] for i in range(len(work))]


def _key(compiler: Compiler, unit: Unit, target: str) -> str:
    return cache.content_key(compiler.identity(target), unit.digests)


def _cached(compiler: Compiler, unit: Unit, target: str) -> Cubin | None:
    if not (entry := cache.fetch(_key(compiler, unit, target))):
        return None
    counts, _, image = entry.partition(b"\n")
    registers, spilled = map(int, counts.split())
    return Cubin(image, registers, spilled, was_cached=True)
