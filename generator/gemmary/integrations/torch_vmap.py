"""A call under `torch.vmap`: as one batched call if it can be, and else as one for each index."""

from collections.abc import Sequence
from typing import Any

import torch

from gemmary.epilogue.tree import AXES
from gemmary.integrations.flat import Flat
from gemmary.integrations.torch_op import call_op, flat_of, outline


@torch.library.register_vmap("gemmary::product")  # type: ignore[untyped-decorator]
def _rule(info: Any, axes: Any, key: str, *arguments: Any) -> tuple[list[Any], list[int]]:
    results = _batched(key, flat_of(*arguments), axes[1], info.batch_size)
    return results, [0] * len(results)


def _batched(key: str, flat: Flat, axes: Sequence[int | None], size: int) -> list[Any]:
    """The results, with a first axis of that size. `axes` say where the arrays have it."""
    pairs = list(zip(flat.arrays, axes, strict=True))

    def at(index: int) -> Flat:
        return flat._replace(arrays=[x if i is None else x.select(i, index) for x, i in pairs])

    call = outline(key, at(0))
    kinds = [call.signature.kind_of(name) for name in call.specs]
    mapped = [kind for kind, axis in zip(kinds, axes, strict=True) if axis is not None]
    if "scalar" in mapped or flat.sides or call.signature.indices or None in call.shape:
        results = [call_op(key, at(index)) for index in range(size)]
        return [torch.stack(each) for each in zip(*results, strict=True)]

    arrays = []
    for name, kind, (array, axis) in zip(call.specs, kinds, pairs, strict=True):
        # Only A and B say how large a batch is.
        if axis is None and name in ("a", "a.imag"):
            array, axis = array.expand(size, *array.shape), 0
        if axis is not None:
            missing = len(call.shape.batch) + len(AXES[kind]) + 1 - array.dim()
            array = array.movedim(axis, 0)[:, *[None] * missing]
        arrays.append(array)
    return call_op(key, flat._replace(arrays=arrays))
