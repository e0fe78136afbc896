"""An eager linear layer on the stock kernels, for about as little of the host's time as torch's.

A model calls many such layers, and the general road into autograd would leave its GPU waiting.
"""

from typing import Any

import torch

from gemmary.bundle.backward import K_SUMS
from gemmary.integrations.derived import k_reducing_dispatcher
from gemmary.integrations.dispatch import dispatch
from gemmary.loading import BIAS_ADD, MATMUL, stock_dispatcher
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import REMEMBERED_KEYS
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import read_arguments

_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32, torch.float64)
_EXECUTABLES: dict[object, Executable] = {}
"""By a layer's device, and the key of its input and its parameters as they are stored."""


def stock_call(x: Any, weight: Any, bias: Any) -> tuple[str, dict[str, Any]]:
    """The stock function that is the layer, and its arguments."""
    if bias is None:
        return MATMUL, {"a": x, "b": weight.T}
    # A per-column input waits in shared memory, where `c` is fetched for every row.
    if x.dtype in _HALVES and bias.dim() == 1 and x.dtype == weight.dtype == bias.dtype:
        return BIAS_ADD, {"a": x, "b": weight.T, "bias": bias}
    return MATMUL, {"a": x, "b": weight.T, "c": bias}


def linear(x: Any, weight: Any, bias: Any, device: Any) -> Any:
    """It raises `Watched` if torch must record the call."""
    key, values, owners = read_arguments({"a": x, "b": weight, "c": bias})
    # Transposing the weight would cost a quarter of the call, and changes no address.
    if (executable := _EXECUTABLES.get((device, key))) is None:
        function, given = stock_call(x, weight, bias)
        executable = stock_dispatcher(function, device).compile(read_arguments(given)[0])
        remember(_EXECUTABLES, (device, key), executable, REMEMBERED_KEYS)
    return executable.run({}, values, owners, None)


class RecordedLinear(torch.autograd.Function):  # type: ignore[misc]
    """`linear` as a node of autograd. Its backward pass is calls that torch can follow."""

    @staticmethod
    def takes(x: Any, weight: Any, bias: Any) -> bool:
        """Whether they want gradients, and are ordinary tensors of one real float, not empty."""
        return bool(
            (weight.requires_grad or x.requires_grad)
            and type(x) is torch.Tensor
            and x.dtype == (dtype := weight.dtype) in _FLOATS
            and not x.is_meta
            and x.numel() * weight.numel()
            and weight.dim() == 2
            and (bias is None or (bias.dtype, bias.shape) == (dtype, weight.shape[:1]))
        )

    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, device: Any) -> Any:
        of_x, of_weight, _, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if of_weight else None, weight if of_x else None)
        ctx.runs_on = device
        return linear(x, weight, bias, device)

    @staticmethod
    def backward(ctx: Any, incoming: Any) -> tuple[Any, ...]:
        def product(a: Any, b: Any) -> Any:
            return dispatch(stock_dispatcher(MATMUL, ctx.runs_on), {"a": a, "b": b})

        (x, weight), (of_x, of_weight, of_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        rows = incoming.reshape(-1, incoming.shape[-1])
        found = [product(rows, weight).view(*incoming.shape[:-1], -1) if of_x else None]
        if of_weight and of_bias:
            both = k_reducing_dispatcher(element_of("x", x.dtype), "a", ctx.runs_on)
            d, outputs = dispatch(both, {"a": rows.T, "b": x.reshape(len(rows), -1)})
            return *found, d, outputs[K_SUMS], None
        found.append(product(rows.T, x.reshape(len(rows), -1)) if of_weight else None)
        return *found, product(rows.new_ones(len(rows)), rows) if of_bias else None, None
