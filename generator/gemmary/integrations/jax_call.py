"""A call on JAX's arrays, eager or traced. XLA supplies the stream and all the memory."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.flat import Flat, Traced, flatten, with_variant_values
from gemmary.integrations.jax_gradients import with_gradients
from gemmary.integrations.jax_placement import is_transposed, refuse_shards, varying_like
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.foreign import Transposed
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec, packed_spec
from gemmary.runtime.bind.convention import pack_scalar
from gemmary.runtime.call import Call
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import OF_B, owner_of
from gemmary.runtime.packed import as_pairs, wrapped
from gemmary.runtime.plan import Plan
from gemmary.runtime.quantized import register_with_jax


def _spec_of(name: str, array: Any) -> ArraySpec:
    if isinstance(array, Transposed):
        return _spec_of(name, array.array).transposed()
    return dense_spec(element_of(name, array.dtype), tuple(array.shape))


_TRACED = Traced(_spec_of)


def call_in_jax(dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
    given = flatten(with_variant_values(given), _is_array, "JAX").given()
    # A traced Python number has no element of its own yet.
    numbers = {n: v for n, v in given.items() if getattr(v, "weak_type", False) and not v.shape}
    call = dispatcher.first(_TRACED.outline, given | dict.fromkeys(numbers, 1))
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
    results = {name: _as_xla_holds(name, spec) for name, spec in call.results.items()}
    call = _TRACED.outline(call.table, given)
    turned = []
    for (name, spec), array in zip(call.specs.items(), flat.arrays, strict=True):
        refuse_shards(name, array)
        turned.append(owner_of(name) in ("a", *OF_B) and not spec.packing and is_transposed(array))
    bare = Flat((), tuple(flat.numbers), tuple(flat.sides), flat.legend)
    run = _compiled(call.table, bare, tuple(turned), tuple(results.items()))
    if any(isinstance(each, jax.core.Tracer) for each in flat.arrays):
        run = with_gradients(run, dispatcher, call, bare, call_in_jax)
    written = run(*varying_like(flat.arrays, flat.arrays))
    return call.signature.returned(wrapped(results, written))


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def _is_narrowed(element: str) -> bool:
    is_wide = ELEMENTS[ELEMENTS[element].real].bits == 64
    return is_wide and jax.dtypes.canonicalize_dtype(np.int64) != np.int64


def _as_xla_holds(name: str, spec: ArraySpec) -> ArraySpec:
    """Row-major, and with c32 as pairs."""
    if spec.element == "c32":
        return as_pairs(name, spec)
    if isinstance(spec.packing, Blocking):
        register_with_jax()
        return spec
    return packed_spec(spec.packing) if spec.packing else dense_spec(spec.element, spec.shape)


@lru_cache(256)
def _compiled(
    table: KernelTable,
    bare: Flat,
    turned: tuple[bool, ...],
    named_results: tuple[tuple[str, ArraySpec], ...],
) -> Callable[..., Any]:
    """XLA holds the transposes of the arrays that are `turned`. `bare` has no arrays."""
    results = dict(named_results)
    # XLA's own new buffers hold anything, so these take the place of arrays of zeros.
    blank = [i for i, name in enumerate(results) if name in table.signature.halved]

    def given_of(held: Sequence[Any]) -> dict[str, Any]:
        arrays = [Transposed(x) if turn else x for x, turn in zip(held, turned, strict=True)]
        return bare._replace(arrays=arrays).given()

    def launch(context: Any, buffers: list[Any], *arrays: Any) -> None:
        *written, workspace = buffers
        given, outputs = given_of(arrays[: len(turned)]), wrapped(results, written)
        given |= {"out": outputs.pop("out", None), "outputs": outputs, "workspace": workspace}
        is_on_gpu = workspace.__dlpack_device__()[0] != 1
        Plan(table, given).run(context.stream if is_on_gpu else None)

    def run(*arrays: Any) -> Any:
        held = [x.mT if turn else x for x, turn in zip(arrays, turned, strict=True)]
        outline = _TRACED.outline(table, given_of(held))
        operands = outline.operands._replace(specs=outline.operands.specs | results)
        call = Call(table, operands, outline.device)
        size = call.lower(call.choose()).workspace_size
        buffers = [*results.values(), dense_spec("u8", (max(1, size),))]
        shapes = [jax.ShapeDtypeStruct(s.shape, ELEMENTS[s.element].dtype) for s in buffers]
        aliases = dict(enumerate(blank, len(held)))
        callback = buffer_callback(
            launch, shapes, vmap_method="sequential", input_output_aliases=aliases
        )
        *written, _ = callback(*held, *(jax.numpy.zeros_like(shapes[i]) for i in blank))
        return varying_like(written, held)

    compiled: Callable[..., Any] = jax.jit(run)
    return compiled
