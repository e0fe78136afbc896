"""A call as a node of torch's autograd."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.backward import BackwardPass, arrays_to_keep, wanted_shapes
from gemmary.integrations.derived import Derived, check_differentiable, derived_for
from gemmary.integrations.dispatch import dispatch, is_watching
from gemmary.integrations.flat import Flat
from gemmary.runtime.call import Outline
from gemmary.runtime.dispatcher import Dispatcher


def may_write() -> bool:
    """Whether a backward pass can overwrite a tensor, because nothing is recording it."""
    return not (torch.is_grad_enabled() or is_watching(torch))


class Torch:
    """torch as a `Framework`, on one device."""

    xp = torch

    def __init__(self, device: Any) -> None:
        self._device = device
        self.may_write = may_write()

    def like(self, element: str) -> dict[str, Any]:
        return {"dtype": getattr(torch, ELEMENTS[element].array_name), "device": self._device}

    def cast(self, array: Any, element: str) -> Any:
        return array.to(self.like(element)["dtype"])

    def call(self, dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
        return dispatch(dispatcher, given)


class Recorded(NamedTuple):
    """All of a call but its arrays."""

    dispatcher: Dispatcher
    call: Outline
    flat: Flat
    wanted: list[str]
    derived: Derived


def call_with_gradients(dispatcher: Dispatcher, call: Outline, flat: Flat) -> list[Any]:
    """The results of a call, some of whose arrays require grad."""
    check_differentiable(call, "Detach it, or use torch.no_grad()")
    # The specs are in the order of the arrays.
    wanted = [
        name for name, each in zip(call.specs, flat.arrays, strict=True) if each.requires_grad
    ]
    derived = derived_for(dispatcher, call, wanted_shapes(call, wanted))
    recorded = Recorded(dispatcher, call, flat._replace(arrays=()), wanted, derived)
    # torch.func would take a tuple apart.
    return [*Product.apply(lambda: recorded, *flat.arrays)[: len(call.results)]]


class Product(torch.autograd.Function):  # type: ignore[misc]
    """Its results are the call's, and then any that are saved for the backward pass."""

    @staticmethod
    def forward(recorded: Any, *arrays: Any) -> tuple[Any, ...]:
        dispatcher, _, flat, _, derived = recorded()
        given = flat._replace(arrays=arrays).given()
        return tuple(derived.forward(dispatcher, given, dispatch).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        recorded, *arrays = inputs
        _, call, _, wanted, derived = ctx.recorded = recorded()
        saved = output[len(call.results) :]
        ctx.save_for_backward(*arrays_to_keep(call, derived, wanted, arrays), *saved)
        ctx.mark_non_differentiable(*saved)
        ctx.set_materialize_grads(False)
        ctx.device, ctx.overwrites = arrays[0].device, itertools.count()

    @staticmethod
    def backward(ctx: Any, *of_results: Any) -> tuple[Any, ...]:
        dispatcher, call, flat, wanted, derived = ctx.recorded
        incoming = {n: g for n, g in zip(call.results, of_results, strict=False) if g is not None}
        if not incoming:
            return (None,) * (1 + len(call.specs))
        framework = Torch(ctx.device)
        if torch.is_grad_enabled() and derived.backward.has_unit:
            derived = derived_for(dispatcher, call, wanted_shapes(call, wanted), is_wide=True)
        flat, saved = _unpack(ctx, flat, derived, framework)
        found = BackwardPass(framework, call, derived, flat).gradients(wanted, incoming, saved)
        return None, *map(found.get, call.specs)


def _unpack(
    ctx: Any, flat: Flat, derived: Derived, framework: Torch
) -> tuple[Flat, dict[str, Any]]:
    """The call's operands, and what was saved. Nothing else then holds the second."""
    call, tensors = ctx.recorded.call, ctx.saved_tensors
    ctx.maybe_clear_saved_tensors()
    flat, saved = flat._replace(arrays=tensors[: len(call.specs)]), tensors[len(call.specs) :]
    # Gradients of gradients need these as functions of the operands. And a first backward pass
    # overwrites them, through aliases, so that a retained graph can still be unpacked.
    is_stale = torch.is_grad_enabled() or next(ctx.overwrites) > 0
    if is_stale or not saved:
        return flat, derived.saved_again(flat.given(), dispatch)
    aliases: Sequence[Any] = [each.data for each in saved] if framework.may_write else saved
    return flat, dict(zip(derived.saved_names, aliases, strict=True))
