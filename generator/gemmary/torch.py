"""torch's linear layer, on gemmary's kernels."""

from typing import Any

import torch

from gemmary.api import matmul

__all__ = ["Linear", "swap_linear_layers"]


class Linear(torch.nn.Linear):  # type: ignore[misc]
    """`torch.nn.Linear`, with the same parameters. `runs_on` is a `device` of `gemmary.load`."""

    def __init__(self, *arguments: Any, runs_on: Any = "cuda", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.runs_on = runs_on

    def forward(self, input: Any) -> Any:
        operands = [input, self.weight, self.bias]
        if torch.is_autocast_enabled(place := input.device.type) and input.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(place)
            operands = [each if each is None else each.to(dtype) for each in operands]
        x, weight, bias = operands
        rows = x if x.dim() == 2 else x.flatten(0, -2) if x.dim() > 2 else x[None]
        d = matmul(rows, weight.T, c=bias, device=self.runs_on)
        return d if x.dim() == 2 else d.view(*x.shape[:-1], self.out_features)


def swap_linear_layers(model: torch.nn.Module, runs_on: Any = "cuda") -> int:
    """Turns each `torch.nn.Linear` in `model` into ours, in place, and returns how many.

    Parameters, hooks and state dicts stay as they were. Subclasses are left alone.
    """
    layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    for layer in layers:
        layer.__class__, layer.runs_on = Linear, runs_on
    return len(layers)
