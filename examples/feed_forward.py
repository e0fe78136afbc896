"""distilgpt2's first feed-forward layer, on real text, through `linear_gelu`.

    pip install torch transformers
    python examples/feed_forward.py

For a GPU machine with no network, `--save layer.pt` elsewhere and `--layer layer.pt` there.
"""

import argparse
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

import gemmary

# The opening of Jane Austen's Pride and Prejudice (1813).
TEXT = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife. However little known the feelings or views of such a man may be "
    "on his first entering a neighbourhood, this truth is so well fixed in the minds of the "
    "surrounding families, that he is considered as the rightful property of some one or other "
    "of their daughters."
)


def capture_layer() -> dict[str, Any]:
    """The layer's weights, and the activations that reach it, as f16."""
    from transformers import AutoModel, AutoTokenizer

    name = "distilbert/distilgpt2"
    model = AutoModel.from_pretrained(name)
    layer = model.h[0].mlp.c_fc
    # GPT-2 stores weights as (in, out); torch.nn.Linear, like the manifest, has (out, in).
    captured = {"weight": layer.weight.T.contiguous(), "bias": layer.bias}
    layer.register_forward_pre_hook(lambda _, inputs: captured.update(x=inputs[0][0]))
    model(**AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt"))
    return {key: tensor.detach().half() for key, tensor in captured.items()}


def torch_layer(x: Any, weight: Any, bias: Any) -> Any:
    return torch.nn.functional.gelu(torch.nn.functional.linear(x, weight, bias), approximate="tanh")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    parser.add_argument("--save", type=Path, help="only write the layer to this file")
    parser.add_argument("--layer", type=Path, help="read the layer from this file")
    options = parser.parse_args()

    layer = torch.load(options.layer) if options.layer else capture_layer()
    if options.save:
        torch.save(layer, options.save)
        return
    place = "cuda" if options.device == "cuda" else "cpu"
    x, weight, bias = (layer[key].to(place) for key in ("x", "weight", "bias"))

    manifest = files("gemmary") / "manifests/examples/linear_gelu.yaml"
    library = gemmary.load(manifest, device=options.device)
    ours = library["linear_gelu"](x, weight.T, bias=bias)

    exact = torch_layer(x.double(), weight.double(), bias.double())
    results = {"gemmary": ours, "torch": torch_layer(x, weight, bias)}
    errors = {name: float((d - exact).norm() / exact.norm()) for name, d in results.items()}
    print(f"{len(x)} tokens through a {weight.shape[1]} by {weight.shape[0]} layer, in f16")
    for name, error in errors.items():
        print(f"{name:8} relative error against f64: {error:.1e}")
    if not errors["gemmary"] <= 2**-11:
        sys.exit("That is more than one rounding to f16.")


if __name__ == "__main__":
    main()
