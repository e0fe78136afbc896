"""How a call that `vmap` repeats becomes one call, on arrays with a new first axis."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmary.runtime.call import Outline
from gemmary.runtime.operands.arguments import OF_B, owner_of


class Form(NamedTuple):
    """What becomes of one array."""

    shape: tuple[int, ...]
    """For one index. It differs from the array's own only in axes of one element."""
    is_batched: bool
    """Whether it must have the new axis, even if it is the same for every index."""


def batched_forms(call: Outline, mapped: Sequence[bool]) -> list[Form | None] | None:
    """For each array, or None for one that stays as it is; or None if no one call will do.

    That call's results then differ from the wanted ones only in axes of one element.
    """
    operands = {name: "b" if owner_of(name) in OF_B else owner_of(name) for name in call.specs}
    varying = {operand for operand, varies in zip(operands.values(), mapped, strict=True) if varies}
    # Only A and B say how large a batch is.
    varying |= set() if "b" in varying else {"a"}
    fixed = {
        operands[name]
        for name, spec in call.specs.items()
        if spec.packing or call.signature.inputs.get(name) == "scalar"
    }
    if varying & fixed or call.signature.indices or "out" in call.signature.blocks:
        return None
    return [
        None if x in fixed else Form(_full_shape(call, x, spec.shape), x in varying)
        for x, spec in zip(operands.values(), call.specs.values(), strict=True)
    ]


def _full_shape(call: Outline, operand: str, own: tuple[int, ...]) -> tuple[int, ...]:
    """With every axis of the batch, and any side that a vector has cost it."""
    batch, m, n = call.shape
    by_kind = {"matrix": (m, n), "per_row": (m,), "per_column": (n,)}
    sides = {"a": (m, 1), "b": (1, n)}.get(operand) or by_kind[call.signature.kind_of(operand)]
    rank = len(batch) + sum(side is not None for side in sides)
    shape = list(((1,) * rank + own)[len(own) :])
    for axis, side in enumerate(sides, len(batch)):
        if side is None:
            shape.insert(axis, 1)
    return tuple(shape)
