"""Where a JAX array lies: which way round in memory, and on which devices."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax

from gemmary.errors import unsupported


def is_transposed(array: Any) -> bool:
    """Whether it is traced as the transpose of a matrix that XLA need then not copy.

    A wrong answer costs that copy, and nothing else.
    """
    while hasattr(array, "primal") or getattr(array, "batch_dim", None) == 0:
        array = array.primal if hasattr(array, "primal") else array.val
    step = getattr(array, "parent", None)
    if step is None or step.primitive.name != "transpose":
        return False
    *batch, rows, columns = range(array.ndim)
    is_turned = tuple(step.params["permutation"]) == (*batch, columns, rows)
    return is_turned and not is_transposed(step.in_tracers[0])


def is_in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def refuse_shards(name: str, array: Any) -> None:
    """XLA would gather them, and have every device compute the whole product."""
    if not isinstance(array, jax.core.Tracer):
        if isinstance(array, jax.Array):
            _check_sharding(name, array.sharding)
    elif jax.device_count() > 1 and not is_in_shard_map():
        # Only the compiler knows.
        jax.debug.inspect_array_sharding(array, callback=partial(_check_sharding, name))


def _check_sharding(name: str, sharding: Any) -> None:
    if not sharding.is_fully_replicated:
        remedy = "Make the call inside jax.shard_map, or replicate the array"
        raise unsupported(f"{name} is sharded, but a call runs on one device. {remedy}.")


def varying_like(arrays: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The arrays, marked for `jax.shard_map` as differing between devices wherever others do."""
    axes = set().union(*map(_varying_axes, others))
    missing = [tuple(axes - _varying_axes(each)) for each in arrays]
    return [
        jax.lax.pcast(each, its, to="varying") if its else each
        for each, its in zip(arrays, missing, strict=True)
    ]


def _varying_axes(array: Any) -> set[str]:
    # Releases before 0.10 have no such type.
    kind = getattr(jax.typeof(array), "manual_axis_type", None)
    return set(kind.varying if kind else ())
