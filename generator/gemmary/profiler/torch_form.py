"""An operation as torch calls, the way that its user would write them."""

from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from gemmary.bundle.records import Variant
from gemmary.catalog.types import output_elements
from gemmary.epilogue.functions import REDUCED_AXES
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number
from gemmary.hardware.elements import ELEMENTS


def multiply(torch: Any, a: Any, b: Any, out: Any = None) -> Any:
    if a.dtype == torch.int8:
        return torch._int_mm(a, b, out=out)
    if a.dtype.itemsize == 1:
        one = _one(torch, a.device)
        dtype = torch.bfloat16 if out is None else out.dtype
        return torch._scaled_mm(a, b, one, one, out_dtype=dtype, out=out)
    if out is not None and out.dtype != a.dtype:
        return torch.mm(a, b, out_dtype=out.dtype, out=out)
    return torch.matmul(a, b, out=out)


@cache
def _one(torch: Any, device: Any) -> Any:
    return torch.ones((), device=device)


def bias_in(epilogue: Epilogue, expression: Expression) -> str | None:
    """The name of the bias, if this is `acc` plus a per-column input, which cuBLAS adds itself."""
    match expression:
        case Call(function, (Name("acc"), Name(bias)) | (Name(bias), Name("acc"))):
            if function.name == "+" and epilogue.inputs.get(bias) == "per_column":
                return bias
    return None


def run_in_torch(
    torch: Any, variant: Variant, epilogue: Epilogue, operands: Mapping[str, Any]
) -> list[Any]:
    """D, and then the other outputs."""
    a, b = (operands[n].conj() if n in epilogue.conjugates else operands[n] for n in "ab")
    m, n = a.shape[-2], b.shape[-1] // epilogue.halves

    def is_zero(expression: Expression) -> bool:
        return expression == Name("c") and "c" not in operands

    def named(name: str) -> Any:
        if name in epilogue.let:
            return value(epilogue.let[name])
        if name in epilogue.inputs:
            given = operands.get(name, 0)
            return given[..., None] if epilogue.inputs[name] == "per_row" else given
        match name:
            case "acc":
                return multiply(torch, a, b)
            case "acc_left" | "acc_right":
                return value(Name("acc")).chunk(2, dim=-1)[name == "acc_right"]
            case "row":
                return torch.arange(m, device=a.device)[:, None]
            case "column":
                return torch.arange(n, device=a.device)
        return epilogue.limits(variant.output)[name]

    @cache
    def value(expression: Expression) -> Any:
        match expression:
            case Number(number):
                return number
            case Name(name):
                return named(name)
        bias = bias_in(epilogue, expression)
        if bias and a.dim() == 2 and operands[bias].dtype == a.dtype:
            return torch.addmm(operands[bias], a, b)
        if expression.function.name == "*" and any(map(is_zero, expression.arguments)):
            return 0
        return _apply(torch, expression, [value(each) for each in expression.arguments], a.device)

    def stored(tensor: Any, element: str) -> Any:
        kind = ELEMENTS[element]
        if kind.is_quantised and tensor.is_floating_point():
            tensor = tensor.clamp(kind.lowest, kind.highest)
            tensor = tensor if kind.is_float else tensor.round()
        return tensor.to(getattr(torch, kind.array_name))

    results = [stored(value(epilogue.d), variant.output)]
    for name, element in output_elements(variant, epilogue).items():
        output, tensor = epilogue.outputs[name], value(epilogue.outputs[name].value)
        if output.rule == "sum":
            dtype = getattr(torch, ELEMENTS[element].array_name)
            tensor = tensor.sum(REDUCED_AXES[output.shape], dtype=dtype)
        elif output.rule:
            tensor = getattr(tensor, f"a{output.rule}")(REDUCED_AXES[output.shape])
        results.append(stored(tensor, element))
    return results


def _apply(torch: Any, call: Call, arguments: list[Any], device: Any) -> Any:
    function = call.function
    is_tensor = [torch.is_tensor(each) for each in arguments]
    if not any(is_tensor):
        return np.asarray(function.numpy(*arguments)).item()
    # Adding 0 and multiplying by 1 would each cost eager torch a pass over D.
    if function.name in ("+", "*") and not all(is_tensor):
        tensor, number = arguments if is_tensor[0] else arguments[::-1]
        if number == int(function.name == "*"):
            return tensor
    match function.name:
        case "imag" if not arguments[0].is_complex():
            return torch.zeros_like(arguments[0])
        case "conj":
            return arguments[0].conj_physical()
        case "gelu_tanh":
            return torch.nn.functional.gelu(*arguments, approximate="tanh")
        case "leaky_relu" if not is_tensor[1]:
            return torch.nn.functional.leaky_relu(*arguments)
        case "leaky_relu":
            return torch.where(arguments[0] < 0, arguments[0] * arguments[1], arguments[0])
    # A CPU scalar joins a GPU kernel without a copy, but not as every function's argument.
    place = device if function.name in ("min", "max", "clamp") or not is_tensor[0] else None
    if place is not None and not (function.name == "clamp" and is_tensor == [True, False, False]):
        arguments = [
            x if torch.is_tensor(x) else torch.full((), x, device=place) for x in arguments
        ]
    return attrgetter(function.torch)(torch)(*arguments)
