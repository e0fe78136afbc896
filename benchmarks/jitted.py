"""Times calls inside `jax.jit` beside JAX's own, in f16.

    python benchmarks/jitted.py [--seed N]

It needs a GPU.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

import gemmary

ROUNDS, CALLS = 21, 40


def microseconds(function: Callable[..., Any], operands: Sequence[Any]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        result = function(*operands)
    result.block_until_ready()
    return (time.perf_counter() - start) / CALLS * 1e6


def report(title: str, functions: Sequence[Callable[..., Any]], *shapes: tuple[int, ...]) -> None:
    """The functions are gemmary's and then JAX's. They take turns."""
    keys = jax.random.split(jax.random.key(0), len(shapes))
    operands = [jax.random.normal(*each, "float16") / 8 for each in zip(keys, shapes, strict=True)]
    jitted = [jax.jit(each) for each in functions]
    found, expected = (each(*operands).astype("float32") for each in jitted)
    assert abs(found - expected).max() < abs(expected).max() / 100
    rounds = [[microseconds(each, operands) for each in jitted] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{title:12}{shapes!s:44}{ours:9.1f} us{theirs:9.1f} us{theirs / ours:7.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="It draws two of the token counts.")
    draw, bias_gelu = random.Random(parser.parse_args().seed), gemmary.load()["bias_gelu"]
    layers = [
        lambda x, w, bias: bias_gelu(x, w.T, bias=bias),
        lambda x, w, bias: jax.nn.gelu(x @ w.T + bias),
    ]
    print("The product, its operands, gemmary's time, JAX's, and their ratio")
    for m in 4096, draw.randrange(129, 1025), draw.randrange(1025, 6001):
        report("matmul", [gemmary.matmul, jax.numpy.matmul], (m, 4096), (4096, 4096))
        report("bias_gelu", layers, (m, 4096), (4096, 4096), (4096,))


if __name__ == "__main__":
    main()
