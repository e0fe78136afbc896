"""Measures what a changing token count costs the host, beside torch, on Llama-3-8B's products.

    python benchmarks/token_counts.py [SEED]

It needs a GPU. It also times `prepare`, and `swiglu` on activations with three axes.
"""

import gc
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import gemmary
from gemmary.profiler.timing import time_contenders

WEIGHTS = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
MAX_M, COUNTS = 8192, 300
ACTIVATIONS = [(32, 1, 4096), (8, 333, 4096)]


def random_array(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda") / shape[-1] ** 0.5


def layers() -> list[tuple[Any, Any]]:
    """Each product's activations, at their most, and its weight."""
    return [(random_array(MAX_M, k), random_array(n, k).T) for n, k in WEIGHTS]


def prepared(products: Sequence[tuple[Any, Any]]) -> tuple[gemmary.Operation, float]:
    """`gemm`, and the seconds that it took to prepare."""
    gemm = gemmary.load()["gemm"]
    torch.cuda.synchronize()
    start = time.perf_counter()
    for x, weight in products:
        gemm.prepare(x, weight, max_m=MAX_M)
    return gemm, time.perf_counter() - start


def report_preparing() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("an empty", "a full"):
            command = [sys.executable, __file__, "prepare"]
            seconds = subprocess.check_output(
                command, env=os.environ | {"GEMMARY_CACHE_DIR": cache}
            )
            print(f"prepare, from {state} cache: {float(seconds):.2f} s")


def report_counts(seed: int) -> None:
    products = layers()
    calls = {"gemmary": prepared(products)[0], "torch": torch.matmul}
    # torch's allocator gets its memory now, so that neither side waits for cudaMalloc.
    reserve = [
        torch.empty(size, dtype=torch.uint8, device="cuda") for size in (2**31, *[2**20] * 16)
    ]
    del reserve
    for call in calls.values():
        call(*products[0])
    gc.collect()

    def microseconds(call: Callable[..., Any], m: int) -> float:
        operands = [(x[:m], weight) for x, weight in products]
        torch.cuda.synchronize()
        start = time.perf_counter()
        for x, weight in operands:
            call(x, weight)
        return (time.perf_counter() - start) * 1e6

    counts = random.Random(seed).sample(range(1, MAX_M + 1), COUNTS)
    for title in ("At first sight", "On a second pass"):
        rows = [[microseconds(call, m) for call in calls.values()] for m in counts]
        for name, times in zip(calls, zip(*rows, strict=True), strict=True):
            median, worst = statistics.median(times), max(times)
            print(f"{title}, {name}: median {median:.0f} us, worst {worst:.0f} us")


def report_folding() -> None:
    swiglu = gemmary.load()["swiglu"]
    for shape in ACTIVATIONS:
        sets: list[Any] = [(random_array(*shape), random_array(28672, 4096).T) for _ in range(2)]
        calls: list[Callable[[Any], object]] = [
            lambda each: swiglu(*each),
            lambda each: swiglu(each[0].flatten(0, 1), each[1]),
        ]
        first, flat, flat_again, last = time_contenders([*calls, *calls[::-1]], sets)
        folded, flattened = (first + last) / 2, (flat + flat_again) / 2
        print(f"swiglu on {shape}: {folded:.1f} us; flattened, {flattened:.1f} us")


def main(argument: str = "0") -> None:
    if argument == "prepare":
        print(prepared(layers())[1])
        return
    report_preparing()
    report_counts(int(argument))
    report_folding()


if __name__ == "__main__":
    main(*sys.argv[1:])
