"""Sorts a call's arguments into arrays, numbers and options."""

import numbers
import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from gemmary.bundle.records import VARIANT_FIELDS, Kernel, Signature
from gemmary.errors import OperandError, Status, suggest
from gemmary.hardware.elements import COMPLEX_ELEMENTS
from gemmary.hardware.keywords import variant_value
from gemmary.runtime.frameworks import view_of
from gemmary.runtime.packed import operand_view
from gemmary.runtime.views import HOST, IMAG, View

OPTIONS = (*VARIANT_FIELDS, "kernel", "split_k_slices")


class Arguments(NamedTuple):
    operands: dict[str, Any]
    """As they were passed."""
    arrays: dict[str, Any]
    """The same, but a planar pair's second array is `name.imag`."""
    views: dict[str, View]
    scalars: dict[str, complex]
    """The scalars that are on the host."""
    options: dict[str, Any]

    @property
    def ordinal(self) -> int:
        return self.views["a"].ordinal


def read_arguments(signature: Signature, given: Mapping[str, Any]) -> Arguments:
    arguments = Arguments({}, {}, {}, {}, {})
    for name, value in given.items():
        if name == "stream" or (value is None and name not in ("a", "b")):
            continue
        if name in OPTIONS:
            arguments.options[name] = read_option(name, value)
        elif name == "outputs":
            for output, array in _read_outputs(signature, value).items():
                _add_operand(arguments, output, array)
        elif name not in ("a", "b", "out", "workspace") and name not in signature.inputs:
            raise _unknown(signature, name)
        elif signature.inputs.get(name) == "scalar" and isinstance(value, numbers.Complex):
            arguments.scalars[name] = value  # type: ignore[assignment]
        else:
            _add_operand(arguments, name, value)
    check_inputs(signature, arguments.views, arguments.scalars)
    _check_same_device(arguments)
    _check_written(signature, arguments.views)
    return arguments


def _add_operand(arguments: Arguments, name: str, operand: Any) -> None:
    arguments.operands[name] = operand
    if not (isinstance(operand, tuple) and len(operand) == 2):
        arguments.arrays[name], arguments.views[name] = operand, operand_view(name, operand)
        return
    for key, plane in zip((name, name + IMAG), operand, strict=True):
        arguments.arrays[key], arguments.views[key] = plane, view_of(f"A part of {name}", plane)
    real, imag = arguments.views[name].form, arguments.views[name + IMAG].form
    if real.element not in COMPLEX_ELEMENTS or imag.element != real.element:
        message = f"{name}'s parts are {real.element} and {imag.element}"
        remedy = f"Make both one of {', '.join(COMPLEX_ELEMENTS)}"
        raise OperandError(Status.INVALID_DATA_TYPE, f"{message}. {remedy}.")
    if real.shape != imag.shape:
        raise _invalid(f"{name}'s parts have shapes {real.shape} and {imag.shape}.")


def read_option(name: str, value: Any) -> str | int:
    if name in VARIANT_FIELDS:
        return variant_value(name, value)
    if name == "kernel":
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


def check_inputs(signature: Signature, views: Collection[str], scalars: dict[str, complex]) -> None:
    """Also adds the scalars that have defaults."""
    known = {"a", "b", "out", "workspace", *signature.inputs, *signature.outputs}
    for name in (*views, *scalars):
        if name.removesuffix(IMAG) not in known:
            raise _unknown(signature, name)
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
    for name, written in views.items():
        if (operand := name.removesuffix(IMAG)) not in ("out", "workspace", *signature.outputs):
            continue
        if not written.writable:
            raise _invalid(f"{name} is read-only.")
        if written.form.overlaps_itself():
            raise OperandError(Status.INVALID_LAYOUT, f"{name}'s elements overlap one another.")
        for other, view in views.items():
            # Each element of a matrix input is read before the same thread writes it.
            in_place = (
                operand == "out" and signature.inputs.get(other.removesuffix(IMAG)) == "matrix"
            )
            if other == name or (in_place and view[:2] == written[:2]):
                continue
            if written.overlaps(view):
                raise _invalid(f"{name} overlaps {other}, which would change while it is read.")


def _invalid(message: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, message)
