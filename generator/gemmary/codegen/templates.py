"""How templates of source code are read."""

from pathlib import Path

import jinja2


def environment_for(folder: Path) -> jinja2.Environment:
    """A template's own lines leave no trace, and a name that it is not given is a mistake."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
