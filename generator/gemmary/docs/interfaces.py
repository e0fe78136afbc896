"""The Python and command-line interfaces, read from the code."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import griffe
import typer

import gemmary
from gemmary.cli.main import app

_MANIFEST_MODEL = "gemmary.manifest.models.Model"


class Entry(NamedTuple):
    """A public function, class or member, as the Python page shows it."""

    name: str
    path: str
    """The name as a program writes it, such as `gemmary.load` or `Plan.run`."""
    declaration: str
    paragraphs: list[str]
    members: list["Entry"]


@cache
def python() -> dict[str, Any]:
    """The Python page's context: what gemmary's public modules export, functions first."""
    # From the source alone, since torch may not be installed.
    root = Path(gemmary.__file__).parent.parent
    package = griffe.load(
        "gemmary", search_paths=[root], try_relative_path=False, allow_inspection=False
    )
    entries = [*exported(package), *exported(package["torch"]), *exported(package["transformers"])]
    return {"entries": sorted(entries, key=lambda entry: entry.declaration.startswith("class "))}


@cache
def commands() -> dict[str, Any]:
    """The commands page's context: each subcommand, by name."""
    group: Any = typer.main.get_command(app)
    return {"commands": group.commands}


def exported(module: griffe.Object | griffe.Alias) -> Iterator[Entry]:
    """An entry for each name in the module's `__all__`, wherever that name is defined."""
    for name in map(str, module.exports or ()):
        member = module[name]
        yield _entry(member.final_target if member.is_alias else member, name, f"{module.path}.")


def _entry(definition: griffe.Object, name: str, prefix: str) -> Entry:
    declaration, members = prefix + name, []
    match definition:
        case griffe.Function():
            # griffe drops `self`, but not a `/` that follows only it.
            signature = definition.signature(name=declaration, return_type=True)
            declaration = signature.replace("(/, ", "(")
        case griffe.Class():
            declaration = f"class {declaration}{_bases(definition)}"
            members = [_entry(each, each.name, f"{name}.") for each in _public_members(definition)]
        case griffe.Attribute() if definition.annotation:
            separator = " -> " if "property" in definition.labels else ": "
            declaration += f"{separator}{definition.annotation}"
    paragraphs = definition.docstring.value.split("\n\n") if definition.docstring else []
    return Entry(name, prefix + name, declaration, paragraphs, members)


def _bases(kind: griffe.Class) -> str:
    """The public bases in parentheses, or nothing if there are none."""
    bases = [str(base) for base in kind.bases if not _is_manifest_model(base)]
    public = [base for base in bases if not base.startswith("_")]
    return f"({', '.join(public)})" if public else ""


def _public_members(kind: griffe.Class) -> Iterator[griffe.Object]:
    """Its methods, properties, typed fields and constants."""
    # The manifest's page describes a model's fields.
    shows_fields = not any(map(_is_manifest_model, kind.bases))
    for name, member in kind.members.items():
        if isinstance(member, griffe.Alias) or (name.startswith("_") and name != "__call__"):
            continue
        if (
            not isinstance(member, griffe.Attribute)
            or "property" in member.labels
            or (shows_fields and (member.annotation or name.isupper()))
        ):
            yield member


def _is_manifest_model(base: str | griffe.Expr) -> bool:
    return isinstance(base, griffe.Expr) and base.canonical_path == _MANIFEST_MODEL
