"""Narrows an operation's kernels to those that compute what a call asks for."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from gemmary.bundle.records import VARIANT_FIELDS, Kernel, helpers_of, product_of
from gemmary.errors import OperandError, Status, suggest

_TYPES = attrgetter("element", "element_b", "accumulator", "output", "math")
_OPERAND_FIELDS = {"a": "element", "b": "element_b", "out": "output"}


def operand_elements(kernel: Kernel) -> dict[str, str]:
    """The element that the kernel takes for each of a call's arguments."""
    fields = product_of(kernel).contract.fields
    others = {}
    for each in fields:
        if each.reduces_to:
            name = each.name.removesuffix("_output")
            others[name] = helpers_of(kernel)[f"fold_{name}"].contract.fields[1].element
        elif each.name.endswith(("_input", "_output")):
            others[each.operand] = each.element
    return {name: getattr(kernel, field) for name, field in _OPERAND_FIELDS.items()} | others


def select_kernels(
    kernels: Sequence[Kernel], elements: Mapping[str, str], options: Mapping[str, Any]
) -> list[Kernel]:
    """All the kernels that come back give the same result, but for rounding."""
    operation = kernels[0].operation
    if wanted := options.get("kernel"):
        names = [kernel.name for kernel in kernels]
        if wanted not in names:
            message = f"{operation} has no kernel {wanted} here. {suggest(wanted, names)}."
            raise OperandError(Status.NOT_SUPPORTED, message)
        kernels, operation = [kernels[names.index(wanted)]], wanted

    def keep(name: str, value: str, key: Callable[[Kernel], str], status: Status) -> list[Kernel]:
        if kept := [kernel for kernel in kernels if key(kernel) == value]:
            return kept
        offered = " or ".join(dict.fromkeys(map(key, kernels)))
        raise OperandError(status, f"{name} is {value}, but {operation} takes {offered} here.")

    for name, element in elements.items():
        kernels = keep(name, element, _element_of(name), Status.INVALID_DATA_TYPE)
    for field in VARIANT_FIELDS:
        if field in options and not (field == "layout_d" and options[field] in ("row", "col")):
            kernels = keep(field, options[field], attrgetter(field), Status.NOT_SUPPORTED)
    return [kernel for kernel in kernels if _TYPES(kernel) == _TYPES(kernels[0])]


def _element_of(name: str) -> Callable[[Kernel], str]:
    if name in _OPERAND_FIELDS:
        return attrgetter(_OPERAND_FIELDS[name])
    return lambda kernel: operand_elements(kernel)[name]
