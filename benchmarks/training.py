"""Times forward and backward passes together, in bf16, beside eager torch and `torch.compile`.

    python benchmarks/training.py [fused] [step] [loss] [--seed N] [--mode MODE]

The calls are ordinary ones, with no CUDA graph. It needs a GPU and transformers.
"""

import argparse
import copy
import random
from collections.abc import Callable, Sequence
from functools import partial

import torch
from beside_torch import LLAMA_3_8B, MODES, Call, print_times, time_calls
from torch import Tensor
from torch.nn import functional

import gemmary
import gemmary.torch

PARTS = ("fused", "step", "loss")
HIDDEN, INTERMEDIATE, VOCABULARY = 4096, 14336, 128256

Function = Callable[..., Tensor]


def race(
    title: str, ours: Function, theirs: Function, operands: Sequence[Tensor], modes: Sequence[str]
) -> None:
    """Prints the times, and each gradient's error against f64 as a multiple of eager torch's."""
    torch.compiler.reset()
    functions = {"gemmary": ours, "eager": theirs}
    functions |= {mode: torch.compile(theirs, mode=mode, dynamic=False) for mode in modes}
    result = theirs(*operands).detach()
    incoming = torch.randn_like(result) if result.dim() else torch.ones_like(result)
    del result

    def step(function: Function, operands: Sequence[Tensor] = operands) -> Sequence[Tensor]:
        result = function(*operands)
        return tuple(torch.autograd.grad(result, operands, incoming.to(result.dtype)))

    print_times(title, {name: partial(step, each) for name, each in functions.items()}, time_calls)
    exact = step(theirs, [each.detach().double().requires_grad_() for each in operands])
    triples = zip(step(ours), step(theirs), exact, strict=True)
    errors = [
        f"{(own - right).norm() / (other - right).norm():.2f}" for own, other, right in triples
    ]
    size = sum(each.nbytes for each in operands) / 2**20
    print(f"  The gradients are {size:.1f} MiB of that. Their errors are {errors} times torch's.")


def drawn(*shape: int, scale: float = 1) -> Tensor:
    return (scale * torch.randn(shape, device="cuda")).bfloat16().requires_grad_()


def fused(tokens: int, modes: Sequence[str]) -> None:
    library, x = gemmary.load(), drawn(tokens, HIDDEN)

    def gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")

    def swiglu(x: Tensor, weight: Tensor) -> Tensor:
        gate, up = functional.linear(x, weight).chunk(2, -1)
        return functional.silu(gate) * up

    weight = drawn(INTERMEDIATE, HIDDEN, scale=HIDDEN**-0.5)
    race(
        f"bias_gelu on {tokens} tokens",
        lambda x, weight, bias: library["bias_gelu"](x, weight.T, bias=bias),
        gelu,
        (x, weight, drawn(INTERMEDIATE)),
        modes,
    )
    race(
        f"swiglu on {tokens} tokens",
        lambda x, weight: library["swiglu"](x, weight.T),
        swiglu,
        (x, weight),
        modes,
    )


def training_step(tokens: int) -> None:
    """Two layers and the head, with nothing but their linear layers changed."""
    import transformers

    config = transformers.LlamaConfig(num_hidden_layers=2, vocab_size=VOCABULARY, **LLAMA_3_8B)
    with torch.device("cuda"):
        theirs = transformers.LlamaForCausalLM(config).bfloat16()
    gemmary.torch.swap_linear_layers(ours := copy.deepcopy(theirs))
    ids = torch.randint(VOCABULARY, (1, tokens), device="cuda")

    def step(model: torch.nn.Module) -> None:
        model(ids, labels=ids, use_cache=False).loss.backward()
        model.zero_grad()

    calls: dict[str, Call] = {"gemmary": partial(step, ours), "eager": partial(step, theirs)}
    print_times(f"A training step on {tokens} tokens", calls, time_calls)


def loss(tokens: int, modes: Sequence[str]) -> None:
    labels = torch.randint(VOCABULARY, (tokens,), device="cuda")

    def theirs(x: Tensor, weight: Tensor) -> Tensor:
        logits = functional.linear(x, weight)
        return functional.cross_entropy(logits.float() if logits.itemsize < 4 else logits, labels)

    race(
        f"linear_cross_entropy of {tokens} tokens",
        partial(gemmary.torch.linear_cross_entropy, labels=labels),
        theirs,
        (drawn(tokens, HIDDEN), drawn(VOCABULARY, HIDDEN, scale=HIDDEN**-0.5)),
        modes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--seed", type=int, default=0, help="It draws the token counts.")
    parser.add_argument("--mode", choices=MODES, help="The only mode of torch.compile to time.")
    options = parser.parse_args()
    modes = [options.mode] if options.mode else MODES
    odd_counts = random.Random(options.seed).sample(range(1025, 8192, 2), 2)
    torch.manual_seed(0)
    for tokens in (4096, *odd_counts) if "fused" in options.parts else ():
        fused(tokens, modes)
    for tokens in (2048, min(odd_counts)) if "step" in options.parts else ():
        training_step(tokens)
    if "loss" in options.parts:
        loss(8192, modes)


if __name__ == "__main__":
    main()
