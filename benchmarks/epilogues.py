"""Times what epilogues save: log-probabilities, the nearest centroid, and a whole Llama layer.

    python benchmarks/epilogues.py [scores] [nearest] [layer]

Each is checked against torch, and then timed beside eager torch and `torch.compile`. It needs a
GPU and transformers.
"""

import runpy
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from beside_torch import LLAMA_3_8B, MODES, Call, print_times
from torch import Tensor
from torch.nn import functional

import gemmary
from gemmary.profiler.timing import time_contenders

TOKENS, HEADS = 8192, ((4096, 128256), (1024, 151936))
POINTS, CENTROIDS, FEATURES = 1_000_000, 4096, 128
PROMPTS, CACHED_TOKENS = (333, 777, 2048), 2048


def report(title: str, ours: Call, eager: Call, to_compile: Call) -> None:
    """Times `ours` beside torch, in the forms that suit its eager mode and its compiler."""
    torch.compiler.reset()
    compiled = {mode: torch.compile(to_compile, mode=mode, dynamic=False) for mode in MODES}
    print_times(title, {"gemmary": ours, "eager": eager, **compiled}, time_as_graphs)


def time_as_graphs(calls: list[Call]) -> list[float]:
    return time_contenders([lambda _, call=call: call() for call in calls], [0, 1])


def scores(hidden: int, vocabulary: int) -> None:
    x = torch.randn(TOKENS, hidden, dtype=torch.bfloat16)
    weight = torch.randn(vocabulary, hidden, dtype=torch.bfloat16) / hidden**0.5
    label, token_loss = torch.randint(vocabulary, (TOKENS,)), gemmary.load()["token_loss"]

    def ours() -> Tensor:
        outputs = token_loss(x, weight.T, label=label)
        return outputs["picked"] - outputs["lse"]

    def of_logits(logits: Tensor) -> Tensor:
        return logits.gather(1, label[:, None])[:, 0] - logits.float().logsumexp(1)

    exact = of_logits(torch.mm(x, weight.T, out_dtype=torch.float32))
    torch.testing.assert_close(ours(), exact, rtol=0, atol=1e-3)
    report(
        f"Log-probabilities, {hidden} by {vocabulary}",
        ours,
        lambda: -functional.cross_entropy(x @ weight.T, label, reduction="none"),
        lambda: of_logits(x @ weight.T),
    )


def nearest() -> None:
    points, centroids = (torch.randn(n, FEATURES, dtype=torch.half) for n in (POINTS, CENTROIDS))
    norm, operation = centroids.float().square().sum(1), gemmary.load()["nearest"]
    ours, narrow = partial(operation, points, centroids.T, norm=norm), norm.half()

    for some, found in zip(points.split(2**16), ours()["cluster"].split(2**16), strict=True):
        distances = norm - 2 * some.float() @ centroids.float().T
        own = distances.gather(1, found.long()[:, None])[:, 0]
        torch.testing.assert_close(own, distances.amin(1), rtol=0, atol=1e-3)
    report(
        "The nearest centroid",
        ours,
        lambda: torch.addmm(narrow, points, centroids.T, alpha=-2).argmin(1),
        lambda: (norm - 2 * (points @ centroids.T)).argmin(1),
    )


class TorchLayer:
    """A Llama layer as a well-informed user writes it: in four products, with merged weights."""

    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        self.layer, self.heads = layer, torch.cat([each.weight for each in projections]).T
        self.gate_and_up = torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]).T

    def __call__(self, x: Tensor, cosine: Tensor, sine: Tensor, cache: Tensor | None) -> Tensor:
        def normalised(x: Tensor, norm: Any) -> Tensor:
            return functional.rms_norm(x, x.shape[1:], norm.weight, norm.variance_epsilon)

        def rotated(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return heads * cosine + torch.cat([-second, first], -1) * sine

        layer = self.layer
        heads = (normalised(x, layer.input_layernorm) @ self.heads).view(len(x), 48, -1)
        queries, keys, values = heads.transpose(0, 1).split([32, 8, 8])
        queries, keys = rotated(queries), rotated(keys)
        if cache is not None:
            cache[:8, -1:], cache[8:, -1:] = keys, values
            keys, values = cache.chunk(2)
        attended = attend(queries, keys, values).transpose(0, 1).flatten(1)
        x = x + attended @ layer.self_attn.o_proj.weight.T
        gate, up = (normalised(x, layer.post_attention_layernorm) @ self.gate_and_up).chunk(2, -1)
        return x + (functional.silu(gate) * up) @ layer.mlp.down_proj.weight.T


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(
        queries[None], keys[None], values[None], is_causal=queries.shape[1] > 1, enable_gqa=True
    )[0]


def layer() -> None:
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/llama_layer.py"))
    model = example["random_model"](num_hidden_layers=1, **LLAMA_3_8B)
    fused = example["FusedLayer"](model.layers[0], example["load_library"]("cuda"))
    for tokens in (1, *PROMPTS):
        one_step(model, fused, TorchLayer(model.layers[0]), tokens)


def one_step(model: Any, fused: Any, plain: TorchLayer, tokens: int) -> None:
    """A prompt; or one token, which joins those in a cache."""
    x = torch.randn(tokens, LLAMA_3_8B["hidden_size"], dtype=torch.bfloat16)
    cache = torch.randn(16, CACHED_TOKENS, 128, dtype=x.dtype) if tokens == 1 else None
    positions = torch.arange(tokens) + (0 if cache is None else CACHED_TOKENS - 1)
    cosine, sine = (each[0] for each in model.rotary_emb(x, positions[None]))

    def attend_to(queries: Tensor, keys_and_values: Tensor) -> Tensor:
        if cache is None:
            return attend(queries, *keys_and_values.chunk(2))
        cache[:, -1:] = keys_and_values
        return attend(queries, *cache.chunk(2))

    # The layer before leaves these, as this one does for the next.
    ours = partial(fused, x, x.float().square().sum(1), cosine, sine, attend_to)

    def theirs() -> Tensor:
        return plain(x, cosine, sine, cache)

    assert (ours()[0] - theirs()).norm() < 0.02 * theirs().norm()
    report("A decode step" if tokens == 1 else f"A layer on {tokens} tokens", ours, theirs, theirs)


def main(*parts: str) -> None:
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    for sizes in HEADS if "scores" in parts else ():
        scores(*sizes)
    if "nearest" in parts:
        nearest()
    if "layer" in parts:
        layer()


if __name__ == "__main__":
    main(*sys.argv[1:] or ("scores", "nearest", "layer"))
