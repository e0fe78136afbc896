"""`matmul(epilogue=...)`: the operation that a call's own arguments declare.

A call is first reduced to a text that holds all that its operation depends on. The text is both the
key of the cache and the name by which a traced graph finds the operation again, in any process.
"""

import json
import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from gemmary.building import OnDemand, open_catalog
from gemmary.bundle.records import GROUPED, INDICES, SCALE_FIELDS, VARIANT_FIELDS
from gemmary.epilogue.names import PREDECLARED_INPUTS
from gemmary.epilogue.parser import REMEDY_FOR_UNKNOWN
from gemmary.errors import ManifestError, Mistake, OperandError, Status, invalid
from gemmary.hardware.elements import COMPLEX_ELEMENTS, ELEMENTS
from gemmary.hardware.keywords import variant_value
from gemmary.hardware.scales import BLOCK_UNIT, block_text, parse_block
from gemmary.manifest.document import as_json, read_all
from gemmary.manifest.models import BUILT_IN_EPILOGUES
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.arrays.libraries import spec_of
from gemmary.runtime.operands.arguments import IMAG, NUMBER, OPTION, leaves, owner_of

OPERATION = "matmul"
_NOT_INPUTS = ("a", "b", "out", "workspace", *PREDECLARED_INPUTS)
_OF_OPERANDS = ("element", "scale_")
# The shapes of a matrix that has a row for each group, and of one that may as well have every row.
_PER_GROUP, _AMBIGUOUS = "per_group", "ambiguous"
_ALONG_K = {"layout_a": "row", "layout_b": "col"}

Form = tuple[tuple[str, str, Any], ...]
"""Each argument's name, its shape or layout, and its element or dtype."""


def form_of(given: Mapping[str, Any]) -> Form:
    """What a call's arguments say about its operation. torch.compile reads this as Python."""
    form: list[tuple[str, str, Any]] = []
    has_columns = True
    for argument, value in given.items():
        for name, kind, leaf, packing in leaves(argument, None if argument == "outputs" else value):
            if kind == OPTION:
                form += [(name, "", leaf)] if name in VARIANT_FIELDS else []
            elif kind == NUMBER:
                form.append((name, "scalar", _kind_of_number(leaf)))
            elif isinstance(packing, Blocking):
                form.append(_form_of_blocks(name, leaf, packing))
            else:
                shape, dtype = _shape_and_dtype(name, leaf)
                if name == "b":
                    has_columns = len(shape) > 1
                if packing:
                    form.append((name, packing.layout, packing.element))
                else:
                    form.append((name, _broadcast_shape(name, shape, has_columns), dtype))
    return tuple(form)


def grouped_form_of(given: Mapping[str, Any]) -> Form:
    """The same for a grouped product."""
    form = form_of({name: value for name, value in given.items() if name not in INDICES})
    b, gather = given["b"][0] if isinstance(given["b"], tuple) else given["b"], given.get("gather")
    groups, rows = (
        _shape_of("b", b)[:-2],
        _shape_of("a", given["a"] if gather is None else gather)[:1],
    )

    def among_groups(name: str, shape: str) -> str:
        if not groups or shape not in ("matrix", "per_row") or owner_of(name) in _NOT_INPUTS:
            return shape
        own = _shape_of(name, leaves(name, given[owner_of(name)])[0][2])
        if len(own) == 2 and own[:1] == groups:
            return _AMBIGUOUS if groups == rows else _PER_GROUP
        return "per_column" if len(own) == 3 and own[1] == 1 else shape

    return (("kind", "", GROUPED), *((n, among_groups(n, shape), kind) for n, shape, kind in form))


def _shape_of(name: str, operand: Any) -> tuple[Any, ...]:
    """Or nothing, for what the call's own checks will refuse."""
    if isinstance(operand, tuple):
        return _shape_of(name, operand[0]) if operand else ()
    has_protocol = hasattr(operand, "__dlpack__") or hasattr(operand, "__cuda_array_interface__")
    if has_protocol and not hasattr(operand, "shape"):
        return spec_of(name, operand).shape
    return tuple(getattr(operand, "shape", ()))


