"""A mixture-of-experts layer in torch: a sort, two grouped products and a sum."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from gemmary.api import grouped_matmul
from gemmary.errors import invalid, unsupported, wrong_type
from gemmary.hardware.elements import ARRAY_ELEMENTS
from gemmary.integrations.dispatch import call_stock
from gemmary.integrations.routing import sort_ids, spread_rows, sum_rows
from gemmary.integrations.torch_autocast import autocast_dtype
from gemmary.linear import is_autocasting
from gemmary.loading import ROUTE, SPREAD_ROWS, SUM_ROWS
from gemmary.runtime.arrays.namespace import dtype_name
from gemmary.runtime.quantized import Quantized, assembled

SWIGLU = "silu(acc_left) * acc_right"
_WEIGHT = "routing_weight"
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def experts(
    x: Any,
    expert_ids: Any,
    routing_weights: Any,
    gate_up: Any,
    down: Any,
    *,
    epilogue: Any = SWIGLU,
    down_bias: Any = None,
    runs_on: Any = "cuda",
    **inputs: Any,
) -> Any:
    """Sends each token through some experts, and adds up their results under its routing weights.

    `x` is `(tokens, hidden)`, and `expert_ids` and `routing_weights` are `(tokens, top_k)`. An id
    outside the range stands for no expert. `gate_up` is `(groups, 2 * inner, hidden)`, or a tuple
    of its halves, and `down` is `(groups, hidden, inner)`. Either may be a `Quantized` of those
    matrices, or of their transposes. `down_bias` is `(groups, hidden)`.

    `epilogue` is the activation, as `gemmary.matmul` takes one, and other keywords are its inputs.
    One that is `(groups, inner)` has a row for each expert. `runs_on` is a `device` of
    `gemmary.load`.
    """
    _check(x, expert_ids, routing_weights)
    if is_autocasting() and (dtype := autocast_dtype(x)):
        x, gate_up, down = _cast((x, gate_up, down), dtype)
    tokens, top_k, hidden = x.reshape(-1, x.shape[-1]), expert_ids.shape[-1], x.shape[-1]
    first, second = _as_b("gate_up", gate_up, hidden, 2), _as_b("down", down, hidden, 1)
    ids, weights = expert_ids.reshape(-1), routing_weights.reshape(-1)
    weights, ends, gather, places = _Route.apply(weights, ids, second.shape[0], top_k, runs_on)

    # The weight multiplies the narrower of the two products, where its gradient is cheapest too.
    multiply = partial(grouped_matmul, offsets=ends, device=runs_on)
    weight = {_WEIGHT: weights[None, :, None]}
    activation, inputs = _weighted(epilogue, inputs)
    inner = multiply(tokens, first, gather=gather, epilogue=activation, **weight, **inputs)
    if down_bias is None:
        rows = multiply(inner, second)
    else:
        biased = f"acc + {_WEIGHT} * down_bias"
        rows = multiply(inner, second, epilogue=biased, down_bias=_by_group(down_bias), **weight)
    return _Combine.apply(rows, places, top_k, runs_on).reshape(x.shape)


def _check(x: Any, ids: Any, weights: Any) -> None:
    for name, each in (("x", x), ("expert_ids", ids), ("routing_weights", weights)):
        if not torch.is_tensor(each):
            raise wrong_type(f"{name} is a {type(each).__name__}. Pass a tensor.")
    if x.ndim < 2 or ids.shape[:-1] != x.shape[:-1] or ids.shape[-1] == 0:
        shapes = f"x has shape {tuple(x.shape)} and expert_ids {tuple(ids.shape)}"
        raise invalid(f"{shapes}. Pass (tokens, hidden) and (tokens, top_k), with a top_k from 1.")
    if weights.shape != ids.shape:
        shapes = f"routing_weights has shape {tuple(weights.shape)}"
        raise invalid(f"{shapes}, but expert_ids has {tuple(ids.shape)}. Make them the same.")
    if ids.dtype not in (torch.int32, torch.int64):
        raise wrong_type(f"expert_ids holds {dtype_name(ids)}. Pass int32 or int64.")
    for name, each in (("x", x), ("routing_weights", weights)):
        if each.dtype not in _FLOATS:
            raise wrong_type(f"{name} holds {dtype_name(each)}. Pass floats of 16 bits or more.")


def _cast(operand: Any, dtype: Any) -> Any:
    if isinstance(operand, tuple):
        return tuple(_cast(each, dtype) for each in operand)
    return operand.to(dtype) if getattr(operand, "dtype", None) in _FLOATS[:3] else operand


def _as_b(name: str, weights: Any, hidden: int, axis: int) -> Any:
    """The transposes of some weights, whose `axis` is `hidden` long."""
    if isinstance(weights, tuple):
        return tuple(_as_b(name, each, hidden, axis) for each in weights)
    shape = tuple(getattr(weights, "shape", ()))
    fits = len(shape) == 3 and shape[axis] == hidden
    if isinstance(weights, Quantized) and len(shape) == 3:
        # Of a square one, only the layout says which way K runs.
        if shape[3 - axis] == hidden and (not fits or weights._blocking.layout == "col"):
            return weights
        if fits:
            return assembled(weights._blocking.transposed(), weights._arrays)
    if not fits or not torch.is_tensor(weights):
        wanted = f"(groups, {hidden}, inner)" if axis == 1 else f"(groups, 2 * inner, {hidden})"
        raise invalid(f"{name} has shape {shape}, but x needs a tensor of {wanted}.")
    return weights.mT


def _weighted(epilogue: Any, inputs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The activation times each row's routing weight, and its inputs."""
    declaration = {"d": epilogue} if isinstance(epilogue, str) else epilogue
    declaration = declaration if isinstance(declaration, Mapping) else declaration.model_dump()
    if not declaration.get("d") or declaration.get("outputs"):
        raise unsupported("An expert's activation needs a `d`, and can have no other outputs.")
    declared, d = declaration.get("inputs") or (), f"({declaration['d']}) * {_WEIGHT}"
    inputs = {name: each if name in declared else _by_group(each) for name, each in inputs.items()}
    return d if len(declaration) == 1 else {**declaration, "d": d}, inputs


