"""The time and memory that each stock kernel takes to compile, one at a time, and the emulator's.

python benchmarks/compilation.py [EVERY_NTH]
"""

import os
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import gemmary
from gemmary.building import OnDemand, open_catalog


def stock_source() -> OnDemand:
    """With the blueprint of every program, which a catalog draws only when asked."""
    source = OnDemand(open_catalog([]))
    for operation in source.signatures:
        source.kernels(operation, ["sm_90a"])
    return source


def compile_one(name: str) -> tuple[float, float]:
    source = stock_source()
    unit = source.unit(name)
    started = time.perf_counter()
    source.compiler.compile(unit, "sm_90a")
    return time.perf_counter() - started, resource.getrusage(
        resource.RUSAGE_CHILDREN
    ).ru_maxrss / 1e3


def time_nvcc(every_nth: int) -> None:
    names = list(stock_source().catalog.blueprints)[::every_nth]
    # A process for each, since the peak memory of a process's children never falls.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        seconds, megabytes = zip(*pool.map(compile_one, names), strict=True)
    for label, pick in (("median", statistics.median), ("worst", max)):
        print(f"nvcc, {label} of {len(names)}: {pick(seconds):.1f} s, {pick(megabytes):.0f} MB")


def time_emulator() -> None:
    a, b = np.random.default_rng(0).normal(size=(2, 256, 256)).astype(np.float16)
    with tempfile.TemporaryDirectory() as os.environ["GEMMARY_CACHE_DIR"]:
        for label, right in (
            ("the machine and a kernel", b),
            ("another kernel", b.T),
            ("cached", b),
        ):
            operation = gemmary.load(device="emulator")["gemm"]
            operation.can_implement(a, right)
            started = time.perf_counter()
            plan = operation.plan(a, right)
            print(f"emulator, compiling ({label}): {time.perf_counter() - started:.2f} s")
    started = time.perf_counter()
    plan.run()
    print(f"emulator, 256x256x256 in f16: {time.perf_counter() - started:.3f} s")


if __name__ == "__main__":
    time_emulator()
    time_nvcc(int(sys.argv[1]) if sys.argv[1:] else 1)
