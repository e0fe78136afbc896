"""Trains a small network to read digits, with every product, forward and backward, on gemmary.

    pip install torch scikit-learn
    python examples/train_digits.py [--device emulator]

The data is Alpaydin and Kaynak's Optical Recognition of Handwritten Digits, from scikit-learn.
"""

import argparse
import sys

import torch
from sklearn.datasets import load_digits

import gemmary.torch

STEPS, BATCH, HELD_OUT = 120, 64, 300

HIDDEN_LAYER = gemmary.Manifest.model_validate(
    {
        "operations": {
            "linear_relu": {
                "element": "f32",
                "layout_b": "col",
                "epilogue": {"inputs": {"bias": "per_column"}, "d": "relu(acc + bias)"},
            }
        }
    }
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    device = parser.parse_args().device
    torch.set_default_device("cuda" if device == "cuda" else "cpu")
    torch.manual_seed(0)

    digits = load_digits()
    pixels, labels = torch.tensor(digits.data).float() / 16, torch.tensor(digits.target)
    linear_relu = gemmary.load(HIDDEN_LAYER, device=device)["linear_relu"]
    hidden, last = torch.nn.Linear(64, 64), gemmary.torch.Linear(64, 10, runs_on=device)

    def logits(x: torch.Tensor) -> torch.Tensor:
        return last(linear_relu(x, hidden.weight.T, bias=hidden.bias))

    optimizer = torch.optim.Adam([*hidden.parameters(), *last.parameters()], lr=0.01)
    for rows in torch.randint(HELD_OUT, len(labels), (STEPS, BATCH)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(pixels[rows]), labels[rows]).backward()
        optimizer.step()

    right = int((logits(pixels[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum())
    print(f"After {STEPS} steps it reads {right} of {HELD_OUT} unseen digits correctly.")
    if right < 0.85 * HELD_OUT:
        sys.exit("It has not learnt.")


if __name__ == "__main__":
    main()