def _form_of_blocks(name: str, array: Any, blocking: Blocking) -> tuple[str, str, Any]:
    """The codes' element, or another array's with the block as its shape."""
    if blocking.array == CODES:
        return name, "matrix", blocking.element
    return name, block_text(blocking.widest_block), array.dtype


def _shape_and_dtype(name: str, array: Any) -> tuple[Any, Any]:
    # These mark torch's and JAX's arrays, which have no memory to read while they are traced.
    if hasattr(array, "requires_grad") or hasattr(array, "aval"):
        return array.shape, array.dtype
    spec = spec_of(name, array)
    return spec.shape, spec.element


def _kind_of_number(number: Any) -> str:
    if isinstance(number, (int, numbers.Integral)):
        return "s32" if -(2**31) <= int(number) < 2**31 else "s64"
    return "real" if isinstance(number, (float, numbers.Real)) else "complex"


def _broadcast_shape(name: str, shape: Any, has_columns: bool) -> str:
    """The narrowest shape in which a kernel can read an array that broadcasts with D."""
    if name.removesuffix(IMAG) in _NOT_INPUTS:
        return "matrix"
    if len(shape) == 0:
        return "scalar"
    if has_columns and all(side == 1 for side in shape[:-1]):
        return "per_column"
    return "per_row" if shape[-1] == 1 else "matrix"


def text_of(epilogue: Any, form: Form) -> str:
    """The text that stands for a call's operation."""
    if isinstance(epilogue, str):
        return _text_of_expression(epilogue, form)
    return _text(epilogue, form)


def _text(epilogue: Any, form: Form) -> str:
    def word(name: str, shape: str, value: Any) -> str:
        if not shape:
            return variant_value(name, value)
        return value if isinstance(value, str) else element_of(name, value)

    arguments = {name: (shape, word(name, shape, value)) for name, shape, value in form}
    try:
        return json.dumps([epilogue, dict(sorted(arguments.items()))], default=as_json)
    except (TypeError, ValueError) as error:
        rule, remedy = f"a file could not hold it ({error})", "Use text, numbers and dicts"
        raise ManifestError(Mistake("epilogue=", None, "", rule, remedy)) from None


_text_of_expression = lru_cache(1024)(_text)


def open_operation(text: str, target: str) -> OnDemand:
    """A source of kernels for the one operation that a text stands for."""
    epilogue, arguments = json.loads(text)
    if isinstance(epilogue, str) and epilogue not in BUILT_IN_EPILOGUES:
        epilogue = {"d": epilogue}
    fields = _variant(arguments)
    try:
        declaration = _declaration(fields, epilogue)
        declared = declaration.get("inputs", {})
        declaration["inputs"] = inputs = _inputs(arguments, declared, fields["element"])
        source = OnDemand(open_catalog([_manifest(fields, declaration)], [target]))
    except ManifestError as error:
        reworded = _for_the_caller(error, arguments)
        rules = [each.rule for each in reworded.mistakes if each.field.startswith(_OF_OPERANDS)]
        if rules and fields.keys() & SCALE_FIELDS:
            types = f"a is {fields['element']} and b is {fields['element_b']}"
            message = f"{types}, but {rules[0].rpartition('kernel: ')[2]}."
            raise OperandError(Status.INVALID_DATA_TYPE, message) from None
        raise reworded from None
    # The caller's arrays broadcast with D, however little of them the kernels were told to read.
    signature = source.signatures[OPERATION]
    arrays = [n for n in inputs.keys() - declared if arguments[n][0] not in ("scalar", _PER_GROUP)]
    shapes = {**signature.inputs, **dict.fromkeys(arrays, "matrix")}
    source.signatures[OPERATION] = replace(signature, inputs=shapes)
    return source


