"""Measures what gemmary costs the host: in each call, at the start, and over many calls.

    python benchmarks/overhead.py [BUNDLE]

It needs a GPU. BUNDLE, of 1,000 kernels, is built first if it does not exist.
"""

import itertools
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gemmary
from gemmary.building import OnDemand, build, open_catalog

CALLS_IN_A_BATCH, BATCHES = 200, 51
STARTS = 3
MANY_CALLS, NEW_SHAPE_EVERY = 100_000, 25

TIME_IMPORT = "import time; t = time.time(); from gemmary import load; print(time.time() - t)"
TIME_FIRST_CALL = """
import sys, time, torch
a = torch.ones(64, 64, dtype=torch.float16, device="cuda")
torch.cuda.synchronize()
from gemmary import load
t = time.time()
d = load(sys.argv[1])["op0"](a, a)
torch.cuda.synchronize()
print(time.time() - t)
"""


def build_large_bundle(path: Path) -> None:
    """Ten operations of a hundred small kernels."""
    kernels = {
        "tile": ["32x32x32", "32x32x64", "32x64x32", "64x32x32", "64x64x32"],
        "stages": [2, 3, 4, 5, 6],
        "swizzle": ["grouped", "identity"],
        "mainloop": "multistage",
        "store": "direct",
    }
    entry = {"element": "f16", "epilogue": "convert", "kernels": kernels}
    manifest = gemmary.Manifest.model_validate({"operations": {f"op{i}": entry for i in range(10)}})
    build(OnDemand(open_catalog([manifest])), ["sm_90a"], path.parent).bundle.rename(path)


def seconds_to(script: str, *arguments: str) -> float:
    command = [sys.executable, "-c", script, *arguments]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(STARTS))


def report_calls(torch: Any) -> None:
    a, b, out = (torch.randn(64, 64, dtype=torch.float16, device="cuda") for _ in range(3))
    gemm = gemmary.load()["gemm"]
    plan = gemm.plan(a, b, out=out)
    # Enough that no address comes round again.
    pool = torch.randn(4 * CALLS_IN_A_BATCH * BATCHES, 64, 64, dtype=a.dtype, device="cuda")
    others, scales = iter(list(pool)), itertools.count()
    theirs, ours = (kind(64, 64).to(a) for kind in (torch.nn.Linear, gemmary.torch.Linear))
    tokens = a.view(4, 16, 64)
    calls: dict[str, Callable[[], object]] = {
        "torch.matmul(a, b)": lambda: torch.matmul(a, b),
        "operation(a, b)": lambda: gemm(a, b),
        "gemmary.matmul(a, b)": lambda: gemmary.matmul(a, b),
        "torch.matmul(new, new)": lambda: torch.matmul(next(others), next(others)),
        "operation(new, new)": lambda: gemm(next(others), next(others)),
        "operation(a, b, alpha=new)": lambda: gemm(a, b, alpha=next(scales)),
        "torch.nn.Linear": lambda: theirs(a),
        "gemmary.torch.Linear": lambda: ours(a),
        "torch.nn.Linear, 3 axes": lambda: theirs(tokens),
        "gemmary.torch.Linear, 3 axes": lambda: ours(tokens),
        "torch.matmul(a, b, out=out)": lambda: torch.matmul(a, b, out=out),
        "operation(a, b, out=out)": lambda: gemm(a, b, out=out),
        "plan.run()": lambda: plan.run(),
    }

    def microseconds(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS_IN_A_BATCH):
            call()
        return (time.perf_counter() - start) / CALLS_IN_A_BATCH * 1e6

    batches = [list(map(microseconds, calls.values())) for _ in range(BATCHES)]
    for name, times in zip(calls, zip(*batches, strict=True), strict=True):
        print(f"{name:30}{statistics.median(times):6.1f} us")


def report_memory(torch: Any) -> None:
    gemm, generator = gemmary.load()["gemm"], random.Random(0)
    a, b = (torch.randn(512, 4096, dtype=torch.float16, device="cuda") for _ in range(2))
    shapes, start = [], time.perf_counter()
    for call in range(MANY_CALLS):
        if call % NEW_SHAPE_EVERY == 0:
            shapes.append([generator.randint(1, most) for most in (512, 512, 4096)])
        m, n, k = generator.choice(shapes[-100:])
        gemm(a[:m, :k], b[:n, :k].T)
        if (call + 1) % (MANY_CALLS // 5) == 0:
            torch.cuda.synchronize()
            free, total = torch.cuda.mem_get_info()
            host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(
                f"{call + 1} calls, {len(shapes)} shapes, {time.perf_counter() - start:.1f} s: "
                f"host {host} MiB, device {total - free >> 20} MiB"
            )


def main(bundle: str = "build/thousand/kernels.zip") -> None:
    if not Path(bundle).exists():
        build_large_bundle(Path(bundle))
    import torch

    with torch.no_grad():
        report_calls(torch)
    report_memory(torch)
    print(f"from gemmary import load: {seconds_to(TIME_IMPORT):.3f} s")
    print(f"load 1,000 kernels and call one: {seconds_to(TIME_FIRST_CALL, bundle):.3f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
