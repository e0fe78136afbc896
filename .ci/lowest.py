"""Prints pip constraints that hold each requirement in pyproject.toml at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["cu12"], *extras["cluster"]):
    if not (bound := re.match(r"([\w-]+)[>=]=([\d.]+)", requirement)):
        raise SystemExit(f"{requirement} has no lower bound. Give it one, as in name>=1.2.")
    print(f"{bound[1]}=={bound[2]}")
