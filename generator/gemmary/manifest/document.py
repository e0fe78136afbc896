"""Reads a manifest, and remembers the line of everything in it."""

import json
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gemmary.errors import ManifestError, Mistake, suggest
from gemmary.files import ZIP_MARK
from gemmary.hardware.spellings import squeeze
from gemmary.manifest import models
from gemmary.manifest.limits import MOST_BYTES
from gemmary.manifest.syntax import Fields, Items, read_yaml

Place = tuple[str | int, ...]

MANIFESTS_FOLDER = Path(__file__).parent.parent / "manifests"
_REMEDY_FOR_BUNDLE = (
    "Name YAML manifests here. A bundle goes alone to `gemmary.load` or `gemmary list`, "
    "or to `gemmary docs --bundle`"
)


@dataclass(frozen=True)
class Document:
    """A manifest and the file that it came from."""

    path: Path
    text: str
    tree: Any
    operations: Mapping[str, models.OperationEntry]
    """Those that are well formed."""
    mistakes: Sequence[Mistake] = ()

    @property
    def is_stock(self) -> bool:
        return self.path.parent == MANIFESTS_FOLDER

    def source_of(self, operation: str) -> str:
        """An operation's lines of the file, or its fields as JSON if it has no lines to itself."""
        starts = self.tree[_key_in(self.tree, "operations")].lines if self.tree else {}
        first = starts.get(operation)
        others = [n for name, n in starts.items() if name != operation]
        if first is None or first in (*others, *self.tree.lines.values()):
            return self.operations[operation].model_dump_json(indent=2)
        after = min((n for n in (*others, *self.tree.lines.values()) if n > first), default=0)
        return textwrap.dedent(
            "\n".join(self.text.splitlines()[first - 1 : after - 1 if after else None])
        )

    def mistake(self, place: Place, rule: str, remedy: str) -> Mistake:
        return _mistake(self.path, self.tree, place, rule, remedy)


def stock_manifests() -> list[Path]:
    return sorted(MANIFESTS_FOLDER.glob("*.yaml"))


def read_text(path: Path, remedy_for_zip: str = _REMEDY_FOR_BUNDLE) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if data.startswith(ZIP_MARK):
            rule, remedy = (
                "it is a bundle, a workbook or another zip file, not text",
                remedy_for_zip,
            )
        elif len(data) > MOST_BYTES:
            rule, remedy = f"it is over {MOST_BYTES} bytes", "Split it into several files"
        else:
            return data.decode("utf-8-sig")
    except OSError as error:
        rule, remedy = f"it cannot be read ({error.strerror})", "Check the path"
    except UnicodeError:
        rule, remedy = "it is not UTF-8 text", "Save it as UTF-8"
    raise ManifestError(Mistake(str(path), None, "", rule, remedy))


def read_all(manifests: Iterable[Path | models.Manifest | Mapping[str, Any]]) -> list[Document]:
    # A file named twice is read once. Path.resolve would raise on a link to itself.
    distinct = {os.path.realpath(m) if isinstance(m, Path) else id(m): m for m in manifests}
    return list(map(_read, distinct.values()))


def _read(manifest: Path | models.Manifest | Mapping[str, Any]) -> Document:
    if isinstance(manifest, models.Manifest):
        return Document(Path("Manifest"), manifest.model_dump_json(), None, manifest.operations)
    if isinstance(manifest, Mapping):
        return _read_mapping(manifest)
    try:
        return parse(manifest, read_text(manifest))
    except ManifestError as error:
        return Document(manifest, "", None, {}, error.mistakes)


def _read_mapping(mapping: Mapping[str, Any]) -> Document:
    """Reads it as the file that it would be saved as, which has no lines worth naming."""
    path = Path("Manifest")
    try:
        saved = json.dumps(mapping, ensure_ascii=False, default=as_json).encode()
    except (TypeError, ValueError, RecursionError) as error:
        rule, remedy = f"a file could not hold it ({error})", "Use text, numbers, lists and dicts"
        return Document(path, "", None, {}, [Mistake(str(path), None, "", rule, remedy)])
    document = parse(path, saved.decode())
    mistakes = [mistake._replace(line=None) for mistake in document.mistakes]
    return Document(path, document.text, None, document.operations, mistakes)


def as_json(value: object) -> object:
    """What a file would hold for a value that JSON does not know."""
    if isinstance(value, models.Model):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    # Such as a GemmCoord, or a dtype.
    return value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")


def parse(path: Path, text: str) -> Document:
    """Parses a manifest's text into a `Document`.

    The document keeps its mistakes, so that those of its well-formed operations can be reported
    with them.
    """
    tree, mistakes = read_yaml(str(path), text)
    try:
        return Document(path, text, tree, models.Manifest.model_validate(tree).operations, mistakes)
    except ValidationError as error:
        found = error.errors()
    mistakes += [_mistake(path, tree, each["loc"], *_explain(each)) for each in found]
    places = {each["loc"][:2] for each in found}
    if places & {(), ("format",), ("operations",)}:
        return Document(path, text, tree, {}, mistakes)
    written = tree[_key_in(tree, "operations")]
    sound = [name for name in written if ("operations", name) not in places]
    operations = {name: models.OperationEntry.model_validate(written[name]) for name in sound}
    return Document(path, text, tree, operations, mistakes)


def _key_in(fields: Fields, name: str) -> str | None:
    return (
        name if name in fields else next((k for k in fields if squeeze(k) == squeeze(name)), None)
    )


def _mistake(path: Path, tree: Any, place: Place, rule: str, remedy: str) -> Mistake:
    """A mistake at the line of `place`, or of as much of that path as the file spells out."""
    line = None if tree is None and place else 1
    field, node = "", tree
    for step in place:
        if isinstance(node, Fields) and (key := _key_in(node, str(step))) is not None:
            line, field, node = node.lines[key], f"{field}.{key}", node[key]
        elif isinstance(node, Items) and isinstance(step, int):
            line, field, node = node.lines[step], f"{field}[{step}]", node[step]
        elif isinstance(step, str) and step != "[key]":
            field += f".{step}"
    return Mistake(str(path), line, field.removeprefix("."), rule, remedy)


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
