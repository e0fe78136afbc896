"""A function's operands: each one's member of the arguments' struct, and its row in problems.h."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmary.bundle.records import MIRRORED
from gemmary.export.c.functions import Function
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.operands.problem import tensor_name

_KINDS = {"matrix": "kMatrix", "per_row": "kPerRow", "per_column": "kPerColumn"}
_KINDS |= {"scalar": "kScalar", "a": "kFactorA", "b": "kFactorB"}
_NUMBERS = {"f32": "float", "f64": "double", "s8": "int8_t", "s32": "int32_t", "s64": "int64_t"}


class Operand(NamedTuple):
    """Its expressions are C, in which `x` points to the arguments and `n` is D's."""

    tensor: str
    """What a schedule calls it."""
    member: str
    declarations: tuple[tuple[str, str], ...]
    """Each member that it has in the struct, with its comment."""
    kind: str
    flags: tuple[str, ...]
    element_size: int
    data: str
    extents: tuple[str, str, str]
    strides: tuple[str, str, str]
    value: str = "NULL"


def operands_of(function: Function, prefix: str) -> Iterator[Operand]:
    """A comes first, and then B."""
    signature = function.signature
    for name in ("a", "b", *signature.results, *signature.inputs):
        is_number = signature.inputs.get(name) == "scalar"
        yield _number(function, name) if is_number else _array(function, name, prefix)
    for name in signature.indices:
        if name != "scatter" or signature.stores_d or function.cuts == "k":
            yield _indices(function, name, prefix)


def may_leave_out_c(function: Function) -> bool:
    return {"c", "beta"} <= function.signature.inputs.keys()


def _member(function: Function, name: str) -> str:
    """A prefix keeps a user's word apart from C's own words, and from any header's macros."""
    if name in function.signature.inputs:
        return f"in_{name}"
    return f"out_{name}" if name in function.signature.outputs else tensor_name(name)


def _array(function: Function, name: str, prefix: str) -> Operand:
    signature, member, element = (
        function.signature,
        _member(function, name),
        function.elements[name],
    )
    kind, is_written = signature.kind_of(name), name in signature.results
    (rows, columns), has_batch = _sides(function, name), _has_batch(function, name)
    batch = "x->groups" if function.cuts else "x->batch"
    strides = {"per_row": ("1", "0"), "per_column": ("0", "1"), "scalar": ("0", "0")}.get(
        kind, (f"x->{member}.row_stride", f"x->{member}.column_stride")
    )
    # A reduction reads the half that another thread fills with a mirror image.
    reduces = any(shape != "matrix" for shape in signature.outputs.values())
    flags = {
        "kWritten": is_written,
        "kOptional": name == "c" and may_leave_out_c(function),
        "kConjugated": name in signature.conjugates and bool(ELEMENTS[element].part),
        "kCut": (name == "a" and bool(function.cuts)) or (name == "b" and function.cuts == "k"),
        "kMoved": is_written and signature.triangle == MIRRORED and reduces,
    }
    words = [flag for flag, holds in flags.items() if holds]
    if name == "out" and function.cuts == "rows":
        words.append("(x->scatter.data ? (int)kMoved : 0)")
    struct = ("output" if is_written else "input") + ("" if kind == "matrix" else "_vector")
    comment = f"{element}: {_shape_in_words(function, name)}."
    comment += " It may be null if beta is 0." if flags["kOptional"] else ""
    comment += "" if has_batch else " Its batch_stride is not read."
    return Operand(
        tensor_name(name),
        member,
        ((f"{prefix}_{struct} {member}", comment),),
        _KINDS[name if name in ("a", "b") else kind],
        tuple(words),
        ELEMENTS[element].size,
        f"x->{member}.data",
        (rows, columns, batch if has_batch else "1"),
        (*strides, f"x->{member}.batch_stride"),
    )


def _has_batch(function: Function, name: str) -> bool:
    """Groups are a batch for whatever they do not cut."""
    if function.cuts == "rows":
        return name == "b" or function.signature.kind_of(name) in ("per_column", "scalar")
    return not function.cuts or name not in ("a", "b")


def _sides(function: Function, name: str) -> tuple[str, str]:
    def chosen_by(indices: str, side: str) -> str:
        return f"x->{indices}.data ? x->{indices}.bound : {side}"

    match name, function.cuts:
        case "a", "rows":
            return chosen_by("gather", "x->m"), "x->k"
        case "a", "k":
            return "x->m", chosen_by("scatter", "x->k")
        case "a", _:
            return "x->m", "x->k"
        case "b", cuts:
            return chosen_by("gather", "x->k") if cuts == "k" else "x->k", "x->n"
        case "out", "rows":
            return chosen_by("scatter", "x->m"), "n"
    kind = function.signature.kind_of(name)
    return "x->m" if kind in ("matrix", "per_row") else "1", (
        "n" if kind in ("matrix", "per_column") else "1"
    )


def _shape_in_words(function: Function, name: str) -> str:
    n = "n" if function.signature.columns_per_output == 1 else "n / 2"
    shapes = {"matrix": f"m by {n}", "per_row": "m values", "per_column": f"{n} values"}
    shape = shapes.get(function.signature.kind_of(name), "one value")
    return {"a": "m by k", "b": "k by n"}.get(name, shape)


def _number(function: Function, name: str) -> Operand:
    member, element = _member(function, name), ELEMENTS[function.elements[name]]
    part = ELEMENTS[element.real]
    kind = _NUMBERS.get(part.name, f"uint{part.bits}_t")
    notes = [", as its bits"] * (part.is_float and part.name not in _NUMBERS)
    notes += [", with its real part first"] * bool(element.part)
    declarations = (
        (f"{kind} {member}{'[2]' if element.part else ''}", f"{element.name}{''.join(notes)}."),
        (f"const void* device_{name}", "If it is not null, the device reads that number here."),
    )
    place = f"x->device_{name}", ("1", "1", "1"), ("0", "0", "0"), f"&x->{member}"
    return Operand(name, member, declarations, "kScalar", ("kOptional",), element.size, *place)


def _indices(function: Function, name: str, prefix: str) -> Operand:
    flags = () if name == "offsets" else ("kOptional",)
    if name == "offsets":
        declaration = "const int32_t* offsets", "The end of each group, on the device."
        data, count = "x->offsets", "x->groups"
    else:
        count = "x->m" if function.cuts == "rows" else "x->k"
        meanings = {
            ("gather", "rows"): "The row of a that each of the m rows reads.",
            ("scatter", "rows"): "The row of d at which each of the m rows is stored.",
            ("gather", "k"): "The row of b in each of the k terms.",
            ("scatter", "k"): "The column of a in each of the k terms.",
        }
        declaration = f"{prefix}_indices {name}", meanings[name, str(function.cuts)]
        data = f"x->{name}.data"
    place = data, ("1", count, "1"), ("0", "1", "0")
    return Operand(name, name, (declaration,), "kIndices", flags, 4, *place)
