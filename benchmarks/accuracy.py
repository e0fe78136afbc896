"""Measures each math mode's error and speed beside cuBLAS's. It needs a GPU.

    python benchmarks/accuracy.py site_docs/data/accuracy.csv

The error is the Frobenius norm of the difference from a wider product, over that product's norm.
"""

import csv
import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import gemmary
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler.timing import time_contenders

MODES = {
    "f32": ("native", "tf32", "split"),
    "c64": ("native", "tf32", "split", "3m"),
    "f64": ("native", "split"),
    "c128": ("native", "split", "3m"),
    "e4m3": ("native", "fast_accum"),
}
SIDES, DEPTHS, TIMED_SIDE = (128, 1024), (256, 1024, 4096, 16384, 65536), 4096
SAMPLED_LINES = 16
DATA: dict[str, Callable[[tuple[int, ...]], Any]] = {
    "normal": lambda shape: torch.randn(shape, dtype=torch.float64),
    "positive": lambda shape: torch.rand(shape, dtype=torch.float64),
    "wide": lambda shape: DATA["normal"](shape) * 10 ** (30 * DATA["positive"](shape) - 15),
}


def operand(data: str, element: str, *shape: int) -> Any:
    kind = ELEMENTS[element]
    values = torch.view_as_complex(DATA[data]((*shape, 2))) if kind.part else DATA[data](shape)
    return values.to(getattr(torch, kind.array_name))


def error_measure(a: Any, b: Any) -> Callable[[Any], float]:
    if a.real.dtype != torch.float64:
        wide = torch.complex128 if a.is_complex() else torch.float64
        exact = a.to(wide) @ b.to(wide)
        return lambda d: float((d - exact).norm() / exact.norm())
    # Only the CPU has anything wider than f64, so a sample of D has to do. It spans D, because a
    # kernel may cut K more finely in some tiles than in others.
    lines = slice(None, None, len(a) // SAMPLED_LINES + 1)
    sample = a[lines].cpu().numpy().astype(np.clongdouble) @ b[:, lines].cpu().numpy()
    return lambda d: float(
        np.linalg.norm(d[lines, lines].cpu().numpy() - sample) / np.linalg.norm(sample)
    )


def contenders(element: str) -> dict[str, Callable[[tuple[Any, Any]], Any]]:
    product: Callable[..., Any] = gemmary.matmul
    cublas: Callable[..., Any] = torch.matmul
    if element == "e4m3":
        # The stock kernels round to bf16, which would hide the sum's error.
        entry = {"element": element, "output": "f32", "math": list(MODES[element])}
        product = gemmary.load(gemmary.Manifest.model_validate({"operations": {"p": entry}}))["p"]
        one = torch.ones(())
        cublas = partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.float32)

    def ours(math: str) -> Callable[[tuple[Any, Any]], Any]:
        return lambda operands: product(*operands, math=math)

    return {"cublas": lambda ab: cublas(*ab)} | {math: ours(math) for math in MODES[element]}


def measure(element: str, data: str) -> Iterator[list[Any]]:
    modes = contenders(element)
    for side, k in [*itertools.product(SIDES, DEPTHS), (TIMED_SIDE, TIMED_SIDE)]:
        # cuBLAS takes an fp8 B only by columns.
        b = (
            operand(data, element, side, k).T
            if element == "e4m3"
            else operand(data, element, k, side)
        )
        operands = operand(data, element, side, k), b
        error_of, speeds = error_measure(*operands), [""] * len(modes)
        if side == TIMED_SIDE:
            flops = (8 if ELEMENTS[element].part else 2) * side**3
            times = time_contenders(list(modes.values()), [operands])
            speeds = [f"{1e-6 * flops / time:.1f}" for time in times]
        for (math, multiply), speed in zip(modes.items(), speeds, strict=True):
            yield [element, math, data, side, k, f"{error_of(multiply(operands)):.2e}", speed]


def main(output: str) -> None:
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    with Path(output).open("w", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["element", "math", "data", "side", "k", "error", "tflops"])
        for element, maths in MODES.items():
            for data in DATA if "split" in maths else ["normal"]:
                writer.writerows(measure(element, data))


if __name__ == "__main__":
    main(*sys.argv[1:])
