"""A linear layer on what is no dense tensor with memory, as `torch.nn.Linear` takes it."""

from collections.abc import Callable
from typing import Any

import torch

from gemmary.integrations.dispatch import call_stock
from gemmary.integrations.torch_autocast import linear_under_autocast
from gemmary.integrations.torch_linear import stock_call

Forward = Callable[[Any, Any], Any]
"""Takes a layer and its input."""


def unusual_forward(x: Any) -> Forward | None:
    """The way for such an input, or None for an ordinary one."""
    if type(x) is not torch.Tensor:
        if isinstance(x, torch.fx.Proxy):
            return _traced
        if hasattr(x, "device_mesh"):
            return _distributed
        if not isinstance(x, torch.Tensor):
            return None
    if x.is_nested:
        return _nested
    return _without_memory if x.is_meta else None


def _traced(layer: Any, x: Any) -> Any:
    """A graph of `torch.fx` calls the layer whole, or its product if it is all that is traced."""
    if path := x.tracer.path_of_module(layer):
        return x.tracer.create_proxy("call_module", path, (x,), {})
    arguments = x, layer.weight, layer.bias, layer.runs_on
    return x.tracer.create_proxy("call_function", product, arguments, {})


def product(x: Any, weight: Any, bias: Any, runs_on: Any) -> Any:
    function, given = stock_call(*linear_under_autocast(x, weight, bias))
    return call_stock(function, runs_on, given)


def _without_memory(layer: Any, x: Any) -> Any:
    """Nothing is computed, so torch can say what the result would be."""
    weight = layer.weight
    if not torch.is_tensor(weight):
        weight = x.new_empty(layer.out_features, layer.in_features)
    return torch.nn.functional.linear(x, weight, layer.bias)


def _nested(layer: Any, x: Any) -> Any:
    """One product of all the rows."""
    if x.layout == torch.jagged:
        rows, ragged = layer.forward(x.values()), x._ragged_idx
        return torch.nested.nested_tensor_from_jagged(rows, x.offsets(), x.lengths(), ragged)
    parts = x.unbind()
    rows = layer.forward(torch.cat([each.flatten(0, -2) for each in parts]))
    pairs = zip(rows.split([each.shape[:-1].numel() for each in parts]), parts, strict=True)
    return torch.nested.as_nested_tensor([d.unflatten(0, part.shape[:-1]) for d, part in pairs])


def _distributed(layer: Any, x: Any) -> Any:
    """Each rank multiplies its own shards. The weight stays where it is, and x moves to suit."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    weight, last, whole = layer.weight, x.dim() - 1, Replicate()

    def placements(of_x: Any, of_weight: Any) -> tuple[Any, ...]:
        """Along one axis of the mesh: x's and its gradient's, the same for the weight, and D's."""
        if of_weight.is_shard(0):
            return whole, Partial(), of_weight, of_weight, Shard(last)
        if of_weight.is_shard(1):
            return Shard(last), Shard(last), of_weight, of_weight, Partial()
        if of_x.is_shard() and not of_x.is_shard(last):
            return of_x, of_x, whole, Partial(), of_x
        return (whole,) * 5

    of_x, of_dx, of_weight, of_dw, of_d = zip(
        *map(placements, x.placements, weight.placements), strict=True
    )
    own_x = x.redistribute(placements=of_x).to_local(grad_placements=of_dx)
    own_weight = weight.redistribute(placements=of_weight).to_local(grad_placements=of_dw)
    like = torch.empty(*x.shape[:-1], layer.out_features, device="meta")
    own_d = product(own_x, own_weight, None, layer.runs_on)
    d = DTensor.from_local(own_d, x.device_mesh, of_d, shape=like.shape, stride=like.stride())
    return d if layer.bias is None else d + layer.bias.to(d.dtype)
