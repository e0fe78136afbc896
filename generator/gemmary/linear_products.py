"""The operations in a library that a linear layer can run on."""

from typing import NamedTuple

from gemmary.bundle.records import Signature, contract_of
from gemmary.epilogue.parser import parse_formula
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Call, Name
from gemmary.hardware.elements import ELEMENTS
from gemmary.library import Library, Operation


class LinearProduct(NamedTuple):
    """An operation that takes and gives one element."""

    operation: Operation
    element: str
    bias: str
    """The keyword that takes a bias, if it has one."""


def linear_products(library: Library, has_bias: bool) -> dict[str, LinearProduct]:
    """The best for each element, by its dtype's name. `c` serves as a bias if nothing else does."""
    found: dict[str, LinearProduct] = {}
    for operation in library.values():
        bias = bias_of(operation._table.signature)
        is_optional = bias == "c" and "beta" in operation._table.signature.inputs
        if bias is None or not (is_optional or bool(bias) == has_bias):
            continue
        for kernel in operation.kernels:
            elements, dtype = contract_of(kernel).elements, ELEMENTS[kernel.element].array_name
            is_better = dtype not in found or (found[dtype].bias == "c" and bias != "c")
            if is_better and {elements[n] for n in ("a", "b", "out", bias) if n} == {
                kernel.element
            }:
                found[dtype] = LinearProduct(operation, kernel.element, bias)
    return found


def bias_of(signature: Signature) -> str | None:
    """The input that it adds to a plain product; nothing if it adds none; None if it does more."""
    if signature.conjugates or signature.outputs or signature.triangle:
        return None
    epilogue = parse_formula(signature.formula, signature.inputs, (), ())
    if plain_when(epilogue) is not None:
        return "c" if "c" in signature.inputs else ""
    match epilogue.d, [*signature.inputs.items()]:
        case Call(function, terms), [(name, "per_column" | "matrix")] if function.name == "+":
            return name if {*terms} == {Name("acc"), Name(name)} else None
    return None
