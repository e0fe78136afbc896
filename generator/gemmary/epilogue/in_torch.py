"""Trees evaluated by torch."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from gemmary.epilogue.names import BUILT_INS, HALVES, NEIGHBOURS, Setting
from gemmary.epilogue.reductions import REDUCED_AXES, Rule
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number
from gemmary.hardware.elements import ELEMENTS


class TorchEpilogue:
    """An epilogue on torch tensors, in the types that torch promotes them to.

    It computes each subexpression once.
    """

    def __init__(
        self,
        torch: Any,
        epilogue: Epilogue,
        output: str,
        operands: Mapping[str, Any],
    ) -> None:
        """`operands` has a, b and the inputs. `output` is D's element."""
        self._torch, self._epilogue = torch, epilogue
        self._operands = {"alpha": 1, "beta": 1 if "c" in operands else 0, **operands}
        self._device = operands["a"].device
        (m, k), n = operands["a"].shape[-2:], operands["b"].shape[-1]
        batch = torch.broadcast_shapes(operands["a"].shape[:-2], operands["b"].shape[:-2])
        self._shape = (*batch, m, n // epilogue.columns_per_output)
        self._setting = Setting(ELEMENTS[output], m, n, k)
        self._values: dict[Expression, Any] = {}

    def results(self) -> list[Any]:
        """Any D, and then the other outputs, unconverted."""
        results = []
        for output in self._epilogue.results.values():
            tensor = self._tensor(self.value(output.value))
            if output.rule:
                tensor = tensor.expand(self._shape)
                tensor = self._reduce(tensor, output.rule, REDUCED_AXES[output.shape])
            results.append(tensor)
        return results

    def value(self, expression: Expression) -> Any:
        if expression not in self._values:
            match expression:
                case Number(number):
                    return number
                case Name(name):
                    self._values[expression] = self._named(name)
                case Call():
                    self._values[expression] = self._call(expression)
        return self._values[expression]

    def _sums(self) -> Any:
        return self._operands["a"] @ self._operands["b"]

    def _reduce(self, tensor: Any, rule: Rule, axes: Any) -> Any:
        torch = self._torch
        is_narrow = tensor.is_floating_point() and tensor.dtype.itemsize < 4
        if rule.name == "sum":
            return tensor.sum(axes, dtype=torch.float32 if is_narrow else None)
        if tensor.dtype == torch.bool or (is_narrow and rule.summing_errors):
            tensor = tensor.float()
        return getattr(tensor, rule.torch)(axes)

    def _named(self, name: str) -> Any:
        epilogue = self._epilogue
        if name in epilogue.let:
            return self.value(epilogue.let[name])
        if name in epilogue.inputs:
            given = self._operands.get(name, 0)
            if not self._torch.is_tensor(given) or epilogue.inputs[name] == "matrix":
                return given
            if epilogue.inputs[name] == "scalar" or given.dim() == 0:
                return given.reshape(())
            if epilogue.inputs[name] == "per_row":
                return given[..., None]
            return given if given.dim() == 1 else given[..., None, :]
        if name == "acc":
            return self._sums()
        if name in HALVES:
            return self.value(Name("acc")).chunk(2, dim=-1)[HALVES.index(name)]
        if name in NEIGHBOURS:
            return self.value(Name("acc"))[..., NEIGHBOURS.index(name) :: 2]
        rows, columns = (self._torch.arange(n, device=self._device) for n in self._shape[-2:])
        return BUILT_INS[name].value(self._setting._replace(rows=rows[:, None], columns=columns))

    def _tensor(self, value: Any) -> Any:
        torch = self._torch
        return value if torch.is_tensor(value) else torch.full((), value, device=self._device)

    def _call(self, call: Call) -> Any:
        if call.function.name == "*" and Name("c") in call.arguments and "c" not in self._operands:
            return 0
        return self._apply(call, [self.value(each) for each in call.arguments])

    def _apply(self, call: Call, arguments: list[Any]) -> Any:
        torch, name = self._torch, call.function.name
        is_tensor = [torch.is_tensor(each) for each in arguments]
        if not any(is_tensor):
            with np.errstate(all="ignore"):
                return np.asarray(call.function.numpy(*arguments)).item()
        # Adding 0 and multiplying by 1 would each cost eager torch a pass over D.
        if name in ("+", "*") and not all(is_tensor):
            tensor, number = arguments if is_tensor[0] else arguments[::-1]
            if number == (1 if name == "*" else 0):
                return tensor
        for place in range(call.function.conditions):
            arguments[place] = self._tensor(arguments[place]).bool()
        match name:
            case "imag" if not arguments[0].is_complex():
                return torch.zeros_like(arguments[0])
            case "softplus":
                return torch.logaddexp(arguments[0], self._tensor(0.0))
            case "conj":
                return arguments[0].conj_physical()
            case "gelu_tanh":
                return torch.nn.functional.gelu(*arguments, approximate="tanh")
            case "leaky_relu" if not is_tensor[1]:
                return torch.nn.functional.leaky_relu(*arguments)
            case "leaky_relu":
                return torch.where(arguments[0] < 0, arguments[0] * arguments[1], arguments[0])
        # torch takes a number for only some of each function's arguments.
        is_plain_clamp = name == "clamp" and is_tensor == [True, False, False]
        needs_tensors = name in ("min", "max", "clamp") or not is_tensor[0]
        if needs_tensors and not is_plain_clamp:
            arguments = list(map(self._tensor, arguments))
        return attrgetter(call.function.torch)(torch)(*arguments)
