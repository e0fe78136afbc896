"""Checks a declared epilogue and turns it into a tree."""

from gemmary.bundle.records import VARIANT_FIELDS
from gemmary.epilogue.parser import ExpressionError, parse
from gemmary.epilogue.tree import LIMITS, PREDECLARED_INPUTS, Epilogue, Expression, Name, walk
from gemmary.errors import ManifestError, Mistake
from gemmary.manifest.document import Document, Place

RESERVED_NAMES = frozenset(
    {
        *("a", "b", "d", "out", "outputs", "stream", "workspace", "kernel", "device"),
        *("split_k_slices", "kind", "transform_a", "transform_b", "epilogue", "kernels"),
        *("acc", "acc_left", "acc_right", *VARIANT_FIELDS, *PREDECLARED_INPUTS),
    }
)


def read_epilogue(document: Document, operation: str) -> Epilogue:
    declaration = document.manifest.operations[operation].epilogue
    mistakes: list[Mistake] = []

    def complain(place: Place, rule: str, remedy: str) -> None:
        here = ("operations", operation, "epilogue", *place)
        mistakes.append(document.mistake(here, rule, remedy))

    names = ["acc", *PREDECLARED_INPUTS, *LIMITS, *declaration.inputs]

    def read(place: Place, text: str) -> Expression:
        try:
            return parse(text, names)
        except ExpressionError as error:
            complain(place, error.rule, error.remedy)
            return Name("acc")

    for name in RESERVED_NAMES.intersection(declaration.inputs):
        remedy = "Use it without declaring it" if name in PREDECLARED_INPUTS else f"Try {name}_in"
        complain(("inputs", name), f"the name `{name}` is reserved", remedy)
    let = {}
    for name, text in declaration.let.items():
        if name in RESERVED_NAMES or name in declaration.inputs:
            complain(("let", name), f"the name `{name}` is taken", f"Try {name}_2")
        let[name] = read(("let", name), text)
        names.append(name)
    d = read(("d",), declaration.d)

    used = {term.name for tree in (*let.values(), d) for term in walk(tree) if type(term) is Name}
    if not mistakes:
        for name in declaration.inputs.keys() - used:
            complain(("inputs", name), "no expression uses this input", "Use it, or remove it")
    if mistakes:
        raise ManifestError(*sorted(mistakes))

    inputs = {name: shape for name, shape in PREDECLARED_INPUTS.items() if name in used}
    inputs |= {name: each.shape for name, each in declaration.inputs.items()}
    elements = {name: each.element for name, each in declaration.inputs.items() if each.element}
    lines = [*declaration.let.items(), ("d", declaration.d)]
    formula = "; ".join(f"{name} = {' '.join(text.split())}" for name, text in lines)
    return Epilogue(inputs, elements, let, d, formula)
