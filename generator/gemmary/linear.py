"""torch's linear layer, on gemmary's kernels."""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, Status
from gemmary.integrations.dispatch import call_stock, is_watching
from gemmary.integrations.torch_autocast import linear_under_autocast
from gemmary.integrations.torch_inputs import unusual_forward
from gemmary.integrations.torch_linear import RecordedLinear, linear, stock_call
from gemmary.library import Operation
from gemmary.linear_products import LinearProduct
from gemmary.loading import stock_dispatcher
from gemmary.runtime.arrays.libraries import Watched
from gemmary.runtime.dispatcher import Dispatcher

is_autocasting = torch._C._is_any_autocast_enabled


class Linear(torch.nn.Linear):  # type: ignore[misc]
    """`torch.nn.Linear`, with the same parameters. `runs_on` is a `device` of `gemmary.load`."""

    _products: Mapping[str, LinearProduct] | None = None
    """A library's, by dtype, which take the place of the stock ones."""

    def __init__(self, *arguments: Any, runs_on: Any = "cuda", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.runs_on = runs_on

    def forward(self, input: Any) -> Any:
        if forward := unusual_forward(input):
            return forward(self, input)
        if is_watching(torch) or self._products or _needs_flattening(input):
            return self._forward_by_views(input)
        try:
            operands = input, self._parameters["weight"], self._parameters["bias"]
        except KeyError:
            # A parametrised or a pruned layer has no such parameter.
            operands = input, self.weight, self.bias
        if is_autocasting():
            operands = linear_under_autocast(*operands)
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
        x, weight, bias = linear_under_autocast(x, self.weight, self.bias)
        if not self._products:
            return stock_call(x, weight, bias)
        operation, element, keyword = _product_for(x.dtype, self._products)
        biases = {} if bias is None else {keyword: bias}
        return operation, {"a": x, "b": weight.T, "output": element, **biases}

    def _example(self) -> Any:
        """An input like those that it will be given."""
        return self.weight.new_empty(2, self.in_features)

    def _dispatcher(self, function: str | Operation) -> Dispatcher:
        if isinstance(function, str):
            return stock_dispatcher(function, self.runs_on)
        return function._dispatcher


def _product_for(dtype: Any, products: Mapping[str, LinearProduct]) -> LinearProduct:
    if (name := str(dtype).removeprefix("torch.")) not in products:
        message = f"The input is {name}, but this layer's library has only {', '.join(products)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return products[name]


def _needs_flattening(x: Any) -> bool:
    """One product of all the rows is worth a copy, if their strides ask for one."""
    return bool(x.dim() > 2 and not x.is_contiguous())
