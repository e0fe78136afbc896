"""Checks a call's key against what its operation takes."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from gemmary.bundle.records import GROUPED, INDICES, Signature
from gemmary.errors import OperandError, Status, invalid, suggest
from gemmary.hardware.elements import COMPLEX_ELEMENTS, ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.operands.arguments import (
    IMAG,
    OF_B,
    OPTION,
    OPTIONS,
    OUTPUT,
    RIGHT,
    Entry,
    owner_of,
)
from gemmary.runtime.operands.scales import check_scales
from gemmary.runtime.packed import with_packing


class Operands(NamedTuple):
    """A call that suits its operation's signature, with no addresses or numbers."""

    key: tuple[Entry, ...]
    specs: dict[str, ArraySpec]
    """Of each array. A planar pair's second is `name.imag`, and B's right half is `b[1]`."""
    options: dict[str, Any]
    numbers: list[str]
    """The scalars that are on the host."""
    defaults: dict[str, int]
    """The scalars that were left out."""
    written: list[str]
    originals: dict[str, ArraySpec] | None = None
    """Of the caller's own arrays, if `specs` are of their copies on a GPU."""

    @property
    def ordinal(self) -> int:
        return self.specs["a"].ordinal


def check_operands(signature: Signature, key: tuple[Entry, ...]) -> Operands:
    specs, options, is_zero, written = {}, {}, {}, []
    if any(name == "b" + IMAG for name, *_ in key):
        key = _with_right_half(signature, key)
    known = (
        *OF_B,
        "a",
        "workspace",
        *signature.inputs,
        *signature.indices,
        *["out"] * signature.stores_d,
    )
    for name, kind, reader, facts, packing in key:
        operand = owner_of(name)
        if kind == OPTION:
            options[name] = facts
            continue
        if kind == OUTPUT:
            check_output_names(signature.name, signature.outputs, [operand])
        elif operand not in known:
            raise _unknown(signature, operand)
        if reader is None:
            if signature.inputs.get(name) != "scalar":
                message = f"{name} is a number. Pass an array."
                raise OperandError(Status.INVALID_DATA_TYPE, message)
            is_zero[name] = facts
            continue
        spec = reader.spec(name, facts)
        specs[name] = with_packing(name, spec, packing) if packing else spec
        if name.endswith(IMAG):
            _check_planes(operand, specs[operand], specs[name])
        elif name == RIGHT:
            _check_halves(specs["b"], specs[name])
        if kind == OUTPUT or operand in ("out", "workspace"):
            written.append(name)
    operands = Operands(
        key, specs, options, list(is_zero), _defaults(signature, specs, is_zero), written
    )
    _check_same_device(operands)
    _check_indices(signature, specs)
    check_scales(signature, specs)
    for name in written:
        if not specs[name].writable:
            raise invalid(f"{name} is read-only.")
        if specs[name].overlaps_itself():
            raise OperandError(Status.INVALID_LAYOUT, f"{name}'s elements overlap one another.")
    return operands


def check_output_names(operation: str, outputs: Collection[str], names: Iterable[Any]) -> None:
    for name in names:
        if name not in outputs:
            remedy = suggest(str(name), outputs) if outputs else "It has only D"
            raise invalid(f"{operation} has no output {name}. {remedy}.")


def check_workspace(workspace: ArraySpec, size: int) -> None:
    low, high = workspace.bounds()
    if high - low > workspace.size * ELEMENTS[workspace.element].size:
        raise OperandError(Status.INVALID_LAYOUT, "workspace has gaps. Pass a contiguous array.")
    if high - low < size:
        message = f"workspace has {high - low} bytes, but this call needs {size}."
        raise OperandError(Status.WORKSPACE_TOO_SMALL, message)
    if size and (workspace.misalignment or low):
        message = "workspace must start on a multiple of 16 bytes, and run forwards."
        raise OperandError(Status.MISALIGNED_OPERAND, message)


