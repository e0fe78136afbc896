"""A call's gradients. The products are ours; torch differentiates the epilogue's expressions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from gemmary.epilogue.in_torch import TorchEpilogue
from gemmary.epilogue.parser import parse_formula
from gemmary.epilogue.tree import HALVES, Call, Epilogue, Expression, Name
from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.flat import Outline
from gemmary.loading import MATMUL
from gemmary.runtime.views import IMAG

_NOT_AFFINE = 2


def check_differentiable(call: Outline) -> None:
    kernel, cause = call.kernel, ""
    results = [form.element for form in call.results.values()]
    for element in (kernel.element, kernel.element_b, *results):
        if ELEMENTS[element].is_quantised or element == "c32":
            cause = element
    for name, form in (*call.forms.items(), *call.results.items()):
        if form.packing or name.endswith(IMAG):
            cause = "packed or planar operands"
    if cause:
        message = f"An operand requires grad, but {call.signature.name} has no gradient for {cause}"
        raise OperandError(Status.NOT_SUPPORTED, f"{message}. Detach it, or use torch.no_grad().")


def gradients(
    call: Outline,
    given: Mapping[str, Any],
    wanted: Collection[str],
    incoming: Sequence[Any],
    call_operation: Callable[[str, Mapping[str, Any]], Any],
) -> dict[str, Any]:
    signature, kernel = call.signature, call.kernel
    epilogue = parse_formula(signature.formula, signature.inputs, signature.conjugates)
    a, b = (given[name].conj() if name in signature.conjugates else given[name] for name in "ab")

    def multiply(a: Any, b: Any, **options: str) -> Any:
        given = {"a": a, "b": b, "math": kernel.math, **options}
        return call_operation(MATMUL + call.planner.device_name(), given)

    varied = {name: given[name] for name in wanted if name not in ("a", "b")}
    if _is_affine(epilogue, varied):
        # Its derivatives are the same everywhere, so the sums need not be computed again.
        acc = a.new_zeros(()).expand(*incoming[0].shape[:-1], b.shape[-1])
    else:
        acc = multiply(a, b, output="f32" if a.dtype.itemsize == 2 else kernel.element)

    def finish(acc: Any, varied: Mapping[str, Any]) -> list[Any]:
        results = TorchEpilogue(torch, epilogue, kernel.output, {**given, **varied}, acc).results()
        return [r.to(g.dtype).expand(g.shape) for r, g in zip(results, incoming, strict=True)]

    of_acc, found = torch.func.vjp(finish, acc, varied)[1](list(incoming))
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
    degrees = dict.fromkeys(("acc", *HALVES, *varied), 1)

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
    outputs = epilogue.outputs.values()
    weights = [degree(o.value) * (1 if o.rule in ("", "sum") else _NOT_AFFINE) for o in outputs]
    return max([degree(epilogue.d), *weights]) < _NOT_AFFINE
