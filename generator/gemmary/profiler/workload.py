"""Reads a workload: a CSV file with one problem on each line."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gemmary.errors import ManifestError, Mistake, suggest
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise
from gemmary.manifest.document import read_text

_SIZES = ("m", "n", "k", "batch")
COLUMNS = ("suite", "operation", "element", "math", *_SIZES, "layout_a", "layout_b")


@dataclass(frozen=True)
class Row:
    """What is left empty is the first that the manifest lists."""

    m: int
    n: int
    k: int
    batch: int = 1
    suite: str = ""
    operation: str = "gemm"
    element: str = ""
    math: str = ""
    layout_a: str = ""
    layout_b: str = ""
    kernel: str = ""
    alpha: complex | None = None
    beta: complex | None = None
    split_k_slices: int | None = None


def problem_of(record: Mapping[str, str]) -> str:
    problem = "{m}x{n}x{k} {layout_a} {layout_b}".format(**record).strip()
    return problem if record["batch"] == "1" else f"{record['batch']} of {problem}"


def read_workload(path: Path) -> list[Row]:
    text = read_text(path)
    # Spreadsheets separate with semicolons or tabs in some locales.
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count))
    mistakes: list[Mistake] = []

    def complain(field: str, rule: str, remedy: str) -> None:
        mistakes.append(Mistake(str(path), reader.line_num or 1, field, rule, remedy))

    lines = ([cell.strip() for cell in line] for line in reader if "".join(line).strip())
    header = [recognise(cell, COLUMNS) or cell for cell in next(lines, [])]
    for name in filter(None, header):
        if name not in COLUMNS:
            complain(name, "there is no such column", suggest(name, COLUMNS))
        elif header.count(name) > 1:
            complain(name, "this column appears twice", "Remove one")
    if not {"m", "n", "k"} <= set(header):
        complain("", "the first line must name the columns m, n and k", "Start with m,n,k")
    if mistakes:
        raise ManifestError(*mistakes)

    rows = []
    for line in lines:
        cells = {name: cell for name, cell in zip(header, line, strict=False) if name and cell}
        if len(cells) < sum(map(bool, line)):
            complain("", "a value lies under no column", "Remove it, or name its column")
        values: dict[str, str | int] = dict(cells)
        for name in _SIZES:
            cell = cells.get(name, "1" if name == "batch" else "")
            if not (cell.isdecimal() and len(cell) < 11 and int(cell) > 0):
                complain(name, f"`{cell}` is not a positive whole number", "Write digits alone")
            else:
                values[name] = int(cell)
        for name in cells.keys() & {"layout_a", "layout_b"}:
            values[name] = known = recognise(cells[name], LAYOUTS) or ""
            if not known:
                complain(name, f"`{cells[name]}` is unknown", suggest(cells[name], LAYOUTS))
        # An element that no kernel takes refuses its own row, and not the whole file.
        element = cells.get("element", "")
        values["element"] = recognise(element, ELEMENTS) or element
        values["math"] = cells.get("math", "").lower()
        if not mistakes:
            rows.append(Row(**values))  # type: ignore[arg-type]
    if not rows and not mistakes:
        complain("", "there are no problems", "Add a line under the header")
    if mistakes:
        raise ManifestError(*mistakes)
    return rows
