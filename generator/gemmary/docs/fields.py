"""What the page of manifest fields says, read from the models' JSON Schema."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import yaml

from gemmary.manifest import models
from gemmary.manifest.values import BLOCK_SCHEMA

_HEADINGS = {
    "Manifest": "The top level",
    "OperationEntry": "An operation",
    "ScaleDeclaration": "An operand's scales",
    "KernelEntry": "A kernel entry",
    "EpilogueDeclaration": "An epilogue",
    "InputDeclaration": "An epilogue's input",
    "OutputDeclaration": "An epilogue's output",
}


class ManifestField(NamedTuple):
    name: str
    meaning: str
    default: str
    """Empty if the field is required."""
    values: list[str]
    """Each is a phrase, or the name of a model."""
    takes_list: bool
    is_mapping: bool
    example: Any

    @property
    def example_line(self) -> str:
        return yaml.safe_dump({self.name: self.example}, default_flow_style=True).strip()[1:-1]


class Section(NamedTuple):
    """One model, and its fields."""

    heading: str
    summary: str | None
    fields: list[ManifestField]

    def examples(self) -> dict[str, Any]:
        return {field.name: field.example for field in self.fields if field.example is not None}


@cache
def sections() -> dict[str, Section]:
    """Each model's section, by the model's name."""
    schema = models.Manifest.model_json_schema()
    schemas = {"Manifest": schema, **schema["$defs"]}
    return {
        model: Section(
            heading,
            inspect.getdoc(getattr(models, model)),
            [_field(name, node) for name, node in schemas[model]["properties"].items()],
        )
        for model, heading in _HEADINGS.items()
    }


def example_manifest() -> str:
    """A manifest that is made of every field's example."""
    given = {model: section.examples() for model, section in sections().items()}
    operation = {
        **given["OperationEntry"],
        "epilogue": given["EpilogueDeclaration"],
        "kernels": [given["KernelEntry"]],
    }
    manifest = {**given["Manifest"], "operations": {"linear_relu": operation}}
    return yaml.safe_dump(manifest, sort_keys=False)


def _field(name: str, node: dict[str, Any]) -> ManifestField:
    meaning, _, default = " ".join(node["description"].split()).partition(" Default: ")
    return ManifestField(
        name,
        meaning,
        default,
        values=list(dict.fromkeys(_values(node))),
        takes_list=any("items" in each for each in node.get("anyOf", ())),
        is_mapping="additionalProperties" in node,
        example=node.get("examples", [None])[0],
    )


def _values(node: dict[str, Any]) -> Iterator[str]:
    match node:
        case {"anyOf": choices}:
            for each in choices:
                yield from _values(each)
        case {"items": inner} | {"additionalProperties": inner}:
            yield from _values(inner)
        case {"$ref": reference}:
            yield reference.rpartition("/")[2]
        case {"enum": words}:
            yield from (f"`{word}`" for word in words)
        case {"pattern": pattern} if pattern == BLOCK_SCHEMA["pattern"]:
            yield "a block"
        case {"pattern": pattern}:
            yield f"a shape that is written `{'x'.join('MNK'[: pattern.count('x') + 1])}`"
        case {"type": "integer"}:
            yield "a positive whole number"
        case {"type": "boolean"}:
            yield from ("`true`", "`false`")
        case {"type": "string"}:
            yield "text"
