"""A call's gradients. The products are ours; torch differentiates the epilogue's expressions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from gemmary.catalog.types import typing_of
from gemmary.epilogue.in_torch import TypedTorchEpilogue
from gemmary.epilogue.names import SUM_NAMES
from gemmary.epilogue.parser import parse_formula
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name
from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.loading import MATMUL, stock_name
from gemmary.runtime.call import Outline
from gemmary.runtime.operands.arguments import IMAG, OF_B, RIGHT

_NOT_AFFINE = 2
_KINDS_OF_VECTORS = {"a": "per_row", **dict.fromkeys(OF_B, "per_column")}


def check_differentiable(call: Outline) -> None:
    kernel, cause = call.variant.kernels[0], ""
    results = [spec.element for name, spec in call.results.items() if not _is_count(call, name)]
    for element in (kernel.element, kernel.element_b, *results):
        if ELEMENTS[element].is_quantised or element == "c32":
            cause = element
    for name, spec in (*call.specs.items(), *call.results.items()):
        if spec.packing or name.endswith(IMAG):
            cause = "packed or planar operands"
    if cause:
        message = f"An operand requires grad, but {call.signature.name} has no gradient for {cause}"
        raise OperandError(Status.NOT_SUPPORTED, f"{message}. Detach it, or use torch.no_grad().")


def _is_count(call: Outline, name: str) -> bool:
    """Whether a result is an index or a count, which has no gradient and needs none."""
    return name != "out" and call.results[name].element == "s32"


def gradients(
    call: Outline,
    given: Mapping[str, Any],
    wanted: Collection[str],
    incoming: Sequence[Any],
    call_operation: Callable[[str, Mapping[str, Any]], Any],
) -> dict[str, Any]:
    """The gradient of each wanted operand, given those of the results."""
    arrays, has_two_arrays = dict(given), RIGHT in call.specs
    if has_two_arrays:
        arrays["b"], arrays[RIGHT] = given["b"]
    lifted = {name: _as_matrices(call, name, value) for name, value in arrays.items()}
    incoming = [_as_matrices(call, *each) for each in zip(call.results, incoming, strict=True)]
    if has_two_arrays:
        lifted["b"] = torch.cat([lifted["b"].mT, lifted.pop(RIGHT).mT], -2).mT
    whole = {"b" if name in OF_B else name for name in wanted}
    found = _of_matrices(call, lifted, whole, incoming, call_operation)
    if has_two_arrays and "b" in found:
        found["b"], found[RIGHT] = found["b"].chunk(2, -1)
    return {name: found[name].reshape(arrays[name].shape) for name in wanted}


def _as_matrices(call: Outline, name: str, tensor: Any) -> Any:
    """With the axis of one element that a vector, as A or B, takes away."""
    is_array = name in call.specs | call.results and tensor is not None
    if not is_array or None not in (call.shape.m, call.shape.n):
        return tensor
    kind = _KINDS_OF_VECTORS.get(name) or call.signature.kind_of(name)
    if name in call.signature.inputs and tensor.dim() > len(call.shape.of(kind)):
        tensor = tensor.squeeze(0)
    if call.shape.n is None and kind in ("matrix", "per_column"):
        tensor = tensor.unsqueeze(-1)
    if call.shape.m is None and kind in ("matrix", "per_row"):
        has_columns = name == "a" or (kind == "matrix" and tensor.dim() > 0)
        tensor = tensor.unsqueeze(-2 if has_columns else -1)
    return tensor


def _of_matrices(
    call: Outline,
    given: Mapping[str, Any],
    wanted: Collection[str],
    incoming: Sequence[Any],
    call_operation: Callable[[str, Mapping[str, Any]], Any],
) -> dict[str, Any]:
    signature, kernel = call.signature, call.variant.kernels[0]
    epilogue = parse_formula(
        signature.formula, signature.inputs, signature.outputs, signature.conjugates
    )
    a, b = (given[name].conj() if name in signature.conjugates else given[name] for name in "ab")

    def multiply(a: Any, b: Any, **options: str) -> Any:
        given = {"a": a, "b": b, "math": kernel.math, **options}
        return call_operation(stock_name(MATMUL, call.device.name), given)

    # A formula does not say which elements were declared.
    typing = typing_of(kernel, replace(epilogue, declared_elements=call.variant.elements))
    varied = {name: given[name] for name in wanted if name not in ("a", "b")}
    if _is_affine(epilogue, varied):
        # Its derivatives are the same everywhere, so the sums need not be computed again.
        acc = a.new_zeros(()).expand(*call.shape.batch, a.shape[-2], b.shape[-1])
    else:
        acc = multiply(a, b, output=typing.arithmetic.name)

    smooth = [i for i, name in enumerate(call.results) if not _is_count(call, name)]

    def finish(acc: Any, varied: Mapping[str, Any]) -> list[Any]:
        operands = {**given, **varied}
        typed = TypedTorchEpilogue(torch, epilogue, kernel.output, operands, acc, typing)
        results = typed.results()
        return [results[i].to(incoming[i].dtype).expand(incoming[i].shape) for i in smooth]

    of_acc, found = torch.func.vjp(finish, acc, varied)[1]([incoming[i] for i in smooth])
    of_acc = of_acc.to(a.dtype)
    if "a" in wanted:
        found["a"] = multiply(of_acc, b.mH).sum_to_size(a.shape)
    if "b" in wanted:
        if b.dim() == 2:
            # One product also sums over the batch.
            a, of_acc = a.flatten(0, -2), of_acc.flatten(0, -2)
        is_column_major = b.stride(-2) < b.stride(-1)
        of_b = multiply(of_acc.mT, a.conj()).mT if is_column_major else multiply(a.mH, of_acc)
        found["b"] = of_b.sum_to_size(b.shape)
    return {n: g.conj() if n in signature.conjugates else g for n, g in found.items()}


def _is_affine(epilogue: Epilogue, varied: Collection[str]) -> bool:
    degrees = dict.fromkeys((*epilogue.built_ins.intersection(SUM_NAMES), *varied), 1)

    def degree(expression: Expression) -> int:
        if not isinstance(expression, Call):
            return degrees.get(expression.name, 0) if isinstance(expression, Name) else 0
        operands = list(map(degree, expression.arguments))
        if expression.function.name == "*":
            return sum(operands)
        is_linear = expression.function.name in ("+", "-", "negate", "conj", "real", "imag")
        return max(operands) * (1 if is_linear else _NOT_AFFINE)

    for name, expression in epilogue.let.items():
        degrees[name] = degree(expression)
    return all(
        degree(each.value) < (1 if each.rule and each.rule.name != "sum" else _NOT_AFFINE)
        for each in epilogue.results.values()
    )
