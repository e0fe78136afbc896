"""A call on JAX's arrays, eager or traced. XLA supplies the stream and all the memory."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.flat import Flat, flatten, with_variant_values
from gemmary.integrations.jax_gradients import with_gradients
from gemmary.integrations.jax_placement import (
    is_in_shard_map,
    is_transposed,
    refuse_shards,
    varying_like,
)
from gemmary.integrations.xla.product import TRACED, Product, results_of
from gemmary.runtime.bind.convention import pack_scalar
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import OF_B, owner_of
from gemmary.runtime.packed import wrapped


def call_in_jax(dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
    given = flatten(with_variant_values(given), _is_array, "JAX").given()
    # A traced Python number has no element of its own yet.
    numbers = {n: v for n, v in given.items() if getattr(v, "weak_type", False) and not v.shape}
    call = dispatcher.first(TRACED.outline, given | dict.fromkeys(numbers, 1))
    for name, spec in call.specs.items():
        if _is_narrowed(spec.element):
            message = f"{name} is {spec.element}, which JAX keeps only with jax_enable_x64."
            raise OperandError(Status.INVALID_DATA_TYPE, message)

    # As arrays, other numbers do not each need a compilation. A zero may mean "do not read c".
    for name, shape in call.signature.inputs.items():
        if shape == "scalar" and name in given and name not in call.specs:
            element = call.variant.elements[name]
            if name not in numbers:
                pack_scalar(name, given[name], element)
            if name in numbers or (given[name] != 0 and not _is_narrowed(element)):
                given[name] = jax.numpy.asarray(given[name], ELEMENTS[element].dtype)

    flat = flatten(given, _is_array, "JAX")
    results = results_of(call)
    call = TRACED.outline(call.table, given)
    turned = []
    for (name, spec), array in zip(call.specs.items(), flat.arrays, strict=True):
        refuse_shards(name, array)
        turned.append(owner_of(name) in ("a", *OF_B) and not spec.packing and is_transposed(array))
    bare = Flat((), tuple(flat.numbers), tuple(flat.sides), flat.legend)
    product = Product(call.table, bare, tuple(turned))
    run, held = _compiled(product), product.turn(flat.arrays)
    if any(isinstance(each, jax.core.Tracer) for each in held):
        run = with_gradients(run, dispatcher, product, product.outline(held), call_in_jax)
        # Only a compiled shard_map takes a custom VJP with symbolic zeros.
        run = jax.jit(run) if is_in_shard_map() else run
    written = run(*varying_like(held, held))
    return call.signature.returned(wrapped(results, written))


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def _is_narrowed(element: str) -> bool:
    is_wide = ELEMENTS[ELEMENTS[element].real].bits == 64
    return is_wide and jax.dtypes.canonicalize_dtype(np.int64) != np.int64


@lru_cache(256)
def _compiled(product: Product) -> Callable[..., Any]:
    compiled: Callable[..., Any] = jax.jit(product.__call__)
    return compiled
