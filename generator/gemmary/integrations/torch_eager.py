"""The short way into autograd, for a call that no compiler, mode or transform is watching.

All that does not depend on addresses is worked out once for each key, as it is for a plain call.
"""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError
from gemmary.integrations.flat import flatten, with_variant_values
from gemmary.integrations.torch_call import call_as_custom_op
from gemmary.integrations.torch_gradients import Product, Recorded, keep, record
from gemmary.integrations.torch_op import outline
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import REMEMBERED_KEYS, Dispatcher
from gemmary.runtime.operands.arguments import NUMBER, read_arguments


def call_eagerly(dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
    """A call, some of whose tensors require grad."""
    try:
        with torch.set_grad_enabled(False):
            key, values, owners = read_arguments(given)
    except OperandError:
        key = ()
    # The op takes tensors that have no memory, fills any buffers, and refuses a stream.
    if not key or any(given.get(name) is not None for name in ("out", "outputs", "stream")):
        return call_as_custom_op(dispatcher.name, given)

    arrays = [each for each in owners if each is not None]
    full_key = key, *[getattr(each, "requires_grad", 0) for each in arrays]
    if (recorded := dispatcher.recorded.get(full_key)) is None:
        flat = flatten(with_variant_values(given), torch.is_tensor, "torch")
        recorded = record(dispatcher, outline(dispatcher.name, flat), flat)
        remember(dispatcher.recorded, full_key, recorded, REMEMBERED_KEYS)
    if recorded.flat.numbers:
        numbers = [value for entry, value in zip(key, values, strict=True) if entry[1] == NUMBER]
        recorded = recorded._replace(flat=recorded.flat._replace(numbers=numbers))
    results = _EagerProduct.apply((recorded, given), *arrays)
    call = recorded.call
    return call.signature.returned(dict(zip(call.results, results, strict=True)))


class _EagerProduct(torch.autograd.Function):  # type: ignore[misc]
    """`Product` without `setup_context`, for which torch inspects `forward` on every call."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Recorded, Mapping[str, Any]], *arrays: Any) -> Any:
        recorded, given = call
        given = recorded.with_room_to_save(given)
        results = recorded.derived.forward(recorded.dispatcher, given, Dispatcher.call)
        returned = tuple(map(results.pop, recorded.call.results))
        keep(ctx, recorded, arrays, [*results.values()])
        return returned

    backward = staticmethod(Product.backward)
