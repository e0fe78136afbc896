"""Times each format of weights beside gemmary's own bf16, and the preparing of a quantised model.

    python benchmarks/formats.py [speed] [prepare] [--seed N]

It needs a GPU.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
from token_counts import MAX_M, WEIGHTS, random_array

import gemmary
import gemmary.torch
from gemmary.cli.problems import stock_rows
from gemmary.profiler.serving import redrawn
from gemmary.profiler.timing import sets_to_outgrow_cache, time_contenders
from gemmary.profiler.workload import Row

FORMATS = ("u4", "s4", "e2m1", "nf4", "u8", "s8", "e4m3")
# Those of the `int4` suite, as N by K.
LAYERS = [*dict.fromkeys((row.n, row.k) for row in stock_rows("int4"))]
# One from each of the ranges that the quantised suites have.
SAMPLE_COUNTS = (4, 16, 64, 512, 4096)


def in_each_format(n: int, k: int) -> list[list[Any]]:
    """Enough weights to outgrow L2: in bf16, and then in the `FORMATS`."""
    dense = [random_array(n, k).T for _ in range(sets_to_outgrow_cache(n * k // 2))]
    return [dense, *([gemmary.quantize(w, element) for w in dense] for element in FORMATS)]


def ratios(m: int, weights: list[list[Any]]) -> list[float]:
    """Each format's speed, as a multiple of bf16's."""
    x = random_array(m, weights[0][0].shape[0])
    contenders = [lambda i, each=each: gemmary.matmul(x, each[i]) for each in weights]
    of_dense, *others = time_contenders(contenders, range(len(weights[0])), most_calls=32)
    return [of_dense / each for each in others]


def report_speed(seed: int) -> None:
    drawn = redrawn([Row(m, 1, 1, suite="int4") for m in SAMPLE_COUNTS], seed)
    layers = [in_each_format(n, k) for n, k in LAYERS]
    print("The geometric mean over the weights, and the worst")
    print("Tokens", *(f"{element:>11}" for element in FORMATS))
    for m in sorted({1, 128, 256, *(row.m for row in drawn)}):
        by_format = zip(*(ratios(m, weights) for weights in layers), strict=True)
        print(f"{m:6}", *(f"{statistics.geometric_mean(r):6.2f}{min(r):5.2f}" for r in by_format))


def prepare_layers() -> None:
    layers = (torch.nn.Linear(k, n, False, "cuda", torch.bfloat16) for n, k in WEIGHTS)
    model, start = torch.nn.Sequential(*layers), time.perf_counter()
    gemmary.torch.swap_linear_layers(model, quantize="u4")
    gemmary.torch.prepare(model, max_m=MAX_M)
    print(f"Quantising and preparing, from an empty cache: {time.perf_counter() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=("speed", "prepare"))
    parser.add_argument("--seed", type=int, default=0, help="It draws the token counts.")
    options = parser.parse_args()
    if "speed" in options.parts:
        report_speed(options.seed)
    if "prepare" in options.parts:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "layers"]
            subprocess.run(command, env=os.environ | {"GEMMARY_CACHE_DIR": cache}, check=True)
    if "layers" in options.parts:
        prepare_layers()


if __name__ == "__main__":
    main()
