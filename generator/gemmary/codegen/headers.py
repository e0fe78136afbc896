"""The handwritten device code."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

TEMPLATES_FOLDER = Path(__file__).parent.parent / "csrc_templates"


@cache
def read_headers() -> Mapping[str, str]:
    """Each file's text, by the path that includes it."""
    return {
        path.relative_to(TEMPLATES_FOLDER).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(TEMPLATES_FOLDER.rglob("*"))
        if path.suffix in (".cuh", ".h", ".cpp")
    }