def _by_group(value: Any) -> Any:
    """In a shape that cannot be taken for a value in each row."""
    return value[:, None] if getattr(value, "ndim", 0) == 2 else value


def _operation(function: str, like: Any, runs_on: Any) -> Any:
    return partial(call_stock, f"{function} {ARRAY_ELEMENTS[dtype_name(like)]}", runs_on)


class _Route(torch.autograd.Function):  # type: ignore[misc]
    """Sorts the slots by expert: each row's weight, the offsets, its token, and each slot's row."""

    @staticmethod
    def forward(ctx: Any, weights: Any, ids: Any, groups: int, top_k: int, runs_on: Any) -> Any:
        route = _operation(ROUTE, weights, runs_on)
        found = sort_ids(route, ids, groups, weights, weights=weights, top_k=top_k)
        ctx.save_for_backward(found["places"])
        ctx.set_materialize_grads(False)
        ctx.runs_on = runs_on
        return found["sorted_weights"], found["ends"], found["tokens"], found["places"]

    @staticmethod
    def backward(ctx: Any, of_rows: Any, *_: Any) -> tuple[Any, ...]:
        if of_rows is None:
            return (None,) * 5
        (places,), add = ctx.saved_tensors, _operation(SUM_ROWS, of_rows, ctx.runs_on)
        return sum_rows(add, of_rows[:, None], places, places.shape[0])[:, 0], *(None,) * 4


class _Combine(torch.autograd.Function):  # type: ignore[misc]
    """Adds up each token's rows, in the order of its slots."""

    @staticmethod
    def forward(ctx: Any, rows: Any, places: Any, top_k: int, runs_on: Any) -> Any:
        ctx.save_for_backward(places)
        ctx.top_k, ctx.runs_on, add = top_k, runs_on, _operation(SUM_ROWS, rows, runs_on)
        return sum_rows(add, rows, places, rows.shape[0] // top_k, top_k)

    @staticmethod
    def backward(ctx: Any, of_tokens: Any) -> tuple[Any, ...]:
        # A row with no place lies past the last group, where no gradient is read.
        (places,), spread = ctx.saved_tensors, _operation(SPREAD_ROWS, of_tokens, ctx.runs_on)
        return spread_rows(spread, of_tokens, places, ctx.top_k), *(None,) * 3
