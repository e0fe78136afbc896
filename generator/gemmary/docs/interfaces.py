"""The Python and command-line interfaces, read from the code."""

import ast
import inspect
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import typer

import gemmary
from gemmary.cli.main import app


class Entry(NamedTuple):
    name: str
    declaration: str
    paragraphs: list[str]
    members: list["Entry"]


@cache
def python() -> dict[str, Any]:
    homes = {name: Path(inspect.getfile(getattr(gemmary, name))) for name in gemmary.__all__}
    entries = [_entry(_definitions(home)[name], "gemmary.") for name, home in homes.items()]
    # From its text, since torch may not be installed.
    in_torch = _definitions(Path(gemmary.__file__).with_name("torch.py")).values()
    entries += [_entry(node, "gemmary.torch.") for node in in_torch]
    return {"entries": sorted(entries, key=lambda entry: entry.declaration.startswith("class"))}


@cache
def _definitions(path: Path) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    body = ast.parse(path.read_text(encoding="utf-8")).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def _entry(node: ast.FunctionDef | ast.ClassDef, prefix: str = "") -> Entry:
    paragraphs = [each for each in (ast.get_docstring(node) or "").split("\n\n") if each]
    if isinstance(node, ast.FunctionDef):
        result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", /").lstrip(", ")
        is_property = "property" in map(ast.unparse, node.decorator_list)
        call = "" if is_property else f"({arguments})"
        return Entry(node.name, f"{prefix}{node.name}{call}{result}", paragraphs, [])
    members = []
    for each in node.body:
        if isinstance(each, ast.FunctionDef) and (each.name[0] != "_" or each.name == "__call__"):
            members.append(_entry(each))
        elif isinstance(each, ast.AnnAssign) and not node.name.endswith(
            ("Entry", "Declaration", "Manifest")
        ):
            members.append(
                Entry("", f"{ast.unparse(each.target)}: {ast.unparse(each.annotation)}", [], [])
            )
        elif isinstance(each, ast.Assign) and (name := ast.unparse(each.targets[0])).isupper():
            members.append(Entry(name, name, [], []))
    bases = [base for base in map(ast.unparse, node.bases) if base not in ("_Coord", "Model")]
    declaration = f"class {prefix}{node.name}" + f"({', '.join(bases)})" * bool(bases)
    return Entry(node.name, declaration, paragraphs, members)


@cache
def commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(app)
    return {"commands": group.commands}
