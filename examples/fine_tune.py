"""Fine-tunes a pretrained language model twice, on torch and on gemmary, and compares the losses.

    python examples/fine_tune.py [--device emulator] [--model NAME]

It needs transformers. The text is this file, and the model is SmolLM2-135M unless another is named.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import gemmary.torch

STEPS, TOKENS = 50, 128


def plain_loss(hidden: Any, weight: Any, labels: Any) -> Any:
    return torch.nn.functional.cross_entropy((hidden @ weight.T).float(), labels)


def train(model: Any, ids: Any, loss_of: Callable[..., Any], tokens: int) -> Iterator[float]:
    """Each step's loss, under autocast, on windows that move through the text."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step in range(STEPS):
        start = step * tokens // 2 % (len(ids) - tokens)
        window = ids[start : start + tokens + 1]
        with torch.autocast(ids.device.type, torch.bfloat16):
            hidden = model.base_model(window[None, :-1], use_cache=False).last_hidden_state
            loss = loss_of(hidden[0], model.lm_head.weight, window[1:])
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield loss.item()


def compare(model: Any, ids: Any, device: str, tokens: int = TOKENS) -> None:
    gemmary.torch.swap_linear_layers(swapped := copy.deepcopy(model), runs_on=device)
    fused_loss = partial(gemmary.torch.linear_cross_entropy, runs_on=device)
    runs = train(swapped, ids, fused_loss, tokens), train(model, ids, plain_loss, tokens)
    gaps = []
    for step, (ours, theirs) in enumerate(zip(*runs, strict=True), 1):
        gaps.append(abs(ours / theirs - 1))
        if step == 1 or step % 10 == 0:
            print(f"Step {step:2}: the loss is {ours:.4f}, and torch's is {theirs:.4f}.")
    print(f"The two differ by {sum(gaps) / len(gaps):.2%} on average, and {max(gaps):.2%} at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    device, name = options.device, options.model
    place = "cpu" if device.startswith("emulator") else device
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(place)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(Path(__file__).read_text(), return_tensors="pt").input_ids[0]
    compare(model, ids.to(place), device)


if __name__ == "__main__":
    main()
