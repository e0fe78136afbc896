"""A call as a function with a custom VJP, for `jax.grad` and `jax.vjp`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from gemmary.bundle.backward import K_SUMS
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.backward import BackwardPass, kept, operands_to_keep, wanted_shapes
from gemmary.integrations.derived import check_differentiable, derived_for
from gemmary.integrations.flat import Flat
from gemmary.integrations.framework import Call
from gemmary.integrations.xla.product import Product
from gemmary.runtime.call import Outline
from gemmary.runtime.dispatcher import Dispatcher


class Jax:
    """JAX as a `Framework`."""

    xp, may_write = jax.numpy, False

    def __init__(self, call: Call) -> None:
        self._call = call

    def like(self, element: str) -> dict[str, Any]:
        return {"dtype": ELEMENTS[element].dtype}

    def cast(self, array: Any, element: str) -> Any:
        return array.astype(ELEMENTS[element].dtype)

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.sum(axes)

    def side_by_side(self, left: Any, right: Any) -> None:
        return None

    def call(self, dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
        return self._call(dispatcher, given)


@jax.tree_util.register_static
class Wanted(tuple[str, ...]):
    """The operands that are being differentiated, as a residual that JAX leaves alone."""


def with_gradients(
    run: Callable[..., Sequence[Any]],
    dispatcher: Dispatcher,
    product: Product,
    call: Outline,
    jax_call: Call,
) -> Callable[..., Any]:
    """`run`, which computes the product from the arrays that XLA holds, made differentiable."""
    names = list(call.specs)

    def flat_of(held: Sequence[Any]) -> Flat:
        # Each rule may be traced by itself, and must see the transposes too.
        return product.bare._replace(arrays=product.turn(held))

    def forward(*primals: Any) -> tuple[Any, Any]:
        check_differentiable(call, "Use jax.lax.stop_gradient")
        held = [each.value for each in primals]
        wanted = Wanted(name for name, each in zip(names, primals, strict=True) if each.perturbed)
        derived = derived_for(dispatcher, call, wanted_shapes(call, wanted))
        saved = derived.forward(dispatcher, flat_of(held).given(), jax_call)
        results = [saved.pop(name) for name in call.results]
        return results, (wanted, kept(held, operands_to_keep(call, derived, wanted)), saved)

    def backward(residuals: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        wanted, held, saved = residuals
        derived = derived_for(dispatcher, call, wanted_shapes(call, wanted))
        flat = flat_of(held)
        saved = dict(saved) or derived.saved_again(flat.given(), jax_call)
        # JAX's complex gradients are the conjugates of torch's.
        incoming = {
            name: each.conj()
            for name, each in zip(call.results, cotangents, strict=True)
            if name in (*derived.backward.incoming, K_SUMS) and not isinstance(each, SymbolicZero)
        }
        found = BackwardPass(Jax(jax_call), call, derived, flat).gradients(wanted, incoming, saved)
        return tuple(
            product.turn([found[name].conj() if name in found else None for name in names])
        )

    function = jax.custom_vjp(lambda *held: list(run(*held)))
    function.defvjp(forward, backward, symbolic_zeros=True)
    differentiable: Callable[..., Any] = function
    return differentiable
