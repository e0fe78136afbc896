"""The part of gemmary that runs a bundle, as a package inside another."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

REQUIREMENTS = ("cuda-bindings>=12.9,<14", "numpy>=2.1", "ml-dtypes>=0.5", "platformdirs>=4")
PACKAGE = "_gemmary"

_ROOT = Path(__file__).parents[2]
# With all that they import at their tops. What they import later is among them, or needs building.
_MODULES = (
    "library.py",
    "catalog/format1.py",
    "emulator/*.py",
    "integrations/**/*.py",
    "runtime/**/*.py",
)
_DATA = (
    "hardware/cards/*.json",
    "integrations/xla/*.cpp",
    "integrations/xla/*.h",
    "runtime/devices/*.h",
)
_IMPORT = re.compile(r"^( *from )gemmary\b", re.MULTILINE)
_NO_BUILDING = '''"""Stands for the part of gemmary that compiles, which a wheel leaves out."""

from gemmary.errors import BuildError

raise BuildError(
    "This needs a kernel that the wheel does not hold, and a wheel compiles none. For a gradient, "
    "give the operation `gradients: true`, and build and export it again. Gradients of gradients "
    "need gemmary itself."
)
'''


def runtime_files(owner: str) -> dict[str, str]:
    """Each file's text, by its path in a wheel whose package is `owner`."""
    paths = {*_modules(), *(path for pattern in _DATA for path in _ROOT.glob(pattern))}
    texts = {path.relative_to(_ROOT).as_posix(): path.read_text("utf-8") for path in paths}
    texts |= {
        "__init__.py": '"""A private copy of gemmary\'s runtime."""\n',
        "building.py": _NO_BUILDING,
    }
    return {f"{owner}/{PACKAGE}/{name}": moved(text, owner) for name, text in texts.items()}


def moved(text: str, owner: str) -> str:
    """A module, with its imports from gemmary turned to the private copy."""
    return _IMPORT.sub(rf"\1{owner}.{PACKAGE}", text)


def _modules() -> set[Path]:
    found, unread = set[Path](), [path for pattern in _MODULES for path in _ROOT.glob(pattern)]
    while unread:
        if (path := unread.pop()) not in found and path != _ROOT / "__init__.py":
            found.add(path)
            unread += [path.with_name("__init__.py"), *_imported_by(path)]
    return found


def _imported_by(path: Path) -> Iterator[Path]:
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and _IMPORT.match(ast.unparse(statement)):
            place = _ROOT.joinpath(*str(statement.module).split(".")[1:])
            names = (place / f"{each.name}.py" for each in statement.names)
            yield from filter(
                Path.is_file, (place.with_suffix(".py"), place / "__init__.py", *names)
            )