def _unknown(signature: Signature, name: str) -> OperandError:
    remedy = suggest(
        name, [*signature.inputs, *signature.indices, "out", "stream", "workspace", *OPTIONS]
    )
    if name in signature.outputs:
        remedy = "Pass its buffer inside outputs="
    elif name == "out":
        remedy = "It has no D, so pass any buffers inside outputs="
    elif name in INDICES:
        remedy = f"Use gemmary.grouped_matmul, or an operation with `kind: {GROUPED}`"
    elif name in ("alpha", "beta", "c"):
        remedy = "Leave it out"
    return invalid(f"{signature.name} ({signature.formula}) takes no {name}. {remedy}.")


def _check_indices(signature: Signature, specs: Mapping[str, ArraySpec]) -> None:
    for name in signature.indices:
        if (spec := specs.get(name)) is None:
            if name == signature.indices[0]:
                raise invalid(f"{signature.name} needs {name}=, an array of integers.")
        elif spec.element not in ("s32", "s64") or spec.packing or name + IMAG in specs:
            message = f"{name} is {spec.logical().element}. Pass one array of int32 or int64."
            raise OperandError(Status.INVALID_DATA_TYPE, message)
        elif len(spec.shape) != 1:
            raise invalid(f"{name} has shape {spec.shape}, but must have one axis.")


def _with_right_half(signature: Signature, key: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """Renames the second of B's arrays, unless A shows that the product is complex."""
    _, _, reader, facts, packing = key[0]
    element = packing.element if packing else reader and reader.spec("a", facts).element
    if not element or ELEMENTS[element].part or key[1][0] == "a" + IMAG:
        return key
    if not signature.takes_halves:
        raise OperandError(
            Status.INVALID_DATA_TYPE,
            f"b is two arrays, and a is {element}. They can only be the parts of a complex "
            "product's B, or the halves for an epilogue that uses acc_left and acc_right.",
        )
    second = "b" + IMAG
    return tuple(
        (RIGHT + entry[0].removeprefix(second), *entry[1:])
        if entry[0].startswith(second)
        else entry
        for entry in key
    )


def _check_halves(left: ArraySpec, right: ArraySpec) -> None:
    one, other = left.logical(), right.logical()
    if one.element != other.element:
        message = f"b's halves are {one.element} and {other.element}. Make them the same."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if one.shape != other.shape:
        raise invalid(f"b's halves have shapes {one.shape} and {other.shape}. Make them the same.")
    if left.packing != right.packing:
        raise OperandError(Status.INVALID_LAYOUT, "b's halves are not packed alike.")


def _check_planes(name: str, real: ArraySpec, imag: ArraySpec) -> None:
    if real.packing or imag.packing:
        raise OperandError(Status.INVALID_LAYOUT, f"{name}'s parts are packed. Pass plain arrays.")
    if real.element not in COMPLEX_ELEMENTS or imag.element != real.element:
        message = f"{name}'s parts are {real.element} and {imag.element}"
        remedy = f"Make both one of {', '.join(COMPLEX_ELEMENTS)}"
        raise OperandError(Status.INVALID_DATA_TYPE, f"{message}. {remedy}.")
    if real.shape != imag.shape:
        raise invalid(f"{name}'s parts have shapes {real.shape} and {imag.shape}.")


def _defaults(
    signature: Signature, arrays: Collection[str], is_zero: dict[str, bool]
) -> dict[str, int]:
    """The values of the inputs that were left out, which must be ones that may be."""
    defaults = {}
    for name, shape in signature.inputs.items():
        if name in arrays or name in is_zero:
            continue
        if name == "alpha":
            defaults[name] = 1
        elif name == "beta":
            defaults[name] = int("c" in arrays)
        elif name != "c" or "beta" not in signature.inputs:
            raise invalid(f"{signature.name} needs {name}=, which is {shape}.")
        elif "beta" in arrays or not is_zero.get("beta", True):
            raise invalid("beta may not be 0, but there is no c. Pass c, or leave beta out.")
    return defaults


def _check_same_device(operands: Operands) -> None:
    for name, spec in operands.specs.items():
        if spec.ordinal != operands.ordinal:
            here, there = (
                "the host" if ordinal == HOST else f"GPU {ordinal}"
                for ordinal in (operands.ordinal, spec.ordinal)
            )
            raise invalid(f"a is on {here}, but {name} is on {there}. Move them together.")
