"""A Llama layer in four products and an attention, checked against transformers' own.

    pip install torch transformers
    python examples/llama_layer.py [--device emulator]

RMSNorm, the rotary embedding, SwiGLU and the residuals are all in the epilogues of
llama_layer.yaml.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaModel

import gemmary

TOKENS = 37

Attend = Callable[[Tensor, Tensor], Tensor]
"""Takes the queries, and the keys followed by the values, each as (heads, tokens, size)."""


def attend_causally(queries: Tensor, keys_and_values: Tensor) -> Tensor:
    keys, values = keys_and_values[None].chunk(2, dim=1)
    return torch.nn.functional.scaled_dot_product_attention(
        queries[None], keys, values, is_causal=True, enable_gqa=True
    )[0]


class FusedLayer:
    """One of transformers' `LlamaDecoderLayer`s, in bf16, for one sequence of tokens."""

    def __init__(self, layer: Any, library: gemmary.Library) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.library, self.epsilon = library, layer.input_layernorm.variance_epsilon
        self.size, self.query_heads = attention.head_dim, attention.config.num_attention_heads
        # A norm's weight scales the columns of what follows it, once and for all.
        weights = torch.cat(
            [attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight]
        )
        self.heads = (weights * layer.input_layernorm.weight).unflatten(0, (-1, self.size)).mT
        norm = layer.post_attention_layernorm.weight
        self.gate_and_up = (mlp.gate_proj.weight * norm).T, (mlp.up_proj.weight * norm).T
        self.output, self.down = attention.o_proj.weight.T, mlp.down_proj.weight.T
        self.turns = torch.ones(len(self.heads), 1, dtype=torch.int32, device=weights.device)
        self.turns[-attention.config.num_key_value_heads :] = 0

    def __call__(
        self, x: Tensor, squares: Tensor, cosine: Tensor, sine: Tensor, attend: Attend
    ) -> tuple[Tensor, Tensor]:
        """The residual stream and its rows' sums of squares, from those before the layer."""
        heads = x.new_empty(len(x), len(self.heads), self.size).transpose(0, 1)
        first, second = heads.chunk(2, dim=-1)
        self.library["rotary_projection"](
            x,
            self.heads,
            squares=squares,
            epsilon=self.epsilon,
            turns=self.turns,
            cosine=cosine[:, : self.size // 2],
            sine=sine[:, : self.size // 2],
            out=first,
            outputs={"second": second},
        )
        attended = attend(heads[: self.query_heads], heads[self.query_heads :])
        add_to_stream = self.library["residual_projection"]
        x, sums = add_to_stream(attended.transpose(0, 1).flatten(1), self.output, residual=x)
        gated = self.library["gated_projection"](x, self.gate_and_up, **sums, epsilon=self.epsilon)
        x, sums = add_to_stream(gated, self.down, residual=x)
        return x, sums["squares"]


def load_library(device: str) -> gemmary.Library:
    return gemmary.load(Path(__file__).with_suffix(".yaml"), device=device)


def random_model(**sizes: int) -> Any:
    """A Llama with no last norm. Its other norms have weights that are not all 1."""
    model = LlamaModel(LlamaConfig(vocab_size=8, **sizes)).bfloat16()
    model.norm = torch.nn.Identity()
    for name, weight in model.named_parameters():
        if "layernorm" in name:
            weight.uniform_(0.5, 1.5)
        else:
            weight.normal_(0, weight.shape[1] ** -0.5)
    return model


@torch.no_grad()  # type: ignore[untyped-decorator]
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    device = parser.parse_args().device
    torch.set_default_device("cuda" if device == "cuda" else "cpu")
    torch.manual_seed(0)

    model = random_model(
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    embedded = torch.randn(1, TOKENS, 256, dtype=torch.bfloat16)
    cosine, sine = model.rotary_emb(embedded, torch.arange(TOKENS)[None])

    library, x = load_library(device), embedded[0]
    squares = x.float().square().sum(1)
    for layer in model.layers:
        x, squares = FusedLayer(layer, library)(x, squares, cosine[0], sine[0], attend_causally)

    theirs = model(inputs_embeds=embedded).last_hidden_state[0]
    exact = model.float()(inputs_embeds=embedded.float()).last_hidden_state[0]
    error, their_error = (float((each - exact).norm() / exact.norm()) for each in (x, theirs))
    print(
        f"Two layers are {error:.4f} from transformers in f32. Its own bf16 is {their_error:.4f}."
    )
    if not error <= 1.5 * their_error:
        sys.exit("The layers differ.")


if __name__ == "__main__":
    main()
