"""Operands that an array cannot describe by itself: narrow elements, interleaved layouts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gemmary.errors import OperandError, Status, suggest
from gemmary.hardware.elements import ELEMENTS, WEIGHT_ELEMENTS
from gemmary.hardware.keywords import variant_value
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.libraries import new_like, spec_of
from gemmary.runtime.arrays.spec import ArraySpec, Packing, packed_spec
from gemmary.runtime.quantized import Quantized, assembled


@dataclass(frozen=True, eq=False)
class Packed:
    """An array, with the logical shape, element and layout of the matrices that it stores.

    `s4`, `u4` and `b1` are packed in `uint8`, low bits first, and spare bits must be zero: along
    each row for `row`, which suits A, and along each column for `col`, which suits B.
    `c32` is packed in `float16` in the same way, with each real part before its imaginary one.
    `col_interleaved32` has the shape `(..., ceil(columns / 32), rows, 32)`, and
    `row_interleaved32` has `(..., ceil(rows / 32), columns, 32)`. `gemmary.pack` makes all these.
    """

    array: Any
    shape: tuple[int, ...]
    element: str
    layout: str

    def __post_init__(self) -> None:
        if self.element not in ELEMENTS or self.layout not in LAYOUTS:
            for field in ("element", "layout"):
                object.__setattr__(self, field, variant_value(field, getattr(self, field)))

    def unpack(self) -> Any:
        """An ordinary array of the same kind. Sub-byte elements become `int8`, and c32 c64."""
        with_packing("the packed array", spec_of("the packed array", self.array), packing_of(self))
        element, layout = ELEMENTS[self.element], LAYOUTS[self.layout]
        if layout.interleave > 1:
            runs = self.array.swapaxes(-2, -3)
            lines = runs.reshape(*runs.shape[:-2], runs.shape[-2] * runs.shape[-1])
        else:
            lines = _along_lines(self.array, self.layout)
        if self.element == "c32":
            values = new_like(lines, (*lines.shape[:-1], lines.shape[-1] // 2), "c64")
            values.real[...], values.imag[...] = lines[..., 0::2], lines[..., 1::2]
            lines = values
        if element.per_byte > 1:
            values = new_like(lines, (*lines.shape[:-1], lines.shape[-1] * element.per_byte), "s8")
            for index in range(element.per_byte):
                bits = (lines >> index * element.bits) & (2**element.bits - 1)
                values[..., index :: element.per_byte] = bits
            lines = (values << 4) >> 4 if element.lowest < 0 else values
        return _along_lines(lines, self.layout)[..., : self.shape[-2], : self.shape[-1]]


def pack(values: Any, element: Any = None, layout: str = "row") -> Packed:
    """Stores a NumPy, torch or CuPy array of matrices as `element`, in `layout`."""
    held = spec_of("values", values).element
    element, layout = variant_value("element", element or held), variant_value("layout", layout)
    packing = _checked(Packing(element, layout, tuple(values.shape)))
    kind = ELEMENTS[packing.element]
    _check_values(values, held, kind.name)

    lines = _along_lines(values, layout)
    if kind.name == "c32":
        parts = new_like(values, (*lines.shape[:-1], 2 * lines.shape[-1]), "f16")
        parts[..., 0::2], parts[..., 1::2] = lines.real, lines.imag
        return Packed(_along_lines(parts, layout), packing.shape, kind.name, layout)
    run = LAYOUTS[layout].interleave
    padded_length = -(-lines.shape[-1] // max(run, kind.per_byte)) * max(run, kind.per_byte)
    padded = new_like(values, (*lines.shape[:-1], padded_length), kind.storage)
    padded[...] = 0
    padded[..., : lines.shape[-1]] = lines
    if kind.per_byte > 1:
        digits = padded & (2**kind.bits - 1)
        padded = sum(digits[..., i :: kind.per_byte] << i * kind.bits for i in range(kind.per_byte))
    if run == 1:
        return Packed(_along_lines(padded, layout), packing.shape, kind.name, layout)
    array = new_like(values, shape := packing.storage_shape, kind.storage)
    array[...] = padded.reshape(*shape[:-3], shape[-2], shape[-3], shape[-1]).swapaxes(-2, -3)
    return Packed(array, packing.shape, kind.name, layout)


def as_pairs(name: str, spec: ArraySpec, column_major: bool = False) -> ArraySpec:
    """The spec of a c32 result, as a library without c32 holds it. Only a matrix can be packed."""
    if len(spec.shape) < 2:
        message = f"{name} is c32 of shape {spec.shape}, which only torch's arrays can hold"
        remedy = "Pass a (real, imaginary) pair for it in outputs=, or declare it c64"
        raise OperandError(Status.NOT_SUPPORTED, f"{message}. {remedy}.")
    return packed_spec(Packing("c32", "col" if column_major else "row", spec.shape), column_major)


def wrapped(specs: Mapping[str, ArraySpec], arrays: Iterable[Any]) -> dict[str, Any]:
    """Results as their caller gets them: a `Packed` or a `Quantized` where an array will not do."""
    results: dict[str, Any] = {}
    for (name, spec), array in zip(specs.items(), arrays, strict=False):
        if isinstance(packing := spec.packing, Blocking):
            owner = results.setdefault(name.partition(".")[0], assembled(packing, {}))
            owner._arrays[packing.array] = array
        elif packing:
            results[name] = Packed(array, packing.shape, packing.element, packing.layout)
        else:
            results[name] = array
    return results


def arrays_of(operand: Any) -> list[Any]:
    """Those that store an operand."""
    if isinstance(operand, Quantized):
        return [*operand._arrays.values()]
    return [operand.array if isinstance(operand, Packed) else operand]


def packing_of(packed: Packed) -> Packing:
    return Packing(packed.element, packed.layout, tuple(packed.shape))


def with_packing(name: str, spec: ArraySpec, packing: Packing | Blocking) -> ArraySpec:
    """The spec of a `Packed`'s or a `Quantized`'s array, once it is known to be what that says."""
    if isinstance(packing, Blocking):
        if spec.shape != packing.storage_shape:
            message = f"{name} should be stored as {packing.storage_shape}, but is {spec.shape}."
            raise OperandError(Status.INVALID_LAYOUT, message)
        return spec._replace(packing=packing)
    _checked(packing)
    wanted, stored = (packing.storage, packing.storage_shape), (spec.element, spec.shape)
    if stored != wanted:
        message = f"{name} should be stored as {wanted}, but its array is {stored}."
        raise OperandError(Status.INVALID_LAYOUT, message)
    if LAYOUTS[packing.layout].interleave > 1:
        if spec.size and spec.strides[-1] != 1:
            message = f"{name}'s interleaved runs are not contiguous."
            raise OperandError(Status.INVALID_LAYOUT, message)
    elif packing.element == "c32":
        _check_pairs(name, spec, packing)
    elif ELEMENTS[packing.element].per_byte == 1:
        return spec
    return spec._replace(packing=packing)


def _check_pairs(name: str, spec: ArraySpec, packing: Packing) -> None:
    steps = [stride if n > 1 else 0 for stride, n in zip(spec.strides, spec.shape, strict=True)]
    is_adjacent = steps.pop(-1 if packing.layout == "row" else -2) == 1
    if spec.size and (not is_adjacent or spec.misalignment % 4 or any(n % 2 for n in steps)):
        message = f"{name}'s pairs must be adjacent and aligned to 4 bytes. Pass (real, imaginary)."
        raise OperandError(Status.MISALIGNED_OPERAND, message)


def _along_lines(array: Any, layout: str) -> Any:
    """Puts the axis that the layout packs last, or puts it back."""
    return array if LAYOUTS[layout].along_rows else array.swapaxes(-1, -2)


def _checked(packing: Packing) -> Packing:
    element, layout, shape = packing
    if element not in ELEMENTS:
        message = f"{element} is not an element. {suggest(str(element), ELEMENTS)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if element in WEIGHT_ELEMENTS:
        message = f"{element} has no meaning without scales. Use gemmary.Quantized."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if layout not in LAYOUTS:
        message = f"{layout} is not a layout. {suggest(str(layout), LAYOUTS)}."
        raise OperandError(Status.INVALID_LAYOUT, message)
    if 1 < LAYOUTS[layout].interleave < 2 * ELEMENTS[element].per_byte:
        raise OperandError(Status.INVALID_LAYOUT, f"A run of {element} in {layout} is too short.")
    if LAYOUTS[layout].interleave > 1 and ELEMENTS[element].part:
        raise OperandError(Status.INVALID_LAYOUT, "Complex matrices are row- or column-major.")
    if len(shape) < 2:
        raise OperandError(
            Status.INVALID_PROBLEM, f"The shape is {shape}, but a matrix has two axes."
        )
    return packing


def _check_values(values: Any, held: str, element: str) -> None:
    kind = ELEMENTS[element]
    if held == element or (element == "c32" and ELEMENTS[held].part):
        return
    if kind.per_byte == 1 or ELEMENTS[held].is_float:
        message = f"The values are {held}, and pack does not convert them to {element}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if (
        0 not in values.shape
        and not kind.lowest <= int(values.min()) <= int(values.max()) <= kind.highest
    ):
        message = (
            f"{element} holds {kind.lowest} to {kind.highest}, and some values are outside that."
        )
        raise OperandError(Status.INVALID_DATA_TYPE, message)
