"""The file of a model's operations. It is only ever added to, so a user's edits stay."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gemmary.building import open_catalog
from gemmary.errors import ManifestError, Mistake, writing
from gemmary.files import write_whole
from gemmary.loading import default_target, device_opener
from gemmary.manifest.document import parse, read_text
from gemmary.manifest.models import FORMAT

_HEAD = f"""\
# The operations that torch.compile found in a model. Edit them as you like: a later compilation
# runs them as they stand here, and only adds those that are missing.
format: {FORMAT}
operations:
"""
_WIDTH = 100


class _OneLine(dict[str, Any]):
    """A mapping that is written in braces."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    _OneLine, lambda dumper, fields: dumper.represent_mapping("tag:yaml.org,2002:map", fields, True)
)


def read_operations(file: Path, device: str) -> dict[str, Any]:
    """The fields of each. It raises a `ManifestError` for any mistake in the file."""
    if not _text_of(file):
        return {}
    (document,) = open_catalog([file], [default_target(device_opener(device))]).documents
    return {name: each.model_dump(mode="json") for name, each in document.operations.items()}


def append_operations(file: Path, entries: Mapping[str, Mapping[str, Any]]) -> None:
    """Puts them after the file's last operation."""
    if old := _text_of(file):
        document = parse(file, old)
        lines, keys = old.splitlines(), document.tree.lines
        section = next(key for key in keys if key.lower() == "operations")
        ends = [
            *keys.values(),
            *(n for n, x in enumerate(lines, 1) if x.startswith(("...", "---"))),
        ]
        end = min((each - 1 for each in ends if each > keys[section]), default=len(lines))
        first = lines[min(document.tree[section].lines.values()) - 1]
        indent, known = first[: len(first) - len(first.lstrip())], [*document.operations]
        lines[end:end] = ["", *_as_yaml(entries, indent).splitlines()]
        text = "".join(line + ("\r\n" if "\r\n" in old else "\n") for line in lines)
        _check_holds(file, text, [*known, *entries])
    else:
        text = _HEAD + _as_yaml(entries, "  ")
    with writing(file):
        # A link stays a link.
        target = file.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, text.encode())


def _text_of(file: Path) -> str:
    """Nothing, if it is missing or blank."""
    text = read_text(file) if file.exists() else ""
    return text if text.strip() else ""


def _check_holds(file: Path, text: str, names: list[str]) -> None:
    try:
        document = parse(file, text)
        if not document.mistakes and [*document.operations] == names:
            return
    except ManifestError:
        pass
    rule = "the model needs more operations, and they cannot be added to this layout of YAML"
    remedy = "Give each operation lines of its own, with no braces round them, or name a new file"
    raise ManifestError(Mistake(str(file), None, "operations", rule, remedy))


def _as_yaml(entries: Mapping[str, Any], indent: str) -> str:
    texts = [
        yaml.dump({name: _styled(entry)}, Dumper=_Dumper, sort_keys=False, width=_WIDTH - 12)
        for name, entry in entries.items()
    ]
    return textwrap.indent("\n".join(texts), indent)


def _styled(fields: Any) -> Any:
    """A scale, an input or an output takes one line."""
    if not isinstance(fields, Mapping):
        return fields
    if fields.keys() & {"block", "shape", "value"}:
        return _OneLine(fields)
    return {name: _styled(each) for name, each in fields.items()}
