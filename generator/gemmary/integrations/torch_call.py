"""A call as torch's custom op, and the op's tensors as the call's results.

torch.compile reads this as Python.
"""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, Status, invalid, unsupported
from gemmary.hardware.keywords import variant_value
from gemmary.integrations import torch_vmap  # noqa: F401 (It registers the op's rule.)
from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.flat import Flat, flatten, with_variant_values
from gemmary.integrations.torch_buffers import fill, scattered_over, scatters_rows, triangle_over
from gemmary.integrations.torch_dtypes import DTYPE_ELEMENTS
from gemmary.integrations.torch_op import call_op, call_or_record
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.operands.arguments import output_buffers
from gemmary.runtime.operands.checks import check_output_names
from gemmary.runtime.packed import Packed
from gemmary.runtime.quantized import Quantized, assembled


def call_as_custom_op(key: str, given: Mapping[str, Any]) -> Any:
    given = with_variant_values(given, _variant_value)
    out, buffers = given.pop("out", None), given.pop("outputs", None)
    buffers = {} if buffers is None else output_buffers(buffers)
    if isinstance(out, torch.Tensor) and out.dtype in DTYPE_ELEMENTS:
        given["output"] = DTYPE_ELEMENTS[out.dtype]
    elif isinstance(out, Quantized):
        given["output"] = out.element
    scatter = given.pop("scatter") if scatters_rows(key, given, out) else None
    flat = flatten(given, torch.is_tensor, "torch")
    if not (is_compiled := torch.compiler.is_dynamo_compiling()):
        _refuse_what_cannot_follow(flat)
    operation, names, layout = _results_of(key, given.get("layout_d"))
    outputs = [name for name, _ in names if name != "out"]
    check_output_names(operation, outputs, buffers)
    if out is not None and len(outputs) == len(names):
        raise invalid(
            f"{operation} takes no out. It has no D, so pass any buffers inside outputs=."
        )
    arrays = call_op(key, flat) if is_compiled else call_or_record(key, flat)

    if quantised := _quantised_result(key, given.get("output")):
        element, block, beside = quantised
        shape = (*arrays[0].shape[:-1], _columns(given, key))
        stored = dict(zip((CODES, *beside), arrays[: 1 + len(beside)], strict=True))
        arrays = [assembled(Blocking(element, "row", shape, block), stored), *arrays[len(stored) :]]
    results = {}
    for (name, is_matrix), array in zip(names, arrays, strict=True):
        if is_matrix and layout not in ("row", "col"):
            array = _packed(array, layout, given, key)
        buffer = out if name == "out" else buffers.get(name)
        if name == "out" and scatter is not None:
            array = scattered_over(out, array, scatter)
        if buffer is not None:
            array = fill(name, buffer, triangle_over(buffer, array, key, name))
        results[name] = array
    if "out" not in results:
        return results
    d = results.pop("out")
    return (d, results) if results else d


def _refuse_what_cannot_follow(flat: Flat) -> None:
    if torch.jit.is_tracing():
        raise unsupported("torch.jit.trace cannot record gemmary's calls. Use torch.export.")
    if any(torch.autograd.forward_ad.unpack_dual(each).tangent is not None for each in flat.arrays):
        message = "An operand has a forward-mode tangent, and gemmary has only backward gradients."
        raise OperandError(Status.NOT_SUPPORTED, message)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _results_of(key: str, layout_d: str | None) -> tuple[str, tuple[tuple[str, bool], ...], str]:
    """The operation's name; each result's, and whether it is a matrix; and the matrices' layout."""
    table = find_any_dispatcher(key).tables[0]
    names = tuple((name, shape == "matrix") for name, shape in table.signature.results.items())
    first = table.runnable_kernels(table.open_device(HOST).properties)[0]
    return table.signature.name, names, layout_d or first.layout_d


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _quantised_result(key: str, output: str | None) -> tuple[Any, ...]:
    """D's element, its block and the arrays beside its codes; or nothing, if it has no scales."""
    table = find_any_dispatcher(key).tables[0]
    if "out" not in table.signature.blocks:
        return ()
    block, has_zero_points = table.signature.blocks["out"]
    beside = ("scales", "zero_points") if has_zero_points else ("scales",)
    return output or table.kernels()[0].output, block, beside


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _variant_value(field: str, value: Any) -> str:
    return variant_value(field, value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _columns_per_output(key: str) -> int:
    return find_any_dispatcher(key).tables[0].signature.columns_per_output


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def inline_text(epilogue: Any, form: Any) -> str:
    from gemmary.inline import text_of

    return text_of(epilogue, form)


def _columns(given: Mapping[str, Any], key: str) -> Any:
    """Of D."""
    b = given["b"]
    return b[0].shape[-1] if isinstance(b, tuple) else b.shape[-1] // _columns_per_output(key)


def _packed(array: Any, layout: str, given: Mapping[str, Any], key: str) -> Packed:
    shape = (*array.shape[:-3], given["a"].shape[-2], _columns(given, key))
    return Packed(array, shape, DTYPE_ELEMENTS[array.dtype], layout)
