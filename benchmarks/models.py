"""Times whole models in bf16 under `torch.compile`, with gemmary's backend and with Inductor's.

    python benchmarks/models.py [prefill] [decode] [step] [bert] [vit] [gpt2] [--seed N] [--cold]

Each side runs with and without CUDA graphs, and its faster way counts. The weights are random.
With `--cold`, each way compiles from empty caches. It needs a GPU and transformers.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import transformers
from beside_torch import LLAMA_3_8B, Call, time_calls
from torch._inductor.utils import fresh_cache

from gemmary.backend.compiling import backend

OURS: dict[str, dict[str, Any]] = {
    "gemmary": {"backend": backend},
    "gemmary, reduce-overhead": {"backend": backend, "mode": "reduce-overhead"},
}
THEIRS = {
    f"Inductor, {mode}": {"mode": mode} for mode in ("default", "reduce-overhead", "max-autotune")
}
LAYERS, CONTEXT = 4, 1024

Case = tuple[str, torch.nn.Module, Callable[[Any], Call]]
"""A title, a model, and what makes one step's call of that model once it is compiled."""


def inference(**given: Any) -> Callable[[Any], Call]:
    return lambda model: torch.no_grad()(lambda: model(**given))


def llama() -> torch.nn.Module:
    config = transformers.LlamaConfig(num_hidden_layers=LAYERS, vocab_size=8, **LLAMA_3_8B)
    return transformers.LlamaModel(config).bfloat16().eval()


def embedded(*rows: int) -> torch.Tensor:
    return torch.randn(*rows, LLAMA_3_8B["hidden_size"]).bfloat16()


def prefill(draw: random.Random) -> Iterator[Case]:
    model = llama()
    for tokens in draw.randrange(129, 1024, 2), draw.randrange(1025, 6000, 2):
        call = inference(inputs_embeds=embedded(1, tokens), use_cache=False)
        yield f"{LAYERS} Llama-3-8B layers on {tokens} tokens", model, call


def decode(draw: random.Random) -> Iterator[Case]:
    model = llama()

    def after_a_prompt(batch: int, compiled: Any) -> Call:
        cache = transformers.StaticCache(model.config, max_cache_len=CONTEXT)
        inference(inputs_embeds=embedded(batch, CONTEXT // 2), past_key_values=cache)(model)()
        return inference(inputs_embeds=embedded(batch, 1), past_key_values=cache)(compiled)

    for batch in 1, draw.randrange(3, 64, 2):
        title = f"{LAYERS} Llama-3-8B layers on one new token for each of {batch}"
        yield title, model, partial(after_a_prompt, batch)


def step(draw: random.Random) -> Iterator[Case]:
    model, x = llama(), embedded(1, tokens := draw.randrange(1025, 6000, 2)).requires_grad_()

    def train(compiled: Any) -> Call:
        def call() -> None:
            compiled(inputs_embeds=x, use_cache=False).last_hidden_state.backward(x.detach())
            model.zero_grad()
            x.grad = None

        return call

    yield f"A training step of {LAYERS} Llama-3-8B layers on {tokens} tokens", model, train


def on_texts(name: str, model: torch.nn.Module, count: int, draw: random.Random) -> Case:
    ids = torch.randint(1000, (count, tokens := draw.randrange(65, 384, 2)))
    call = inference(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
    return f"{name} on {count} texts of {tokens} tokens", model.bfloat16().eval(), call


def bert(draw: random.Random) -> Iterator[Case]:
    model = transformers.BertModel(transformers.BertConfig())
    for count in draw.randrange(3, 12, 2), draw.randrange(13, 64, 2):
        yield on_texts("BERT-base", model, count, draw)


def gpt2(draw: random.Random) -> Iterator[Case]:
    model = transformers.GPT2Model(transformers.GPT2Config())
    yield on_texts("GPT-2", model, draw.randrange(3, 32, 2), draw)


def vit(draw: random.Random) -> Iterator[Case]:
    model = transformers.ViTModel(transformers.ViTConfig()).bfloat16().eval()
    for count in draw.randrange(3, 12, 2), draw.randrange(13, 64, 2):
        images = torch.randn(count, 3, 224, 224).bfloat16()
        yield f"ViT-base on {count} images", model, inference(pixel_values=images)


PARTS = {part.__name__: part for part in (prefill, decode, step, bert, vit, gpt2)}


def race(case: Case, is_cold: bool) -> None:
    title, model, call_of = case
    torch.compiler.reset()
    calls, seconds = [], []
    for keywords in (OURS | THEIRS).values():
        with torch.device("cuda"):
            calls.append(
                call := as_a_step(call_of(torch.compile(model, dynamic=False, **keywords)))
            )
        start = time.perf_counter()
        with fresh_cache(delete=False) if is_cold else nullcontext():
            call()
        seconds.append(time.perf_counter() - start)
        # The next calls record any CUDA graph.
        for _ in range(2):
            call()
    times = time_calls(calls)
    ratio = min(times[len(OURS) :]) / min(times[: len(OURS)])
    print(f"{title}: {ratio:.3f} times the fastest peer", flush=True)
    for name, each, first in zip(OURS | THEIRS, times, seconds, strict=True):
        print(f"  {name:28}{each:9.1f} us, after {first:5.1f} s for the first call", flush=True)


def as_a_step(call: Call) -> Call:
    def marked() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return call()

    return marked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--seed", type=int, default=0, help="It draws the token counts.")
    parser.add_argument("--cold", action="store_true", help="Only a first case is wholly cold.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        if options.cold:
            os.environ["GEMMARY_CACHE_DIR"] = empty
        for part in options.parts:
            with torch.device("cuda"):
                cases = [*PARTS[part](random.Random(f"{options.seed} {part}"))]
            for case in cases:
                race(case, options.cold)


if __name__ == "__main__":
    main()
