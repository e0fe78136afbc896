"""torch's linear layer, on gemmary's kernels."""

from typing import Any

import torch

from gemmary import preparing
from gemmary.api import call_stock
from gemmary.integrations.dispatch import is_watching
from gemmary.loading import BIAS_ADD, MATMUL, stock_dispatcher
from gemmary.runtime.arrays.libraries import Watched
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import REMEMBERED_KEYS
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import read_arguments

__all__ = ["Linear", "prepare", "swap_linear_layers"]

_is_autocasting = torch._C._is_any_autocast_enabled
_EXECUTABLES: dict[object, Executable] = {}
"""By a layer's device, and the key of its input and its parameters as they are stored."""


class Linear(torch.nn.Linear):  # type: ignore[misc]
    """`torch.nn.Linear`, with the same parameters. `runs_on` is a `device` of `gemmary.load`."""

    def __init__(self, *arguments: Any, runs_on: Any = "cuda", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.runs_on = runs_on

    def forward(self, input: Any) -> Any:
        if is_watching(torch) or _is_autocasting():
            return self._forward_by_views(input)
        try:
            # A parametrised or a pruned layer has no such parameter.
            weight, bias = self._parameters["weight"], self._parameters["bias"]
            key, values, owners = read_arguments({"a": input, "b": weight, "c": bias})
        except (KeyError, Watched):
            return self._forward_by_views(input)
        # Transposing the weight would cost a quarter of the call, and changes no address.
        if (executable := _EXECUTABLES.get((self.runs_on, key))) is None:
            if _needs_flattening(input):
                return self._forward_by_views(input)
            function, given = self._call(input)
            executable = stock_dispatcher(function, self.runs_on).compile(read_arguments(given)[0])
            remember(_EXECUTABLES, (self.runs_on, key), executable, REMEMBERED_KEYS)
        return executable.run({}, values, owners, None)

    def _forward_by_views(self, input: Any) -> Any:
        """The same, in steps that torch can follow."""
        is_flattened = _needs_flattening(input)
        function, given = self._call(input.flatten(0, -2) if is_flattened else input)
        d = call_stock(function, self.runs_on, given)
        return d.view(*input.shape[:-1], self.out_features) if is_flattened else d

    def _call(self, x: Any) -> tuple[str, dict[str, Any]]:
        """The stock function for that input, and its arguments."""
        weight, bias, place = self.weight, self.bias, "cuda" if x.is_cuda else "cpu"
        if torch.is_autocast_enabled(place) and x.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(place)
            x, weight = x.to(dtype), weight.to(dtype)
            bias = None if bias is None else bias.to(dtype)
        if bias is None:
            return MATMUL, {"a": x, "b": weight.T}
        # A per-column input waits in shared memory, where `c` is fetched for every row.
        is_half = x.dtype in (torch.float16, torch.bfloat16) and bias.dim() == 1
        if is_half and x.dtype == weight.dtype == bias.dtype:
            return BIAS_ADD, {"a": x, "b": weight.T, "bias": bias}
        return MATMUL, {"a": x, "b": weight.T, "c": bias}


def _needs_flattening(x: Any) -> bool:
    """One product of all the rows is worth a copy, if their strides ask for one."""
    return bool(x.dim() > 2 and not x.is_contiguous())


def swap_linear_layers(model: torch.nn.Module, runs_on: Any = "cuda") -> int:
    """Turns each `torch.nn.Linear` in `model` into ours, in place, and returns how many.

    Parameters, hooks and state dicts stay as they were. Subclasses are left alone.
    """
    layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    for layer in layers:
        layer.__class__, layer.runs_on = Linear, runs_on
    return len(layers)


def prepare(model: torch.nn.Module, max_m: int) -> None:
    """Compiles and loads all that the model's gemmary layers need for 1 to `max_m` tokens.

    Call it once the model is on its device and has its dtype, and under autocast if the model will
    run under that. It covers the forward pass.
    """

    def example(layer: Linear) -> tuple[Any, dict[str, Any]]:
        function, given = layer._call(layer.weight.new_empty(2, layer.in_features))
        return stock_dispatcher(function, layer.runs_on), given

    layers = (layer for layer in model.modules() if isinstance(layer, Linear))
    preparing.prepare(map(example, layers), max_m)
