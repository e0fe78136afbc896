"""Quantises a language model to four bits, saves it, loads it again and has it answer a question.

    python examples/quantise_model.py [--device emulator] [--model NAME] [--element u4]

It needs transformers. The model is SmolLM2-135M-Instruct unless another is named, and the
perplexity is of the Zen of Python, which comes with the interpreter.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
from typing import Any

import torch
import transformers

import gemmary.torch
import gemmary.transformers

QUESTION = "What is the capital of France?"


def perplexity(logits: Any, ids: Any) -> float:
    return float(torch.nn.functional.cross_entropy(logits[0, :-1].float(), ids[0, 1:]).exp())


def report(title: str, model: Any, logits: Any, ids: Any) -> None:
    megabytes = model.get_memory_footprint() / 2**20
    print(f"{title}: {megabytes:.0f} MiB, and a perplexity of {perplexity(logits, ids):.1f}.")


def dequantised(original: Any, quantised: Any) -> Any:
    """A copy of the original in plain torch and f32, with the quantised model's values."""
    reference = copy.deepcopy(original).float()
    for name, layer in quantised.named_modules():
        if isinstance(weight := getattr(layer, "weight", None), gemmary.Quantized):
            reference.get_submodule(name).weight.data = weight.dequantize().T
    return reference


def distance(logits: Any, expected: Any) -> float:
    return float((logits.float() - expected).norm() / expected.norm())


def answer(model: Any, tokenizer: Any, most_tokens: int) -> str:
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**prompt.to(model.device), max_new_tokens=most_tokens, do_sample=False)
    return str(tokenizer.decode(ids[0, prompt.input_ids.shape[1] :], skip_special_tokens=True))


def quantise(original: Any, ids: Any, device: str, element: str) -> Any:
    """The model after its way through a folder, once it is known to compute what it should."""
    report("Before", original, original(ids).logits, ids)
    # The head shares the embedding's weight, so quantising it would only add memory.
    model = copy.deepcopy(original)
    count = gemmary.torch.swap_linear_layers(model.base_model, device, quantize=element)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        model = gemmary.transformers.from_pretrained(folder, runs_on=device)
    report(f"With {count} layers in {element}", model, logits := model(ids).logits, ids)

    reference = dequantised(original, model)
    exact = reference(ids).logits
    ours, theirs = distance(logits, exact), distance(reference.bfloat16()(ids).logits, exact)
    print(f"Its logits are {ours:.2%} from the dequantised weights' in f32. In bf16, torch's")
    print(f"are {theirs:.2%} from them.")
    assert ours < 2 * theirs
    return model


@torch.no_grad()  # type: ignore[untyped-decorator]
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--element", default="u4")
    parser.add_argument("--answer-tokens", type=int, default=16)
    options = parser.parse_args()
    place = "cpu" if options.device.startswith("emulator") else options.device
    original = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.bfloat16
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    text = subprocess.check_output([sys.executable, "-m", "this"], text=True)
    ids = tokenizer(text, return_tensors="pt").input_ids.to(place)
    model = quantise(original.to(place), ids, options.device, options.element)
    print(QUESTION, answer(model, tokenizer, options.answer_tokens))


if __name__ == "__main__":
    main()
