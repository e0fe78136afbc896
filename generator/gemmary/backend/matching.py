"""Whether an operation computes what a declaration does, whatever a user has since named things."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gemmary.backend.declaration import Declaration
from gemmary.bundle.records import SCALE_FIELDS, Kernel, contract_of
from gemmary.epilogue.parser import parse_formula
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number
from gemmary.hardware.scales import Scale, parse_block
from gemmary.runtime.dispatcher import Dispatcher


class Match(NamedTuple):
    dispatcher: Dispatcher
    names: Mapping[str, str]
    """The operation's name for each of the declaration's inputs and results."""
    options: Mapping[str, str]
    """The keywords that choose among the operation's variants."""


class _Form(NamedTuple):
    """An epilogue with none of its own names."""

    steps: tuple[object, ...]
    names: tuple[str, ...]
    """Its inputs and results, in the order in which the steps meet them."""


def match(dispatcher: Dispatcher, declaration: Declaration) -> Match | None:
    table, ours = dispatcher.tables[0], _form_of(declaration.epilogue)
    signature = table.signature
    if signature.is_grouped or signature.triangle:
        return None
    theirs = _read_form(signature.formula, tuple(signature.inputs.items()), (*signature.outputs,))
    if ours.steps != theirs.steps:
        return None
    names = dict(zip(ours.names, theirs.names, strict=True))
    elements = {(names[name], each.element) for name, each in declaration.inputs.items()}
    elements |= {(names[name], each.element) for name, each in declaration.results.items()}
    kernels = table.kernels()
    for kernel in kernels:
        if elements <= contract_of(kernel).elements.items() and _has_fields(kernel, declaration):
            listed = (
                f for f in ("output", "layout_d") if len({getattr(k, f) for k in kernels}) > 1
            )
            return Match(dispatcher, names, {field: getattr(kernel, field) for field in listed})
    return None


def _has_fields(kernel: Kernel, declaration: Declaration) -> bool:
    """Its `math` is the user's to choose."""
    entry = declaration.entry
    wanted = {"element_b": entry["element"], "layout_a": "row", "layout_d": "row"} | entry
    for field in SCALE_FIELDS:
        scale = entry.get(field)
        wanted[field] = scale and Scale(**scale | {"block": parse_block(scale["block"])})
    fields = "element", "element_b", "layout_a", "layout_b", "layout_d", *SCALE_FIELDS
    return all(getattr(kernel, field) == wanted[field] for field in fields)


@lru_cache(1024)
def _read_form(formula: str, inputs: tuple[tuple[str, str], ...], outputs: tuple[str]) -> _Form:
    epilogue = parse_formula(formula, dict(inputs), outputs, ())
    is_plain = plain_when(epilogue) is not None and "beta" in epilogue.inputs
    return _form_of(parse_formula("d = acc", {}, (), ()) if is_plain else epilogue)


def _form_of(epilogue: Epilogue) -> _Form:
    steps: dict[object, int] = {}
    names: list[str] = []
    known: dict[str, int] = {}

    def number(tree: Expression) -> int:
        """Its place among the steps."""
        match tree:
            case Name(name) if name in epilogue.let:
                if name not in known:
                    known[name] = number(epilogue.let[name])
                return known[name]
            case Name(name) if name in epilogue.inputs:
                names.extend({name} - {*names})
                step: object = epilogue.inputs[name], names.index(name)
            case Name(name):
                step = name
            case Number(value):
                step = repr(value)
            case Call(function, arguments):
                step = function.name, *map(number, arguments)
        return steps.setdefault(step, len(steps))

    results = [
        (name == "out", each.shape, each.rule and each.rule.name, number(each.value))
        for name, each in epilogue.results.items()
    ]
    return _Form((*steps, *results), (*names, *epilogue.results))
