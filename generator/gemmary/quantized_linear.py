"""A linear layer whose weight is quantised."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from gemmary.api import function_for
from gemmary.errors import invalid
from gemmary.integrations.torch_autocast import autocast_dtype
from gemmary.integrations.torch_inputs import unusual_forward
from gemmary.linear import Linear, is_autocasting
from gemmary.quantized_weight import QuantizedWeight, check_fit
from gemmary.quantizing import quantize
from gemmary.runtime.arrays.blocking import CODES
from gemmary.runtime.quantized import Quantized


class QuantizedLinear(QuantizedWeight, Linear):
    """A `Linear` whose `weight` is a `Quantized`, of `in_features` by `out_features`."""

    _functions: dict[object, str]

    def forward(self, input: Any) -> Any:
        forward = unusual_forward(input)
        return forward(self, input) if forward else self._forward_by_views(input)

    def _call(self, x: Any) -> tuple[str, dict[str, Any]]:
        if is_autocasting() and (dtype := autocast_dtype(x)):
            x = x.to(dtype)
        given, epilogue, bias = {"a": x, "b": self.weight}, "linear_combination", self.bias
        if bias is not None:
            given["bias"], epilogue = bias, "acc + bias"
        if torch.compiler.is_dynamo_compiling():
            return function_for(epilogue, given), given
        # Declaring the operation takes longer than calling it.
        if (key := (x.dtype, None if bias is None else bias.dtype)) not in self._functions:
            self._functions[key] = function_for(epilogue, given)
        return self._functions[key], given

    def _example(self) -> Any:
        return self._like.new_empty(2, self.in_features)

    def _hold(self, weight: Quantized) -> None:
        super()._hold(weight)
        self._functions = {}


def become_quantized(layer: Any, weight: Quantized, runs_on: Any) -> None:
    """Turns a `torch.nn.Linear` into a `QuantizedLinear`, in place, and lets its old weight go."""
    check_fit(weight, (layer.in_features, layer.out_features))
    dtype = layer._parameters.pop("weight").dtype
    layer.__class__, layer.runs_on, layer._products = QuantizedLinear, runs_on, None
    # It follows the model to another dtype or device, as the weight would have.
    like = weight._arrays[CODES].new_empty(0, dtype=dtype)
    layer.register_buffer("_like", like, persistent=False)
    layer._hold(weight)


def quantize_layers(layers: Iterable[Any], how: Any, runs_on: Any) -> None:
    """`how` is an element, or the keywords of `quantize`. Layers that share a weight still do."""
    keywords = dict(how) if isinstance(how, Mapping) else {"element": how}
    if "element" not in keywords or keywords.keys() - {"element", "block", "zero_point"}:
        raise invalid(f"quantize is {how}. It takes an element, and may add block and zero_point.")
    by_weight: dict[int, list[Any]] = {}
    for layer in layers:
        by_weight.setdefault(id(layer.weight), []).append(layer)
    for sharers in by_weight.values():
        weight = quantize(sharers[0].weight.T, **keywords, device=runs_on)
        for layer in sharers:
            become_quantized(layer, weight, runs_on)
