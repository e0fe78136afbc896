"""Times a Qwen3-30B-A3B layer of experts beside the same layer on `torch._grouped_mm`, compiled.

    python benchmarks/experts.py [forward] [backward] [int4] [--seed N] [--tokens N ...]

Each contender is a CUDA graph. It needs a GPU.
"""

import argparse
import random
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from beside_torch import peak_memory
from torch import Tensor

import gemmary
from gemmary.profiler.groups import expert_ids
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.workload import ROUTINGS
from gemmary.torch import experts

HIDDEN, INNER, GROUPS, TOP_K = 2048, 768, 128, 8
# A count is drawn from between each two of these.
EDGES = (2, 16, 128, 1024, 8192)
# With one token, this many layers' chosen experts outgrow L2.
LAYERS = 2

Layer = Callable[..., Tensor]


def in_torch(x: Tensor, ids: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    sorted_ids, order = ids.flatten().sort(stable=True)
    groups = torch.arange(GROUPS, device=x.device)
    offsets = torch.searchsorted(sorted_ids, groups, right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[order // TOP_K], gate_up.mT, offs=offsets).chunk(2, -1)
    rows = torch._grouped_mm(torch.nn.functional.silu(gate) * up, down.mT, offs=offsets)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (rows[places].view(*ids.shape, HIDDEN) * weights[..., None]).sum(1).to(x.dtype)


def normal(*shape: int, scale: float = 1) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).mul_(scale).requires_grad_()


def routed(tokens: int, routing: str) -> list[Tensor]:
    ids = torch.from_numpy(expert_ids(tokens, GROUPS, TOP_K, routing)).cuda()
    return [normal(tokens, HIDDEN), ids, normal(tokens, TOP_K, scale=1 / TOP_K)]


def forward(layer: Layer, operands: Sequence[Any]) -> Sequence[Tensor]:
    with torch.no_grad():
        return [layer(*operands)]


def backward(layer: Layer, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    leaves = [each for each in operands if each.requires_grad]
    return tuple(torch.autograd.grad(layer(*operands), leaves, operands[0].detach()))


def race(step: Any, counts: Sequence[int], layers: Sequence[Sequence[Tensor]]) -> None:
    print(f"{step.__name__}: tokens, routing, microseconds, ratio, MiB, and the largest difference")
    ratios = []
    for tokens in counts:
        torch.compiler.reset()
        contenders = [partial(step, f) for f in (experts, torch.compile(in_torch, dynamic=False))]
        for routing in ROUTINGS:
            sets = [[*routed(tokens, routing), *each] for each in layers]
            pairs = zip(*(each(sets[0]) for each in contenders), strict=True)
            apart = max((x - y).float().norm() / y.float().norm() for x, y in pairs)
            sizes = (peak_memory(partial(each, sets[0])) / 2**20 for each in contenders)
            memory = "{:6.0f}{:6.0f}".format(*sizes)
            ours, theirs = time_contenders(contenders, sets)
            ratios.append(theirs / ours)
            times = f"{ours:8.1f}{theirs:8.1f}{ratios[-1]:7.3f}"
            print(f"{tokens:6} {routing:8}{times}{memory}{apart:8.4f}")
    print(f"The geometric mean is {statistics.geometric_mean(ratios):.3f}.")


def race_int4(layers: Sequence[Sequence[Tensor]]) -> None:
    print("int4: tokens, routing, microseconds, those of bf16, and the ratio")
    both = [([gemmary.quantize(w.mT, "u4") for w in each], each) for each in layers]

    def run(operands: Sequence[Tensor], which: int, weights: Any) -> object:
        return forward(experts, [*operands, *weights[which]])

    for tokens in (1, 16, 64):
        for routing in ROUTINGS:
            operands = routed(tokens, routing)
            narrow, wide = time_contenders([partial(run, operands, i) for i in (0, 1)], both)
            print(f"{tokens:6} {routing:8}{narrow:8.1f}{wide:8.1f}{wide / narrow:7.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=("forward", "backward", "int4"))
    parser.add_argument("--seed", type=int, default=0, help="It draws the token counts.")
    parser.add_argument("--tokens", type=int, nargs="+", help="Counts to take instead.")
    options = parser.parse_args()
    draw = random.Random(options.seed).random
    drawn = (int(low * (high / low) ** draw()) for low, high in pairwise(EDGES))
    counts = options.tokens or [1, *drawn, EDGES[-1]]
    shapes = (GROUPS, 2 * INNER, HIDDEN), (GROUPS, HIDDEN, INNER)
    layers = [[normal(*each, scale=each[-1] ** -0.5) for each in shapes] for _ in range(LAYERS)]
    for step in (forward, backward):
        if step.__name__ in options.parts:
            race(step, counts, layers)
    if "int4" in options.parts:
        race_int4(layers)


if __name__ == "__main__":
    main()
