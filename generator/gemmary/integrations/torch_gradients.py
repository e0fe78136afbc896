"""A call as a node of torch's autograd."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from gemmary.integrations.backward import BackwardPass, kept, operands_to_keep, wanted_shapes
from gemmary.integrations.derived import Derived, check_differentiable, derived_for
from gemmary.integrations.dispatch import dispatch
from gemmary.integrations.flat import Flat
from gemmary.integrations.torch_framework import Torch, may_write
from gemmary.integrations.torch_replay import Recorder, Replay, key_of
from gemmary.runtime.call import Outline
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import RIGHT

_REMEMBERED_REPLAYS = 16
_PLAIN = torch.Tensor, torch.nn.Parameter, type(None)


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
    replays: dict[object, Replay | None]
    """Its backward passes so far, or None for one that cannot be replayed."""

    def with_room_to_save(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments of the operation that saves."""
        if not (self.halves and may_write()):
            return given
        *rows, n = self.call.shape.of("matrix")
        whole = given["a"].new_empty(*rows, 2 * n)
        return {**given, "outputs": dict(zip(self.halves, whole.chunk(2, -1), strict=True))}


def requires_grad(tensor: Any) -> bool:
    """Under any of torch.func's wrappers too, since one of `vmap`'s never says so itself."""
    while not tensor.requires_grad and torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return bool(tensor.requires_grad)


def record(dispatcher: Dispatcher, call: Outline, flat: Flat) -> Recorded:
    """Of a call, some of whose arrays require grad."""
    check_differentiable(call, "Detach it, or use torch.no_grad()")
    # The specs are in the order of the arrays.
    wanted = [name for name, x in zip(call.specs, flat.arrays, strict=True) if requires_grad(x)]
    derived = derived_for(dispatcher, call, wanted_shapes(call, wanted))
    are_kept, halves = operands_to_keep(call, derived, wanted), _saved_halves(call, derived)
    return Recorded(
        dispatcher, call, flat._replace(arrays=()), wanted, derived, are_kept, halves, {}
    )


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

    generate_vmap_rule = True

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
        dispatcher, call, _, wanted, derived, *_ = recorded = ctx.recorded
        incoming = of_results[: len(call.results)]
        if all(each is None for each in incoming):
            return (None,) * (1 + len(call.specs))
        if torch.is_grad_enabled() and derived.backward.has_unit:
            derived = derived_for(dispatcher, call, wanted_shapes(call, wanted), is_wide=True)
        sources = [*incoming, *_unpack(ctx, derived)]
        if may_write() and all(type(each) in _PLAIN for each in sources):
            key = key_of(sources), *recorded.flat.numbers
            if replay := recorded.replays.get(key):
                return None, *replay.run(sources)
            if key not in recorded.replays:
                recorder = Recorder(ctx.device, sources)
                found = _gradients(recorder, recorded, derived, sources)
                remember(recorded.replays, key, recorder.replay(found), _REMEMBERED_REPLAYS)
                return None, *found
        return None, *_gradients(Torch(ctx.device), recorded, derived, sources)


def _unpack(ctx: Any, derived: Derived) -> list[Any]:
    """The call's operands, and then what was saved. Nothing else then holds the second."""
    recorded, tensors = ctx.recorded, ctx.saved_tensors
    ctx.maybe_clear_saved_tensors()
    operands, saved = tensors[: len(recorded.call.specs)], tensors[len(recorded.call.specs) :]
    # Gradients of gradients need these as functions of the operands. And a first backward pass
    # overwrites them, through aliases, so that a retained graph can still be unpacked.
    is_stale = torch.is_grad_enabled() or next(ctx.overwrites) > 0
    if derived.saved_names and (is_stale or not saved):
        given = recorded.with_room_to_save(recorded.flat._replace(arrays=operands).given())
        return [*operands, *derived.saved_again(given, dispatch).values()]
    return [*operands, *((each.data for each in saved) if may_write() else saved)]


def _gradients(
    framework: Torch, recorded: Recorded, derived: Derived, sources: list[Any]
) -> list[Any]:
    """Of each operand, or None. It empties `sources`: the results' gradients, and `_unpack`'s."""
    call = recorded.call
    given = {name: sources.pop(0) for name in call.results}
    flat = recorded.flat._replace(arrays=[sources.pop(0) for _ in call.specs])
    saved = {name: sources.pop(0) for name in derived.saved_names}
    incoming = {name: each for name, each in given.items() if each is not None}
    found = BackwardPass(framework, call, derived, flat).gradients(recorded.wanted, incoming, saved)
    return [*map(found.get, call.specs)]
