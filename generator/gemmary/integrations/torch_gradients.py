"""A call as a node of torch's autograd."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.backward import BackwardPass, kept, operands_to_keep, wanted_shapes
from gemmary.integrations.derived import Derived, check_differentiable, derived_for
from gemmary.integrations.dispatch import dispatch, is_watching
from gemmary.integrations.flat import Flat
from gemmary.runtime.call import Outline
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import RIGHT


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
        dtype = self.like(element)["dtype"]
        return array if array.dtype == dtype else array.to(dtype)

    def side_by_side(self, left: Any, right: Any) -> Any:
        *rows, n = left.shape
        if (
            self.may_write
            and left.untyped_storage() is right.untyped_storage()
            and left.stride() == right.stride()
            and right.storage_offset() == left.storage_offset() + n * left.stride(-1)
        ):
            return left.as_strided((*rows, 2 * n), left.stride())
        return None

    def call(self, dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
        return dispatch(dispatcher, given)


class Recorded(NamedTuple):
    """All of a call but its arrays."""

    dispatcher: Dispatcher
    call: Outline
    flat: Flat
    wanted: list[str]
    derived: Derived
    are_kept: list[bool]
    halves: Sequence[str]
    """Two saved matrices that had better be the halves of one, or none."""

    def with_room_to_save(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments of the operation that saves."""
        if not (self.halves and may_write()):
            return given
        *rows, n = self.call.shape.of("matrix")
        whole = given["a"].new_empty(*rows, 2 * n)
        return {**given, "outputs": dict(zip(self.halves, whole.chunk(2, -1), strict=True))}


def record(dispatcher: Dispatcher, call: Outline, flat: Flat) -> Recorded:
    """Of a call, some of whose arrays require grad."""
    check_differentiable(call, "Detach it, or use torch.no_grad()")
    # The specs are in the order of the arrays.
    wanted = [
        name for name, each in zip(call.specs, flat.arrays, strict=True) if each.requires_grad
    ]
    derived = derived_for(dispatcher, call, wanted_shapes(call, wanted))
    are_kept, halves = operands_to_keep(call, derived, wanted), _saved_halves(call, derived)
    return Recorded(dispatcher, call, flat._replace(arrays=()), wanted, derived, are_kept, halves)


def _saved_halves(call: Outline, derived: Derived) -> Sequence[str]:
    """The sums' gradients overwrite them, and side by side take two products instead of four."""
    if not (derived.saves_ahead and call.signature.takes_halves) or RIGHT in call.specs:
        return ()
    saving = derived.dispatchers[derived.backward.saving].tables[0]
    elements = saving.variant(call.device.properties, *call.variant_key).elements
    halves = [
        name
        for name in derived.saved_names
        if (saving.signature.outputs[name], elements[name]) == ("matrix", elements["a"])
    ]
    is_by_rows = not any(each.is_column_major for each in call.results.values())
    return halves if len(halves) == 2 and is_by_rows else ()


def call_with_gradients(recorded: Recorded, arrays: Sequence[Any]) -> list[Any]:
    # torch.func would take a tuple apart.
    return [*Product.apply(lambda: recorded, *arrays)[: len(recorded.call.results)]]


def keep(ctx: Any, recorded: Recorded, arrays: Sequence[Any], saved: Sequence[Any]) -> None:
    """Leaves all that `Product.backward` needs in a node's context."""
    ctx.save_for_backward(*kept(arrays, recorded.are_kept), *saved)
    ctx.set_materialize_grads(False)
    ctx.recorded, ctx.device, ctx.overwrites = recorded, arrays[0].device, itertools.count()


class Product(torch.autograd.Function):  # type: ignore[misc]
    """Its results are the call's, and then any that are saved for the backward pass."""

    @staticmethod
    def forward(get_recorded: Any, *arrays: Any) -> tuple[Any, ...]:
        recorded = get_recorded()
        given = recorded.with_room_to_save(recorded.flat._replace(arrays=arrays).given())
        return tuple(recorded.derived.forward(recorded.dispatcher, given, dispatch).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        recorded = inputs[0]()
        saved = output[len(recorded.call.results) :]
        keep(ctx, recorded, inputs[1:], saved)
        ctx.mark_non_differentiable(*saved)

    @staticmethod
    def backward(ctx: Any, *of_results: Any) -> tuple[Any, ...]:
        dispatcher, call, flat, wanted, derived, *_ = ctx.recorded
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
        return flat, derived.saved_again(ctx.recorded.with_room_to_save(flat.given()), dispatch)
    aliases: Sequence[Any] = [each.data for each in saved] if framework.may_write else saved
    return flat, dict(zip(derived.saved_names, aliases, strict=True))
