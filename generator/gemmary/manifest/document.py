"""Reads a manifest, and remembers the line of everything in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedBase, CommentedMap, CommentedSeq
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError

from gemmary.errors import ManifestError, Mistake, suggest
from gemmary.manifest import models

Place = tuple[str | int, ...]

MANIFESTS_FOLDER = Path(__file__).parent.parent / "manifests"


@dataclass(frozen=True)
class Document:
    """A manifest and the file that it came from."""

    path: Path
    text: str
    tree: Any
    manifest: models.Manifest

    def mistake(self, place: Place, rule: str, remedy: str) -> Mistake:
        return _mistake(self.path, self.tree, place, rule, remedy)


def stock_manifests() -> list[Path]:
    return sorted(MANIFESTS_FOLDER.glob("*.yaml"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        rule, remedy = f"it cannot be read ({error.strerror})", "Check the path"
    except UnicodeError:
        rule, remedy = "it is not UTF-8 text", "Save it as UTF-8"
    raise ManifestError(Mistake(str(path), None, "", rule, remedy))


def read_all(manifests: Iterable[Path | models.Manifest]) -> list[Document]:
    documents, mistakes = [], list[Mistake]()
    # A file named twice is read once.
    for each in {each if isinstance(each, Path) else id(each): each for each in manifests}.values():
        try:
            documents.append(
                parse(each, read_text(each)) if isinstance(each, Path) else _of_model(each)
            )
        except ManifestError as error:
            mistakes += error.mistakes
    if mistakes:
        raise ManifestError(*mistakes)
    return documents


def _of_model(manifest: models.Manifest) -> Document:
    return Document(Path("gemmary.Manifest"), manifest.model_dump_json(), None, manifest)


def parse(path: Path, text: str) -> Document:
    try:
        tree = YAML(typ="rt").load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        raise ManifestError(_syntax_mistake(path, error)) from None
    try:
        return Document(path, text, tree, models.Manifest.model_validate(tree))
    except ValidationError as error:
        mistakes = (
            _mistake(path, tree, details["loc"], *_explain(details)) for details in error.errors()
        )
        raise ManifestError(*mistakes) from None


def _syntax_mistake(path: Path, error: Exception) -> Mistake:
    mark = getattr(error, "problem_mark", None)
    problem = str(getattr(error, "problem", None) or error).partition(" with value")[0]
    remedy = "Indent with spaces, close every bracket, and quote text that holds `: ` or `#`"
    if isinstance(error, DuplicateKeyError):
        remedy = "Rename or remove one of the two"
    return Mistake(str(path), mark and mark.line + 1, "", f"this is not YAML: {problem}", remedy)


def _mistake(path: Path, tree: Any, place: Place, rule: str, remedy: str) -> Mistake:
    """Follows `place` as far as the file spells it out."""
    line, field, node = 0, "", tree
    for step in place:
        if isinstance(node, CommentedMap) and step in node:
            # A key merged in from an anchor has no line of its own here.
            line = (node.lc.data or {}).get(step, [line])[0]
            field, node = f"{field}.{step}", node[step]
        elif isinstance(node, CommentedSeq) and isinstance(step, int):
            line, field, node = node.lc.item(step)[0], f"{field}[{step}]", node[step]
        elif isinstance(step, str) and step != "[key]":
            field += f".{step}"
    return Mistake(
        str(path),
        line + 1 if isinstance(tree, CommentedBase) else None,
        field.removeprefix("."),
        rule,
        remedy,
    )


def _explain(details: ErrorDetails) -> tuple[str, str]:
    place = details["loc"]
    match details["type"]:
        case "rule":
            return details["ctx"]["rule"], details["ctx"]["remedy"]
        case "extra_forbidden" | "invalid_key":
            name = str(place[-1])
            if name.count(")") > name.count("("):
                return "YAML split an expression at its comma", "Put the expression in quotes"
            return "there is no such field", suggest(name, _model_at(place[:-1]).model_fields)
        case "missing":
            return "this field is required", f"Add it, as in `{_EXAMPLES[str(place[-1])]}`"
        case _:
            example = "name: value" if place else _EXAMPLES["operations"]
            return "this must be a mapping", f"Write fields, as in `{example}`"


_EXAMPLES = {
    "operations": "operations: {gemm: {element: f16}}",
    "element": "element: f16",
    "d": "d: relu(acc)",
    "value": "value: row_sum(acc)",
    "shape": "shape: per_column",
}


def _model_at(place: Place) -> type[models.Model]:
    match place:
        case ("operations", _):
            return models.OperationEntry
        case ("operations", _, "kernels", *_):
            return models.KernelEntry
        case ("operations", _, "epilogue"):
            return models.EpilogueDeclaration
        case ("operations", _, "epilogue", "inputs", _):
            return models.InputDeclaration
        case ("operations", _, "epilogue", "outputs", _):
            return models.OutputDeclaration
        case _:
            return models.Manifest
