"""Sorts a call's arguments into arrays, numbers and options."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from gemmary.bundle.records import VARIANT_FIELDS, Kernel, Signature
from gemmary.errors import OperandError, Status, suggest
from gemmary.runtime.packed import operand_view
from gemmary.runtime.views import HOST, View

OPTIONS = (*VARIANT_FIELDS, "kernel", "split_k_slices")


class Arguments(NamedTuple):
    arrays: dict[str, Any]
    views: dict[str, View]
    scalars: dict[str, float]
    """The scalars that are on the host."""
    options: dict[str, Any]

    @property
    def ordinal(self) -> int:
        return self.views["a"].ordinal


def read_arguments(signature: Signature, given: Mapping[str, Any]) -> Arguments:
    arguments = Arguments({}, {}, {}, {})
    for name, value in given.items():
        if value is None and name not in ("a", "b"):
            continue
        if name in OPTIONS:
            arguments.options[name] = _read_option(name, value)
        elif name == "outputs":
            for output, array in _read_outputs(signature, value).items():
                arguments.arrays[output], arguments.views[output] = (
                    array,
                    operand_view(output, array),
                )
        elif name not in ("a", "b", "out", "workspace") and name not in signature.inputs:
            raise _unknown(signature, name)
        elif signature.inputs.get(name) == "scalar" and isinstance(value, numbers.Real):
            arguments.scalars[name] = value  # type: ignore[assignment]
        else:
            arguments.arrays[name], arguments.views[name] = value, operand_view(name, value)
    _complete_inputs(signature, arguments)
    _check_same_device(arguments)
    _check_written(signature, arguments.views)
    return arguments


def _read_option(name: str, value: Any) -> str | int:
    if name != "split_k_slices":
        return value.name if isinstance(value, Kernel) else str(value)
    if not isinstance(value, numbers.Integral) or operator.index(value) < 1:
        raise _invalid(f"split_k_slices is {value!r}. Pass a positive whole number.")
    return int(value)


def _read_outputs(signature: Signature, buffers: Any) -> Mapping[str, Any]:
    if not isinstance(buffers, Mapping):
        raise _invalid(f"outputs is a {type(buffers).__name__}. Pass a dict of arrays, by name.")
    for name in buffers.keys() - signature.outputs.keys():
        remedy = suggest(str(name), signature.outputs) if signature.outputs else "It has only D"
        raise _invalid(f"{signature.name} has no output {name}. {remedy}.")
    return buffers


def _unknown(signature: Signature, name: str) -> OperandError:
    remedy = suggest(name, [*signature.inputs, "out", "stream", "workspace", *OPTIONS])
    if name in signature.outputs:
        remedy = "Pass its buffer inside outputs="
    elif name in ("alpha", "beta", "c"):
        remedy = "Leave it out"
    return _invalid(f"{signature.name} ({signature.formula}) takes no {name}. {remedy}.")


def _complete_inputs(signature: Signature, arguments: Arguments) -> None:
    views, scalars = arguments.views, arguments.scalars
    for name, shape in signature.inputs.items():
        if name in views or name in scalars:
            continue
        if name == "alpha":
            scalars[name] = 1
        elif name == "beta":
            scalars[name] = int("c" in views)
        elif name != "c" or "beta" not in signature.inputs:
            raise _invalid(f"{signature.name} needs {name}=, which is {shape}.")
        elif scalars.get("beta") != 0:
            raise _invalid("beta may not be 0, but there is no c. Pass c, or leave beta out.")


def _check_same_device(arguments: Arguments) -> None:
    for name, view in arguments.views.items():
        if view.ordinal != arguments.ordinal:
            here, there = (
                "the host" if ordinal == HOST else f"GPU {ordinal}"
                for ordinal in (arguments.ordinal, view.ordinal)
            )
            raise _invalid(f"a is on {here}, but {name} is on {there}. Move them together.")


def _check_written(signature: Signature, views: Mapping[str, View]) -> None:
    for name in ("out", "workspace", *signature.outputs):
        if (written := views.get(name)) is None:
            continue
        if not written.writable:
            raise _invalid(f"{name} is read-only.")
        if written.form.overlaps_itself():
            raise OperandError(Status.INVALID_LAYOUT, f"{name}'s elements overlap one another.")
        for other, view in views.items():
            # Each element of a matrix input is read before the same thread writes it.
            in_place = name == "out" and signature.inputs.get(other) == "matrix"
            if other == name or (in_place and view[:2] == written[:2]):
                continue
            if written.overlaps(view):
                raise _invalid(f"{name} overlaps {other}, which would change while it is read.")


def _invalid(message: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, message)
