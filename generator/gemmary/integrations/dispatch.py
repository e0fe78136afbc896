"""Sends a call straight to the device, or through the framework that is watching it."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from gemmary.runtime.caller import Caller
from gemmary.runtime.packed import unwrapped


def is_compiling() -> bool:
    """torch.compile reads this, and all that `trace` leads to, as Python."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling()


def trace(key: str, given: Mapping[str, Any]) -> Any:
    from gemmary.integrations.torch_op import call_as_custom_op

    return call_as_custom_op(key, given)


def dispatch(caller: Caller, given: Mapping[str, Any]) -> Any:
    torch = sys.modules.get("torch")
    is_watched = torch is not None and (
        torch._C._len_torch_dispatch_stack() or torch.autograd.forward_ad._current_level >= 0
    )
    if not is_watched and (result := caller.repeat(given)) is not None:
        return result

    arrays = list(_arrays(given))
    if torch is not None and isinstance(arrays[0], torch.Tensor):
        tensors = [each for each in arrays if isinstance(each, torch.Tensor)]
        needs_grad = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if is_watched or needs_grad or any(map(torch._C._functorch.is_batchedtensor, tensors)):
            return trace(caller.key, given)
    if isinstance(arrays[0], getattr(sys.modules.get("jax"), "Array", ())):
        from gemmary.integrations.jax_call import call_in_jax

        return call_in_jax(caller, given)
    return caller.call(given)


def _arrays(given: Mapping[str, Any]) -> Iterator[Any]:
    for value in given.values():
        yield from value if isinstance(value, tuple) and value else [unwrapped(value)]
