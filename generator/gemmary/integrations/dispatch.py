"""Sends a call straight to the device, or through the framework that is watching it."""

import sys
from collections.abc import Mapping
from typing import Any

from gemmary.loading import stock_dispatcher, stock_name
from gemmary.runtime.arrays.libraries import KNOWN_ADAPTERS, Watched, is_jax_tracer
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import leaves


def _has_torch() -> bool:
    return sys.modules.get("torch") is not None


# torch.compile would walk sys.modules, and fail if another thread imported anything meanwhile.
# This is the mark that torch.compiler.assume_constant_result sets, without importing torch.
vars(_has_torch)["_dynamo_marked_constant"] = True


def is_compiling() -> bool:
    """Whether torch.compile is reading this as Python, and so all that `trace` leads to."""
    if not _has_torch():
        return False
    import torch

    # torch.compiler.is_compiling would also be true while another thread compiles.
    return bool(torch.compiler.is_dynamo_compiling())


def is_watching(torch: Any) -> Any:
    """Whether torch must see every call: for a tracer, a transform, a mode or a tangent."""
    return (
        torch.compiler.is_dynamo_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._is_tracing()
    )


def trace(name: str, given: Mapping[str, Any]) -> Any:
    """Makes a call to the dispatcher of that name as torch's custom op."""
    from gemmary.integrations.torch_autocast import under_autocast
    from gemmary.integrations.torch_call import call_as_custom_op

    return call_as_custom_op(name, under_autocast(name, given))


def dispatch(dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
    if _has_torch():
        import torch

        if is_watching(torch) and (is_compiling() or _is_of(given, "torch", "Tensor")):
            return trace(dispatcher.name, given)
        if torch._C._is_any_autocast_enabled():
            from gemmary.integrations.torch_autocast import under_autocast

            given = under_autocast(dispatcher.name, given)
    if type(given["a"]) not in KNOWN_ADAPTERS and _is_of(given, "jax", "Array"):
        return _call_in_jax(dispatcher, given)
    try:
        return dispatcher.call(given)
    except Watched:
        if any(is_jax_tracer(leaf[2]) for each in given.items() for leaf in leaves(*each)):
            return _call_in_jax(dispatcher, given)
        if not _is_of(given, "torch", "Tensor"):
            raise
    from gemmary.integrations.torch_eager import call_eagerly

    return call_eagerly(dispatcher, given)


def _call_in_jax(dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
    from gemmary.integrations.jax_call import call_in_jax

    return call_in_jax(dispatcher, given)


def call_stock(function: str, device: Any, given: Mapping[str, Any]) -> Any:
    """Calls one of the functions that `stock_dispatcher` knows."""
    if is_compiling():
        return trace(stock_name(function, device), given)
    return dispatch(stock_dispatcher(function, device), given)


def _is_of(given: Mapping[str, Any], module: str, kind: str) -> bool:
    """Whether A is such an array, or is made of them."""
    _, _, array, _ = leaves("a", given["a"])[0]
    return isinstance(array, getattr(sys.modules.get(module), kind, ()))
