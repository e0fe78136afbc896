"""A call under `torch.vmap`: as one batched call if it can be, and else as one for each index."""

from collections.abc import Sequence
from typing import Any

import torch

from gemmary.integrations.batching import batched_forms
from gemmary.integrations.flat import Flat
from gemmary.integrations.torch_op import NAME, call_op, flat_of, outline


@torch.library.register_vmap(NAME)  # type: ignore[untyped-decorator]
def _rule(info: Any, axes: Any, key: str, *arguments: Any) -> tuple[list[Any], list[int]]:
    results = _batched(key, flat_of(*arguments), axes[1], info.batch_size)
    return results, [0] * len(results)


def _batched(key: str, flat: Flat, axes: Sequence[int | None], size: int) -> list[Any]:
    """The results, with a first axis of that size. `axes` say where the arrays have it."""
    pairs = list(zip(flat.arrays, axes, strict=True))

    def at(index: int) -> Flat:
        return flat._replace(arrays=[x if i is None else x.select(i, index) for x, i in pairs])

    call = outline(key, at(0))
    if (forms := batched_forms(call, [axis is not None for axis in axes])) is None:
        results = [call_op(key, at(index)) for index in range(size)]
        return [torch.stack(each) for each in zip(*results, strict=True)]

    arrays = []
    for form, (array, axis) in zip(forms, pairs, strict=True):
        if form and axis is not None:
            array = array.movedim(axis, 0).reshape(size, *form.shape)
        elif form:
            array = array.reshape(form.shape)
            array = array.expand(size, *form.shape) if form.is_batched else array
        arrays.append(array)
    batched = zip(call_op(key, flat._replace(arrays=arrays)), call.results.values(), strict=True)
    return [array.reshape(size, *spec.shape) for array, spec in batched]
