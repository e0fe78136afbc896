"""Reads a workload: a CSV file with one problem on each line."""

import csv
import io
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from gemmary.errors import ManifestError, Mistake, suggest
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise
from gemmary.manifest.document import read_text
from gemmary.manifest.models import MATHS

_ALIASES = {"batch_count": "batch", "dtype": "element", "op": "operation"}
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


def _size(cell: str, delimiter: str) -> int | None:
    """As a spreadsheet may show it, unless that is ambiguous, like 1.000, or has lost digits."""
    separators = "[ '\u00a0\u202f\u2019_" + "," * (delimiter == ",") + "]"
    if re.fullmatch(rf"[0-9]{{1,3}}({separators}[0-9]{{3}})+([.,]00?)?", cell):
        cell = re.sub(rf"{separators}(?=[0-9]{{3}})", "", cell)
    if whole := re.fullmatch(r"\+?([0-9]{1,10})([.,]00?)?", cell):
        return int(whole[1])
    if (number := re.fullmatch(r"([0-9])[.,]([0-9]+)[eE]\+?0*([0-9])", cell)) is not None:
        digits, length = number[1] + number[2], int(number[3]) + 1
        if len(digits) >= length and not digits[length:].strip("0"):
            return int(digits[:length])
    return None


def read_workload(path: Path) -> list[Row]:
    text = read_text(path)
    mistakes: list[Mistake] = []

    def complain(field: str, rule: str, remedy: str) -> None:
        mistakes.append(Mistake(str(path), reader.line_num or 1, field, rule, remedy))

    # Spreadsheets separate with semicolons or tabs in some locales, and a title may come first.
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        lines = ([cell.strip() for cell in line] for line in reader if "".join(line).strip())
        headers = (
            [recognise(_ALIASES.get(c.lower(), c), COLUMNS) or c for c in line] for line in lines
        )
        if header := next((line for line in headers if {"m", "n", "k"} <= set(line)), None):
            break
    else:
        rule = "no line names the columns m, n and k"
        raise ManifestError(Mistake(str(path), 1, "", rule, "Start with m,n,k"))
    absent = [name for name in COLUMNS if name not in header]
    for name in filter(None, header):
        if name in COLUMNS and header.count(name) > 1:
            complain(name, "this column appears twice", "Remove one")
        # Other columns are the user's own notes, unless they look like a slip.
        elif name not in COLUMNS and get_close_matches(name.lower(), absent, cutoff=0.75):
            complain(name, "there is no such column", suggest(name.lower(), absent))
    if mistakes:
        raise ManifestError(*mistakes)

    rows = []
    for line in lines:
        if any(cell for name, cell in itertools.zip_longest(header, line) if name is None):
            complain("", "a value lies under no column", "Remove it, or name its column")
        if line[0].lower() in ("total", "sum"):
            complain("", "this is a line of totals, not a problem", "Remove it")
        cells = {
            name: cell for name, cell in zip(header, line, strict=False) if name in COLUMNS and cell
        }
        values: dict[str, str | int] = dict(cells)
        for name in _SIZES:
            cell = cells.get(name, "1" if name == "batch" else "")
            if size := _size(cell, delimiter):
                values[name] = size
            else:
                complain(name, f"`{cell}` is not a positive whole number", "Write digits alone")
        for name in cells.keys() & {"layout_a", "layout_b"}:
            values[name] = known = recognise(cells[name], LAYOUTS) or ""
            if not known:
                complain(name, f"`{cells[name]}` is unknown", suggest(cells[name], LAYOUTS))
        # An element that no kernel takes refuses its own row, and not the whole file.
        element = cells.get("element", "")
        values["element"] = recognise(element, ELEMENTS) or element
        values["math"] = recognise(math := cells.get("math", ""), MATHS) or math
        if not mistakes:
            rows.append(Row(**values))  # type: ignore[arg-type]
    if not rows and not mistakes:
        complain("", "there are no problems", "Add a line under the header")
    if mistakes:
        raise ManifestError(*mistakes)
    return rows
