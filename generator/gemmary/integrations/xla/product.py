"""A call as one of XLA's custom calls, whose operands are the arrays as XLA holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
from jax.experimental.buffer_callback import buffer_callback

from gemmary.errors import unsupported
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.batching import Form, batched_forms
from gemmary.integrations.flat import Flat, Traced
from gemmary.integrations.jax_placement import varying_like
from gemmary.integrations.xla.target import target_for
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.dlpack import CUDA
from gemmary.runtime.arrays.foreign import Transposed
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec, packed_spec
from gemmary.runtime.call import Call, Outline
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.operands.arguments import read_arguments
from gemmary.runtime.operands.checks import check_operands
from gemmary.runtime.packed import as_pairs, wrapped
from gemmary.runtime.plan import Plan
from gemmary.runtime.quantized import register_with_jax


def _spec_of(name: str, array: Any) -> ArraySpec:
    if isinstance(array, Transposed):
        return _spec_of(name, array.array).transposed()
    if not all(isinstance(side, int) for side in array.shape):
        raise unsupported(f"{name} has a symbolic size, but its kernel is chosen as it is traced.")
    return dense_spec(element_of(name, array.dtype), tuple(array.shape))


@dataclass(frozen=True)
class _Buffer:
    """One of a custom call's, by its place among them."""

    number: int
    shape: tuple[int, ...]
    dtype: Any


class _Numbering(Traced):
    """Gives a buffer's number as its address."""

    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        buffer = array.array if isinstance(array, Transposed) else array
        return buffer.number, _spec_of(name, array), array


TRACED, _NUMBERING = Traced(_spec_of), _Numbering(_spec_of)


def results_of(call: Outline) -> dict[str, ArraySpec]:
    """As XLA holds them: row-major, and with c32 as pairs."""
    return {name: _as_xla_holds(name, spec) for name, spec in call.results.items()}


def _as_xla_holds(name: str, spec: ArraySpec) -> ArraySpec:
    if spec.element == "c32":
        return as_pairs(name, spec)
    if isinstance(spec.packing, Blocking):
        register_with_jax()
        return spec
    return packed_spec(spec.packing) if spec.packing else dense_spec(spec.element, spec.shape)


class Product(NamedTuple):
    """A call without its arrays. XLA holds the transposes of those that are `turned`."""

    table: KernelTable
    bare: Flat
    turned: tuple[bool, ...]

    def __call__(self, *held: Any) -> list[Any]:
        """Its results. Under `jax.vmap` it is one batched call, if it can be."""
        call = self.outline(held)
        product = jax.custom_batching.custom_vmap(partial(self._queue, results_of(call)))
        product.def_vmap(partial(self._mapped, call))
        return list(product(*held))

    def outline(self, held: Sequence[Any]) -> Outline:
        return TRACED.outline(self.table, self._given(held))

    def turn(self, arrays: Sequence[Any]) -> list[Any]:
        """From the call's arrays to those that XLA holds, or back. XLA cancels two transposes."""
        pairs = zip(arrays, self.turned, strict=True)
        return [x.mT if is_turned and x is not None else x for x, is_turned in pairs]

    def _mapped(self, call: Outline, size: int, mapped: list[bool], *held: Any) -> tuple[Any, Any]:
        def at(slices: dict[int, Any]) -> list[Any]:
            return self(*(slices.get(i, array) for i, array in enumerate(held)))

        shapes = [(size, *spec.shape) for spec in results_of(call).values()]
        if (forms := batched_forms(call, mapped)) is None:
            results = jax.lax.map(at, {i: array for i, array in enumerate(held) if mapped[i]})
        else:
            batched = self(*map(partial(_in_form, size), held, forms, mapped, self.turned))
            results = list(map(jax.numpy.reshape, batched, shapes))
        return results, [True] * len(results)

    def _queue(self, results: Mapping[str, ArraySpec], *held: Any) -> list[Any]:
        """XLA's buffers are those arrays, any of zeros, the results and then the workspace."""
        signature, device = self.table.signature, self.table.open_device(HOST)
        # XLA's own new buffers hold anything, so these take the place of arrays of zeros.
        blank = [i for i, name in enumerate(results) if name in signature.halved]
        inputs = [_Buffer(i, each.shape, each.dtype) for i, each in enumerate(held)]
        outputs = [
            _Buffer(i, spec.shape, ELEMENTS[spec.element].dtype)
            for i, spec in enumerate(results.values(), len(held) + len(blank))
        ]
        key, values, _ = read_arguments(self._given(inputs, wrapped(results, outputs)), _NUMBERING)
        call = Call(self.table, check_operands(signature, key), device)
        lowered = call.lower(call.choose())
        call.admit(lowered.choice)

        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in outputs]
        shapes.append(jax.ShapeDtypeStruct((max(1, lowered.workspace_size),), "uint8"))
        operands = *held, *(jax.numpy.zeros_like(shapes[i]) for i in blank)
        aliases = {"input_output_aliases": dict(enumerate(blank, len(held)))}
        if target := target_for(device):
            attributes = target.attributes(call, lowered, [*values, outputs[-1].number + 1])
            written = jax.ffi.ffi_call(target.name, shapes, **aliases)(*operands, **attributes)
        else:
            written = buffer_callback(partial(self._run, results), shapes, **aliases)(*operands)
        return varying_like(written[:-1], held)

    def _run(
        self, results: Mapping[str, ArraySpec], context: Any, buffers: list[Any], *operands: Any
    ) -> None:
        *written, workspace = buffers
        given = self._given(operands[: len(self.turned)], wrapped(results, written))
        stream = context.stream if workspace.__dlpack_device__()[0] == CUDA else None
        Plan(self.table, given | {"workspace": workspace}).run(stream)

    def _given(self, held: Sequence[Any], results: dict[str, Any] | None = None) -> dict[str, Any]:
        arrays = [Transposed(x) if turn else x for x, turn in zip(held, self.turned, strict=True)]
        given = self.bare._replace(arrays=arrays).given()
        return given | {"out": results.pop("out", None), "outputs": results} if results else given


def _in_form(size: int, array: Any, form: Form | None, is_mapped: bool, is_turned: bool) -> Any:
    if form is None:
        return array
    shape = form.shape
    shape = (*shape[:-2], shape[-1], shape[-2]) if is_turned else shape
    if is_mapped:
        return array.reshape(size, *shape)
    return jax.numpy.broadcast_to(
        array.reshape(shape), (size, *shape) if form.is_batched else shape
    )
