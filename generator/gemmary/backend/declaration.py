"""An operation that gives some results of a region, as a person would write it in a manifest."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gemmary.backend.inputs import Input
from gemmary.backend.names import result_name
from gemmary.backend.region import Region
from gemmary.backend.results import Result
from gemmary.epilogue.printers import to_formula
from gemmary.epilogue.tape import Tape, unused
from gemmary.epilogue.tree import Epilogue, Name
from gemmary.hardware.elements import ELEMENTS

_INPUT_NAMES = {
    ("per_column", "+"): "bias",
    ("per_column", "*"): "column_scale",
    ("per_column", ""): "column_value",
    ("per_row", "+"): "row_bias",
    ("per_row", "*"): "row_scale",
    ("per_row", ""): "row_value",
    ("matrix", "+"): "residual",
    ("matrix", ""): "other",
    ("scalar", "*"): "scale",
    ("scalar", ""): "number",
}
"""By an input's shape, and the only operator that it meets."""
_SUM_LABELS = {
    "acc": "z",
    "acc_left": "left",
    "acc_right": "right",
    "acc_even": "even",
    "acc_odd": "odd",
}
_REDUCTION_NAMES = {"sum": "total", "max": "largest", "min": "smallest"}


class Declaration(NamedTuple):
    entry: dict[str, Any]
    """The operation's fields in a manifest."""
    epilogue: Epilogue
    inputs: Mapping[str, Input]
    results: Mapping[str, Result]
    """Any D, as `out`, and the other outputs."""


def declare(region: Region, results: Sequence[Result], fields: Mapping[str, Any]) -> Declaration:
    """`fields` are those that describe the operands."""
    tape, element = region.formulas.tape, fields["element"]
    named = _name_results(region, results, element)
    values = [each.output.value for each in named.values()]
    behind = tape.behind(values)
    read = [name for name in region.inputs if name in behind]
    roles = (_role(tape, behind, name, region.inputs[name]) for name in read)
    names = dict(zip(read, _distinct(roles), strict=True))
    inputs = {names[name]: region.inputs[name] for name in read}

    replaced = {name: Name(its) for name, its in names.items()}
    let, trees = tape.trees(values, replaced)
    if let:
        sums = {_SUM_LABELS[n]: region.values[root.node] for n, root in region.sums.roots.items()}
        tape.labels |= {each.name: label for label, each in sums.items() if isinstance(each, Name)}
        let, trees = tape.trees(values, replaced)
    outputs = {n: replace(named[n].output, value=t) for n, t in zip(named, trees, strict=True)}
    d = outputs.pop("out").value if "out" in outputs else None
    shapes = {name: each.shape for name, each in inputs.items()}
    epilogue = Epilogue(shapes, {}, let, d, outputs, to_formula(let, d, outputs), ())

    of_d = named["out"].element if d else element
    entry = {**fields} | ({"output": of_d} if d and (of_d != element or _is_codes(element)) else {})
    if epilogue.formula != "d = acc":
        entry["epilogue"] = _written(epilogue, inputs, named, element, of_d)
    return Declaration(entry, epilogue, inputs, named)


def _is_codes(element: str) -> bool:
    return ELEMENTS[element].is_quantised


def _name_results(region: Region, results: Sequence[Result], element: str) -> dict[str, Result]:
    """D is the last matrix of A's type, which has the most kernels, or else the last float."""
    sums = {root.node: name for name, root in region.sums.roots.items()}

    def name_of(result: Result) -> str:
        if rule := result.output.rule:
            return _REDUCTION_NAMES.get(rule.name, "index")
        if result.node in sums:
            return "pre_activation" if len(sums) == 1 else f"{_SUM_LABELS[sums[result.node]]}_sums"
        return "mask" if result.element == "u8" else "extra"

    matrices = [each for each in reversed(results) if not each.output.rule]
    matrices.sort(key=lambda each: (each.element != element, not ELEMENTS[each.element].is_float))
    others = [each for each in results if not (matrices and each is matrices[0])]
    named = dict(zip(_distinct(map(name_of, others)), others, strict=True))
    return ({"out": matrices[0]} if matrices else {}) | named


def _role(tape: Tape, steps: Collection[str], name: str, read: Input) -> str:
    users = [tape.steps[each] for each in steps if each in tape.steps]
    met = {step.function.name for step in users if Name(name) in step.arguments}
    if read.element == "u8" and met <= {"!=", "*"}:
        return "keep"
    usual = (read.shape == "matrix" and result_name(read.node)) or _INPUT_NAMES[read.shape, ""]
    return _INPUT_NAMES.get((read.shape, met.pop()), usual) if len(met) == 1 else usual


def _distinct(names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        found.append(unused(name, found))
    return found


def _written(
    epilogue: Epilogue,
    inputs: Mapping[str, Input],
    results: Mapping[str, Result],
    of_a: str,
    of_d: str,
) -> dict[str, Any]:
    """Each input and output has its short form, unless its element is not the default."""
    arithmetic = "f64" if of_a == "f64" else "f32"
    texts = dict(line.split(" = ", 1) for line in epilogue.formula.split("; "))

    def declared(field: str, text: str, element: str, default: str) -> Any:
        return text if element == default else {field: text, "element": element}

    def of_input(read: Input) -> Any:
        is_like_d = read.shape != "scalar" and not (_is_codes(of_a) or _is_codes(of_d))
        return declared("shape", read.shape, read.element, of_d if is_like_d else arithmetic)

    def of_output(name: str, result: Result) -> Any:
        rule = result.output.rule
        default = of_d if not rule else "s32" if rule.gives_index else arithmetic
        return declared("value", texts[name], result.element, default)

    sections = {
        "inputs": {name: of_input(each) for name, each in inputs.items()},
        "let": {name: texts[name] for name in epilogue.let},
        "d": texts.get("d"),
        "outputs": {name: of_output(name, results[name]) for name in epilogue.outputs},
    }
    return {section: each for section, each in sections.items() if each}
