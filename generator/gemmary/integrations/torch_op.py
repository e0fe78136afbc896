"""`torch.ops.gemmary.product`: any call, as something that torch can trace and differentiate."""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.hardware.keywords import variant_value
from gemmary.integrations.flat import Flat, Traced, flatten, with_variant_values
from gemmary.integrations.torch_gradients import check_differentiable, gradients
from gemmary.loading import find_dispatcher
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.call import Outline
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.operands.arguments import output_buffers
from gemmary.runtime.operands.checks import check_output_names, invalid
from gemmary.runtime.packed import Packed, unwrapped

_ELEMENTS = {getattr(torch, name): element for name, element in ARRAY_ELEMENTS.items()}
_SCHEMA = "(str key, Tensor[] arrays, Scalar[] numbers, SymInt[] sides, str legend) -> Tensor[]"


def call_as_custom_op(key: str, given: Mapping[str, Any]) -> Any:
    given = with_variant_values(given, _variant_value)
    out, buffers = given.pop("out", None), given.pop("outputs", None)
    buffers = {} if buffers is None else output_buffers(buffers)
    if isinstance(out, torch.Tensor) and out.dtype in _ELEMENTS:
        given["output"] = _ELEMENTS[out.dtype]
    flat = flatten(given, torch.is_tensor, "torch")
    if not torch.compiler.is_dynamo_compiling():
        _refuse_tangents(flat)
    operation, names, layout = _results_of(key, given.get("layout_d"))
    outputs = [name for name, _ in names if name != "out"]
    check_output_names(operation, outputs, buffers)
    if out is not None and len(outputs) == len(names):
        raise invalid(
            f"{operation} takes no out. It has no D, so pass any buffers inside outputs=."
        )
    arrays = torch.ops.gemmary.product(key, *flat)

    results = {}
    for (name, is_matrix), array in zip(names, arrays, strict=True):
        if is_matrix and layout not in ("row", "col"):
            array = _packed(array, layout, given, key)
        buffer = out if name == "out" else buffers.get(name)
        results[name] = array if buffer is None else _fill(name, buffer, array)
    if "out" not in results:
        return results
    d = results.pop("out")
    return (d, results) if results else d


def _refuse_tangents(flat: Flat) -> None:
    if any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in flat.arrays):
        message = "An operand has a forward-mode tangent, and gemmary has only backward gradients."
        raise OperandError(Status.NOT_SUPPORTED, message)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _results_of(key: str, layout_d: str | None) -> tuple[str, tuple[tuple[str, bool], ...], str]:
    """The operation's name; each result's, and whether it is a matrix; and the matrices' layout."""
    table = find_dispatcher(key).tables[0]
    names = tuple((name, shape == "matrix") for name, shape in table.signature.results.items())
    first = table.runnable_kernels(table.open_device(HOST).properties)[0]
    return table.signature.name, names, layout_d or first.layout_d


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _variant_value(field: str, value: Any) -> str:
    return variant_value(field, value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _columns_per_output(key: str) -> int:
    return find_dispatcher(key).tables[0].signature.columns_per_output


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def inline_text(epilogue: Any, form: Any) -> str:
    from gemmary.inline import text_of

    return text_of(epilogue, form)


def _packed(array: Any, layout: str, given: Mapping[str, Any], key: str) -> Packed:
    b = given["b"]
    n = b[0].shape[-1] if isinstance(b, tuple) else b.shape[-1] // _columns_per_output(key)
    shape = (*array.shape[:-3], given["a"].shape[-2], n)
    return Packed(array, shape, _ELEMENTS[array.dtype], layout)


def _fill(name: str, buffer: Any, result: Any) -> Any:
    """A graph holds only pure functions, so a given buffer is filled by a copy."""
    result = unwrapped(result)
    pairs = [(unwrapped(buffer), result)]
    if isinstance(buffer, tuple):
        pairs = [(buffer[0], result.real), (buffer[1], result.imag)]
    for to, source in pairs:
        if to.shape != source.shape or to.dtype != source.dtype:
            message = f"{name} must have shape {source.shape} and hold {source.dtype}."
            raise OperandError(Status.INVALID_PROBLEM, message)
    for to, source in pairs:
        to.copy_(source)
    return buffer


def _spec_of(name: str, tensor: Any) -> ArraySpec:
    return ArraySpec(element_of(name, tensor.dtype), tuple(tensor.shape), tuple(tensor.stride()))


def _outline(key: str, flat: Flat) -> Outline:
    # A symbolic number cannot say whether it is zero without fixing the graph to that answer.
    numbers = [each if isinstance(each, int | float | complex) else 1 for each in flat.numbers]
    given = flat._replace(numbers=numbers).given()
    return find_dispatcher(key).first(Traced(_spec_of).outline, given)


def _run(key: str, *flat: Any) -> list[Any]:
    with torch.no_grad():
        result = find_dispatcher(key).call(Flat(*flat).given())
    parts = result if isinstance(result, tuple) else (result,)
    return [
        unwrapped(each)
        for part in parts
        for each in (part.values() if isinstance(part, dict) else [part])
    ]


def _describe(key: str, arrays: list[Any], *rest: Any) -> list[Any]:
    return [
        arrays[0].new_empty_strided(
            spec.shape, spec.strides, dtype=getattr(torch, ELEMENTS[spec.element].array_name)
        )
        for spec in _outline(key, Flat(arrays, *rest)).results.values()
    ]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    key, arrays, *rest = inputs
    ctx.outline, ctx.rest = _outline(key, Flat(arrays, *rest)), rest
    check_differentiable(ctx.outline)
    ctx.save_for_backward(*arrays)


def _backward(ctx: Any, incoming: list[Any]) -> tuple[Any, ...]:
    arrays = ctx.saved_tensors
    # The specs are in the order of the arrays.
    names = list(ctx.outline.specs)
    wanted = [name for name, need in zip(names, ctx.needs_input_grad[1], strict=True) if need]
    given = Flat(arrays, *ctx.rest).given()
    found = gradients(ctx.outline, given, wanted, incoming, call_as_custom_op)
    unused = [
        [None] * len(need) if isinstance(need, list) else None for need in ctx.needs_input_grad[2:]
    ]
    return None, [found.get(name) for name in names], *unused


product = torch.library.custom_op("gemmary::product", _run, mutates_args=(), schema=_SCHEMA)
product.register_fake(_describe)
product.register_autograd(_backward, setup_context=_remember)

# The kernels take lazy views as they are, so torch need not resolve them first.
_LAZY_VIEWS = torch.library.Library("gemmary", "IMPL")
for _key in ("Conjugate", "Negative"):
    _LAZY_VIEWS.impl("product", torch.library.fallthrough_kernel, _key)
