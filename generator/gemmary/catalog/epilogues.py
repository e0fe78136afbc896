"""Checks a declared epilogue and turns it into a tree."""

from collections.abc import Callable
from typing import TypeVar

from gemmary.bundle.records import GROUPED, INDICES, VARIANT_FIELDS
from gemmary.epilogue.names import BUILT_INS, HALVES, PREDECLARED_INPUTS, SUM_NAMES, SUMS, WHOLE
from gemmary.epilogue.parser import ExpressionError, is_condition, on_one_line, parse, parse_output
from gemmary.epilogue.tree import Epilogue, Name, walk
from gemmary.errors import ManifestError, Mistake
from gemmary.manifest.document import Document, Place

T = TypeVar("T")

RESERVED_NAMES = frozenset(
    {
        *("a", "b", "d", "out", "outputs", "stream", "workspace", "kernel", "device"),
        *("split_k_slices", "kind", "transform_a", "transform_b", "epilogue", "kernels"),
        *(*WHOLE, *HALVES, *VARIANT_FIELDS, *PREDECLARED_INPUTS),
    }
)


def read_epilogue(document: Document, operation: str) -> Epilogue:
    """An operation's parsed epilogue. Raises a ManifestError with every mistake in it."""
    entry = document.operations[operation]
    declaration = entry.epilogue
    mistakes: list[Mistake] = []

    def complain(place: Place, rule: str, remedy: str) -> None:
        here = ("operations", operation, "epilogue", *place)
        mistakes.append(document.mistake(here, rule, remedy))

    names = [*SUM_NAMES, *BUILT_INS, *PREDECLARED_INPUTS, *declaration.inputs]
    conditions: list[str] = []

    def read(place: Place, text: str, reader: Callable[..., T]) -> T:
        try:
            return reader(text, names, conditions)
        except ExpressionError as error:
            complain(place, error.rule, error.remedy)
            return reader("0", names, conditions)

    reserved = RESERVED_NAMES.union(INDICES if entry.kind == GROUPED else ())
    for name in reserved.intersection(declaration.inputs):
        remedy = "Use it without declaring it" if name in PREDECLARED_INPUTS else f"Try {name}_in"
        complain(("inputs", name), f"the name `{name}` is reserved", remedy)
    for section in ("let", "outputs"):
        for name in getattr(declaration, section).keys() & {*reserved, *declaration.inputs}:
            complain((section, name), f"the name `{name}` is taken", f"Try {name}_2")
    # A `let` that shadows a built-in name hides it throughout.
    names = [name for name in names if name not in declaration.let or name in RESERVED_NAMES]
    let = {}
    for name, text in declaration.let.items():
        let[name] = read(("let", name), text, parse)
        names.append(name)
        if is_condition(let[name], conditions):
            conditions.append(name)
    d = None if declaration.d is None else read(("d",), declaration.d, parse)
    outputs = {
        name: read(("outputs", name), each.value, parse_output)
        for name, each in declaration.outputs.items()
    }

    trees = (*let.values(), *([d] if d else []), *(each.value for each in outputs.values()))
    used = {term.name for tree in trees for term in walk(tree) if isinstance(term, Name)}
    built_in = used - {*declaration.inputs, *let}
    sums = [min(found) for each in SUMS if (found := built_in.intersection(each))]
    if len(sums) > 1:
        rule = f"`{sums[0]}` and `{sums[1]}` divide B's columns in different ways"
        complain((), rule, "Use acc alone, the halves alone, or the neighbours alone")
    if not mistakes:
        for name in declaration.inputs.keys() - used:
            complain(("inputs", name), "no expression uses this input", "Use it, or remove it")
    if mistakes:
        raise ManifestError(*sorted(mistakes))

    inputs = {name: shape for name, shape in PREDECLARED_INPUTS.items() if name in used}
    inputs |= {name: each.shape for name, each in declaration.inputs.items()}
    elements = {name: each.element for name, each in declaration.inputs.items() if each.element}
    elements |= {name: each.element for name, each in declaration.outputs.items() if each.element}
    lines = [*declaration.let.items(), ("d", declaration.d)]
    lines += [(name, each.value) for name, each in declaration.outputs.items()]
    formula = "; ".join(f"{name} = {on_one_line(text)}" for name, text in lines if text)
    transforms = {"a": entry.transform_a, "b": entry.transform_b}
    conjugates = tuple(name for name, each in transforms.items() if each == "conjugate")
    return Epilogue(inputs, elements, let, d, outputs, formula, conjugates)
