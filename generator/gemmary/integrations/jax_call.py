"""A call on JAX's arrays, eager or traced. XLA supplies the stream and all the memory."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.flat import Flat, flatten, outline, with_variant_values
from gemmary.runtime.caller import Caller
from gemmary.runtime.framework import element_of
from gemmary.runtime.packed import Packed, check_packable
from gemmary.runtime.planner import Planner
from gemmary.runtime.selection import operand_elements
from gemmary.runtime.steps import pack_scalar
from gemmary.runtime.views import Form, Packing, dense_form


def call_in_jax(caller: Caller, given: Mapping[str, Any]) -> Any:
    given = flatten(with_variant_values(given), _is_array, "JAX").given()
    # A traced Python number has no element of its own yet.
    numbers = {n: v for n, v in given.items() if getattr(v, "weak_type", False) and not v.shape}
    shapes = given | dict.fromkeys(numbers, 1)
    call = caller.first(lambda planner: outline(planner, shapes, _form_of))

    # As arrays, other numbers do not each need a compilation. A zero may mean "do not read c".
    for name, shape in call.signature.inputs.items():
        if shape == "scalar" and name in given and name not in call.forms:
            element = operand_elements(call.kernel)[name]
            if name not in numbers:
                pack_scalar(name, given[name], element)
            if name in numbers or given[name] != 0:
                given[name] = jax.numpy.asarray(given[name], ELEMENTS[element].dtype)

    flat = flatten(given, _is_array, "JAX")
    results = {name: _as_xla_holds(name, form) for name, form in call.results.items()}
    run = _compiled(call.planner, *map(tuple, flat[1:3]), flat.legend, tuple(results.items()))
    wrapped = _wrapped(results, run(*flat.arrays))
    d = wrapped.pop("out")
    return (d, wrapped) if wrapped else d


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def _form_of(name: str, array: Any) -> Form:
    return dense_form(element_of(name, array.dtype), tuple(array.shape))


def _as_xla_holds(name: str, form: Form) -> Form:
    """Row-major, and with c32 as pairs."""
    check_packable(name, form)
    packing = Packing("c32", "row", form.shape) if form.element == "c32" else form.packing
    if packing is None:
        return dense_form(form.element, form.shape)
    return dense_form(packing.storage, packing.storage_shape)._replace(packing=packing)


def _wrapped(forms: Mapping[str, Form], arrays: Any) -> dict[str, Any]:
    return {
        name: Packed(array, p.shape, p.element, p.layout) if (p := form.packing) else array
        for (name, form), array in zip(forms.items(), arrays, strict=True)
    }


@lru_cache(256)
def _compiled(
    planner: Planner,
    numbers: tuple[Any, ...],
    sides: tuple[int, ...],
    legend: str,
    named_results: tuple[tuple[str, Form], ...],
) -> Callable[..., Any]:
    results = dict(named_results)

    def launch(context: Any, buffers: list[Any], *arrays: Any) -> None:
        *outputs, workspace = buffers
        given, wrapped = Flat(arrays, numbers, sides, legend).given(), _wrapped(results, outputs)
        given |= {"out": wrapped.pop("out"), "outputs": wrapped, "workspace": workspace}
        is_on_gpu = workspace.__dlpack_device__()[0] != 1
        planner.plan(given).run(context.stream if is_on_gpu else None)

    def run(*arrays: Any) -> Any:
        call = outline(planner, Flat(arrays, numbers, sides, legend).given(), _form_of)
        size = planner.recipe(call.forms | results, call.options).workspace_size
        buffers = [*results.values(), dense_form("u8", (max(1, size),))]
        shapes = [jax.ShapeDtypeStruct(f.shape, ELEMENTS[f.element].dtype) for f in buffers]
        return buffer_callback(launch, shapes, vmap_method="sequential")(*arrays)[:-1]

    compiled: Callable[..., Any] = jax.jit(run)
    return compiled
