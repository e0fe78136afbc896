"""torch's linear layer and a language model's loss, on gemmary's kernels."""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary import preparing
from gemmary.api import call_stock, load
from gemmary.cross_entropy import linear_cross_entropy
from gemmary.errors import OperandError, Status
from gemmary.integrations.dispatch import is_watching
from gemmary.integrations.torch_linear import RecordedLinear, linear, stock_call
from gemmary.library import Library, Operation
from gemmary.linear_products import LinearProduct, linear_products
from gemmary.loading import Location, stock_dispatcher
from gemmary.runtime.arrays.libraries import Watched
from gemmary.runtime.dispatcher import Dispatcher

__all__ = ["Linear", "linear_cross_entropy", "prepare", "swap_linear_layers"]

_is_autocasting = torch._C._is_any_autocast_enabled


class Linear(torch.nn.Linear):  # type: ignore[misc]
    """`torch.nn.Linear`, with the same parameters. `runs_on` is a `device` of `gemmary.load`."""

    _products: Mapping[str, LinearProduct] | None = None
    """A library's, by dtype, which take the place of the stock ones."""

    def __init__(self, *arguments: Any, runs_on: Any = "cuda", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.runs_on = runs_on

    def forward(self, input: Any) -> Any:
        if is_watching(torch) or self._products or _needs_flattening(input):
            return self._forward_by_views(input)
        try:
            operands = input, self._parameters["weight"], self._parameters["bias"]
        except KeyError:
            # A parametrised or a pruned layer has no such parameter.
            operands = input, self.weight, self.bias
        if _is_autocasting():
            operands = _autocast(*operands)
        if torch.is_grad_enabled() and RecordedLinear.takes(*operands):
            return RecordedLinear.apply(*operands, self.runs_on)
        try:
            return linear(*operands, self.runs_on)
        except Watched:
            return self._forward_by_views(input)

    def _forward_by_views(self, input: Any) -> Any:
        """The same, in steps that torch can follow."""
        is_flattened = _needs_flattening(input)
        function, given = self._call(input.flatten(0, -2) if is_flattened else input)
        d = (
            call_stock(function, self.runs_on, given)
            if isinstance(function, str)
            else function(**given)
        )
        return d.view(*input.shape[:-1], self.out_features) if is_flattened else d

    def _call(self, x: Any) -> tuple[str | Operation, dict[str, Any]]:
        """The stock function or the library's operation for that input, and its arguments."""
        x, weight, bias = _autocast(x, self.weight, self.bias)
        if not self._products:
            return stock_call(x, weight, bias)
        operation, element, keyword = _product_for(x.dtype, self._products)
        biases = {} if bias is None else {keyword: bias}
        return operation, {"a": x, "b": weight.T, "output": element, **biases}

    def _dispatcher(self, function: str | Operation) -> Dispatcher:
        if isinstance(function, str):
            return stock_dispatcher(function, self.runs_on)
        return function._dispatcher


def _autocast(x: Any, weight: Any, bias: Any) -> tuple[Any, Any, Any]:
    place = "cuda" if x.is_cuda else "cpu"
    if not torch.is_autocast_enabled(place) or x.dtype == torch.float64:
        return x, weight, bias
    dtype = torch.get_autocast_dtype(place)
    return x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


def _product_for(dtype: Any, products: Mapping[str, LinearProduct]) -> LinearProduct:
    if (name := str(dtype).removeprefix("torch.")) not in products:
        message = f"The input is {name}, but this layer's library has only {', '.join(products)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return products[name]


def _needs_flattening(x: Any) -> bool:
    """One product of all the rows is worth a copy, if their strides ask for one."""
    return bool(x.dim() > 2 and not x.is_contiguous())


def swap_linear_layers(
    model: torch.nn.Module, runs_on: Any = "cuda", *, library: Library | Location | None = None
) -> int:
    """Turns each `torch.nn.Linear` in `model` into ours, in place, and returns how many.

    Parameters, hooks and state dicts stay as they were. Subclasses are left alone. With a
    `library`, or a file to load one from, the layers run on its plain and biased products.
    """
    layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    products = {}
    if library is not None:
        loaded = library if isinstance(library, Library) else load(library, device=runs_on)
        for has_bias in sorted({layer.bias is not None for layer in layers}):
            products[has_bias] = _products_in(loaded, has_bias)
    for layer in layers:
        layer.__class__, layer.runs_on = Linear, runs_on
        layer._products = products.get(layer.bias is not None)
    return len(layers)


def _products_in(library: Library, has_bias: bool) -> dict[str, LinearProduct]:
    if not (found := linear_products(library, has_bias)):
        kind, formula = ("biased", "acc + bias") if has_bias else ("plain", "acc")
        remedy = f"Add an operation with `d: {formula}`, or with the default epilogue"
        message = f"The model needs a {kind} product, and the library has none. {remedy}."
        raise OperandError(Status.NOT_SUPPORTED, message)
    return found


def prepare(model: torch.nn.Module, max_m: int) -> None:
    """Compiles and loads all that the model's gemmary layers need for 1 to `max_m` tokens.

    Call it once the model is on its device and has its dtype, and under autocast if the model will
    run under that. It covers the forward pass.
    """

    def example(layer: Linear) -> tuple[Any, dict[str, Any]]:
        function, given = layer._call(layer.weight.new_empty(2, layer.in_features))
        return layer._dispatcher(function), given

    layers = (layer for layer in model.modules() if isinstance(layer, Linear))
    preparing.prepare(map(example, layers), max_m)
