"""The tables of the manifest language, read from the models and tables that define it."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.epilogues import read_epilogue
from gemmary.catalog.rejection import Rejection
from gemmary.catalog.resolver import resolve
from gemmary.catalog.variants import check_variant, variants_of
from gemmary.epilogue.functions import COMPLEX_ULPS, FUNCTIONS, OPERATORS, REDUCTIONS, Function
from gemmary.epilogue.printers import to_mathml
from gemmary.epilogue.tree import Call, Name
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import OPERAND_ELEMENTS
from gemmary.hardware.keywords import MATHS
from gemmary.manifest import models
from gemmary.manifest.document import parse


class ManifestField(NamedTuple):
    name: str
    values: list[str]
    takes_list: bool
    is_required: bool
    description: str


class FunctionRow(NamedTuple):
    name: str
    typeset: Markup
    function: Function


_MODELS = (
    "Manifest",
    "OperationEntry",
    "KernelEntry",
    "EpilogueDeclaration",
    "InputDeclaration",
    "OutputDeclaration",
)


@cache
def manifest_fields() -> dict[str, Any]:
    schema = models.Manifest.model_json_schema()
    schemas = {"Manifest": schema, **schema["$defs"]}

    def values(node: dict[str, Any]) -> list[str]:
        if "anyOf" in node:
            return list(dict.fromkeys(value for each in node["anyOf"] for value in values(each)))
        if "$ref" in node:
            return [node["$ref"].rpartition("/")[2]]
        if inner := node.get("items") or node.get("additionalProperties"):
            return values(inner)
        words: list[str] = node.get("enum") or node.get("examples") or [node["type"]]
        return [] if words == ["null"] else words

    def fields(model: dict[str, Any]) -> list[ManifestField]:
        return [
            ManifestField(
                name,
                values(node),
                any("items" in each for each in node.get("anyOf", ())),
                name in model.get("required", ()),
                node["description"],
            )
            for name, node in model["properties"].items()
        ]

    described = {
        name: (inspect.getdoc(getattr(models, name)), fields(schemas[name])) for name in _MODELS
    }
    return {"models": described, "built_ins": models.BUILT_IN_EPILOGUES}


def functions() -> dict[str, Any]:
    def row(function: Function) -> FunctionRow:
        arguments = tuple(map(Name, "xyz"[: function.arity]))
        return FunctionRow(function.name, Markup(to_mathml(Call(function, arguments))), function)

    return {
        "functions": list(map(row, FUNCTIONS.values())),
        "operators": list(map(row, OPERATORS.values())),
        "reductions": REDUCTIONS,
        "complex_ulps": COMPLEX_ULPS,
    }


def support() -> dict[str, Any]:
    """The support table: the instruction family for each element, math and architecture."""
    elements = ", ".join(OPERAND_ELEMENTS)
    entry = f"{{element: [{elements}], math: [{', '.join(MATHS)}], layout_b: col}}"
    document = parse(Path("support"), f"operations: {{op: {entry}}}")
    epilogue = read_epilogue(document, "op")
    rows = {}
    for variant in variants_of(document.operations["op"], epilogue):
        marks = {}
        for name, arch in ARCHITECTURES.items():
            try:
                check_variant(variant, epilogue, arch)
                marks[name] = resolve(
                    Request(variant, epilogue, Choices()), arch
                ).instruction.family
            except Rejection:
                continue
        if marks:
            rows[variant.element, variant.math] = marks
    return {"architectures": ARCHITECTURES, "rows": rows}
