"""all-MiniLM-L6-v2 with its linear layers on gemmary, beside the same model on torch alone.

pip install torch transformers
python examples/sentence_embeddings.py [--device emulator] [--model FOLDER]
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import gemmary.torch

SENTENCES = [
    "The cat sleeps on the windowsill.",
    "A kitten is napping by the window.",
    "Matrix products dominate the cost of a transformer.",
    "Tomorrow's forecast is for heavy rain and a strong wind from the west.",
]


def embed(model: Any, tokens: Any) -> Any:
    mask = tokens["attention_mask"][..., None]
    means = (model(**tokens).last_hidden_state.float() * mask).sum(1) / mask.sum(1)
    return torch.nn.functional.normalize(means)


def milliseconds(calls: list[Callable[[], object]]) -> list[float]:
    def once(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    return [
        statistics.median(t) for t in zip(*([*map(once, calls)] for _ in range(31)), strict=True)
    ]


@torch.inference_mode()  # type: ignore[untyped-decorator]
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    place = "cuda" if options.device == "cuda" else "cpu"

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    theirs = AutoModel.from_pretrained(options.model).to(place, torch.float16)
    ours = copy.deepcopy(theirs)
    swapped = gemmary.torch.swap_linear_layers(ours, runs_on=options.device)

    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt").to(place)
    cosine = float((embed(ours, tokens) * embed(theirs, tokens)).sum(1).min())
    print(f"{swapped} layers swapped. The least cosine with torch's embeddings is {cosine:.6f}.")
    if not cosine >= 0.999:
        sys.exit("The embeddings differ.")

    for texts in (SENTENCES, [" ".join(SENTENCES * 3)] * 256) if place == "cuda" else ():
        tokens = tokenizer(texts, padding=True, return_tensors="pt").to(place)
        times = milliseconds([partial(embed, model, tokens) for model in (ours, theirs)])
        count, length = tokens["input_ids"].shape
        print(
            f"{count} texts of {length} tokens: gemmary {times[0]:.2f} ms, torch {times[1]:.2f} ms"
        )


if __name__ == "__main__":
    main()
