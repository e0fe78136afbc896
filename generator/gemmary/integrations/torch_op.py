"""`torch.ops.gemmary.product`: any call, as something that torch can trace and differentiate."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import flop_counter
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.flat import Flat, Traced, flatten
from gemmary.integrations.torch_dtypes import dtype_of
from gemmary.integrations.torch_gradients import call_with_gradients, record, requires_grad
from gemmary.package import PACKAGE
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.call import Outline
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.groups import depth_of
from gemmary.runtime.operands.shapes import Shape
from gemmary.runtime.packed import arrays_of

_NAMESPACE = PACKAGE.replace(".", "_")
NAME = f"{_NAMESPACE}::product"
ARGUMENTS = "str key, Tensor[] arrays, Scalar[]? numbers, SymInt[] sides, str legend"


def arguments_of(flat: Flat) -> tuple[Any, ...]:
    """The op's, after its key. torch.export can save no empty list of numbers, nor a mixed one."""
    numbers = [*flat.numbers]
    if any(isinstance(each, float) for each in numbers):
        numbers = [_as_float_if_exact(each) for each in numbers]
    return flat.arrays, numbers or None, flat.sides, flat.legend


def _as_float_if_exact(number: Any) -> Any:
    return float(number) if isinstance(number, int) and abs(number) < 2**53 else number


def flat_of(arrays: Sequence[Any], numbers: Any, sides: Sequence[int], legend: str) -> Flat:
    """From the op's arguments."""
    return Flat(arrays, numbers or (), sides, legend)


def call_op(key: str, flat: Flat) -> list[Any]:
    results: list[Any] = _OVERLOADS(key, *arguments_of(flat))
    return results


def call_or_record(key: str, flat: Flat) -> list[Any]:
    """torch.func follows an autograd.Function only if that is called from outside any op."""
    return _record(key, *flat) if _wants_gradients(flat) else call_op(key, flat)


def outline(key: str, flat: Flat) -> Outline:
    # A symbolic number cannot say whether it is zero without fixing the graph to that answer.
    numbers = [each if isinstance(each, int | float | complex) else 1 for each in flat.numbers]
    given = flat._replace(numbers=numbers).given()
    return find_any_dispatcher(key).first(Traced(_spec_of).outline, given)


def _spec_of(name: str, tensor: Any) -> ArraySpec:
    return ArraySpec(element_of(name, tensor.dtype), tuple(tensor.shape), tuple(tensor.stride()))


def run(key: str, *arguments: Any) -> list[Any]:
    dispatcher = find_any_dispatcher(key)
    return results_of(dispatcher, dispatcher.call(flat_of(*arguments).given()))


def results_of(dispatcher: Dispatcher, returned: Any) -> list[Any]:
    """The op's, from what a call gave."""
    if type(returned) is torch.Tensor:
        return [returned]
    results = dispatcher.tables[0].signature.by_name(returned).values()
    return [array for result in results for array in arrays_of(result)]


def describe(key: str, *arguments: Any) -> list[Any]:
    """The results of a call on fake tensors."""
    flat = flat_of(*arguments)
    return [
        flat.arrays[0].new_empty_strided(spec.shape, spec.strides, dtype=dtype_of(spec.element))
        for spec in outline(key, flat).results.values()
    ]


def _wants_gradients(flat: Flat) -> bool:
    return torch.is_grad_enabled() and any(map(requires_grad, flat.arrays))


def _record(key: str, *arguments: Any) -> list[Any]:
    """The op as autograd sees it. A call that wants gradients may become one that saves more."""
    flat = _without_symbolic_floats(key, flat_of(*arguments))
    if _wants_gradients(flat):
        recorded = record(find_any_dispatcher(key), outline(key, flat), flat)
        return call_with_gradients(recorded, flat.arrays)
    with torch._C._AutoDispatchBelowAutograd():
        return call_op(key, flat)


def _without_symbolic_floats(key: str, flat: Flat) -> Flat:
    """torch compiles a graph for each value of a float, unless it only does arithmetic with it."""
    if not any(isinstance(each, torch.SymFloat) for each in flat.numbers):
        return flat
    given, call = flat.given(), outline(key, flat._replace(numbers=[0] * len(flat.numbers)))
    for name, value in given.items():
        # Only a number can show that there is no need of c.
        if isinstance(value, torch.SymFloat) and (name != "beta" or "c" in given):
            dtype = dtype_of(call.variant.elements[name])
            given[name] = (flat.arrays[0].new_ones((), dtype=torch.float64) * value).to(dtype)
    return flatten(given, torch.is_tensor, "torch")


def _flops(key: str, *arguments: Any, out_val: Any = None) -> int:
    call = outline(key, flat_of(*arguments))
    # Groups share out the rows or K, so they are no batch.
    sums = math.prod(Shape(*call.shape).of("matrix")[call.signature.is_grouped :])
    return 2 * sums * call.signature.columns_per_output * depth_of(call.signature, call.specs)


_LIBRARY = torch.library.Library(_NAMESPACE, "FRAGMENT")
_LIBRARY.define(f"product({ARGUMENTS}) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,))
_LIBRARY.impl("product", torch.compiler.disable(torch.no_grad()(run)), "CompositeExplicitAutograd")
_LIBRARY.impl("product", torch.compiler.disable(_record), "Autograd")
torch.library.register_fake(NAME, describe, lib=_LIBRARY)
# The kernels take lazy views as they are, so torch need not resolve them first.
for _key in ("Conjugate", "Negative"):
    _LIBRARY.impl("product", torch.library.fallthrough_kernel, _key)
_OVERLOADS = getattr(torch.ops, _NAMESPACE).product
PRODUCT = _OVERLOADS.default
flop_counter.register_flop_formula(_OVERLOADS, get_raw=True)(_flops)
# A program's first call imports this module, when a counter may already have copied the formulas.
for _mode in _get_current_dispatch_mode_stack():
    if isinstance(_counter := getattr(_mode, "counter", None), flop_counter.FlopCounterMode):
        _counter.flop_registry[_OVERLOADS] = _flops