def _manifest(fields: Mapping[str, Any], epilogue: Any) -> dict[str, Any]:
    return {"operations": {OPERATION: {**fields, "epilogue": epilogue}}}


def _declaration(fields: Mapping[str, Any], epilogue: Any) -> dict[str, Any]:
    """The epilogue as its user wrote it, with every short form spelt out."""
    (document,) = read_all([_manifest(fields, epilogue)])
    if document.mistakes:
        raise ManifestError(*document.mistakes)
    return document.operations[OPERATION].epilogue.model_dump()


def _whole_element(arguments: Mapping[str, Any], name: str) -> str:
    element: str = arguments[name][1]
    return COMPLEX_ELEMENTS.get(element, element) if name + IMAG in arguments else element


def _variant(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The operation's fields, other than its epilogue."""
    fields: dict[str, Any] = {}
    for name, field in (("a", "element"), ("b", "element_b"), ("out", "output")):
        if name in arguments:
            layout, element = arguments[name]
            if layout == "scalar":
                raise OperandError(Status.INVALID_DATA_TYPE, f"{name} is a number. Pass an array.")
            has_halves = name == "b" and not ELEMENTS[fields["element"]].part
            fields[field] = element if has_halves else _whole_element(arguments, name)
            if layout != "matrix":
                fields["layout_d" if name == "out" else f"layout_{name}"] = layout
    for name, field in (("a", "scale_a"), ("b", "scale_b"), ("out", "scale_d")):
        if f"{name}.scales" in arguments:
            fields |= {field: _scale(arguments, name)} | ({} if name == "out" else _ALONG_K)
    options = {name: value for name, (shape, value) in arguments.items() if not shape}
    return {"layout_a": ["row", "col"], **fields, **options}


def _scale(arguments: Mapping[str, Any], name: str) -> dict[str, Any]:
    block, element = arguments[f"{name}.scales"]
    side, usual = (0, "(128, 1)") if name == "b" else (1, "(1, 128)")
    if parse_block(block)[side] % BLOCK_UNIT:
        message = f"{name} has blocks of {block}, whose scales change too often along K"
        raise OperandError(Status.INVALID_LAYOUT, f"{message}. Use a block such as {usual}.")
    return {"block": block, "element": element, "zero_point": f"{name}.zero_points" in arguments}


def _inputs(arguments: Mapping[str, Any], declared: Mapping[str, Any], of_a: str) -> dict[str, Any]:
    """The declared inputs and the others that were passed, each with its argument's element."""
    real = "f64" if ELEMENTS[of_a].real == "f64" else "f32"
    kinds, inputs = {"real": real, "complex": COMPLEX_ELEMENTS[real]}, dict(declared)
    for name, (shape, _) in arguments.items():
        if shape and name not in _NOT_INPUTS and name == owner_of(name):
            element = _whole_element(arguments, name)
            if shape == _AMBIGUOUS and name not in declared:
                remedy = f"For a row in each group, pass {name}[:, None]; or else {name}[None]"
                raise invalid(f"{name} may go by groups or by rows, which are as many. {remedy}.")
            shape = "per_column" if shape == _PER_GROUP else shape
            shape = shape if shape in ("scalar", "per_row", "per_column") else "matrix"
            inferred = {"shape": shape, "element": kinds.get(element, element)}
            inputs[name] = inferred | declared.get(name, {})
    return inputs


def _for_the_caller(error: ManifestError, arguments: Mapping[str, Any]) -> ManifestError:
    """The same mistakes, without a word of the manifest that the caller never wrote."""

    def reworded(mistake: Mistake) -> Mistake:
        field = mistake.field.removeprefix(f"operations.{OPERATION}").removeprefix(".")
        remedy = mistake.remedy.replace(REMEDY_FOR_UNKNOWN, f"pass it to {OPERATION} by keyword")
        name = field.removeprefix("epilogue.inputs.")
        return Mistake(
            OPERATION, None, f"{name}=" if name in arguments else field, mistake.rule, remedy
        )

    return ManifestError(*map(reworded, error.mistakes))
