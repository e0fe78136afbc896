"""Reads a workload: a CSV file with one problem on each line."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gemmary.errors import ManifestError, Mistake, suggest
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.keywords import MATHS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise, squeeze
from gemmary.profiler.sheet import SIDES, Record, Sheet

COLUMNS = ("suite", "operation", "element", "math", *SIDES, "batch", "layout_a", "layout_b")
SETTINGS = ("alpha", "beta", "split_k_slices")
GROUPING = ("cuts", "routing", "top_k")
"""Only a grouped operation's rows read these, which may be notes of the user's on any other."""

_HEADINGS = {squeeze(name): name for name in (*COLUMNS, *SETTINGS, *GROUPING)}
_HEADINGS |= {"batchcount": "batch", "dtype": "element", "op": "operation"}
# These stand for a column only where it is missing. Beside `batch`, a batch size is the model's.
_OTHER_HEADINGS = {
    squeeze(heading): name
    for name, headings in {
        "operation": ("operation name", "op name"),
        "element": ("data type", "element type", "element a"),
        "math": ("math mode",),
        "batch": ("batch size", "batches", "num batches"),
        "layout_a": ("a layout",),
        "layout_b": ("b layout",),
        "split_k_slices": ("split k", "k slices", "slices"),
    }.items()
    for heading in headings
}
ROUTINGS = ("uniform", "skewed")
_WORDS: dict[str, Collection[str]] = {
    "element": ELEMENTS,
    "math": MATHS,
    "cuts": ("rows", "k"),
    "routing": ROUTINGS,
}
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum")


@dataclass(frozen=True)
class Row:
    """One problem of a workload.

    What is left empty is the first that the manifest lists.
    """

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
    cuts: str = ""
    routing: str = ""
    top_k: str = ""


def problem_of(record: Mapping[str, str]) -> str:
    problem = "{m}x{n}x{k} {layout_a} {layout_b}".format(**record).strip()
    if routing := record.get("routing"):
        return f"{problem} in {record['batch']} {routing} groups"
    return problem if record["batch"] == "1" else f"{record['batch']} of {problem}"


def read_workload(
    path: Path,
    operations: Collection[str] = (),
    on_ignored: Callable[[list[str]], None] = lambda headings: None,
) -> list[Row]:
    """Reads a workload's rows, or raises a ManifestError with every mistake in it.

    No row of one of `operations` is taken for totals. `on_ignored` hears of unread columns.
    """
    sheet = Sheet(path)
    columns, records = _columns(sheet), list(sheet)
    rows, mistakes = [], list(_totals(sheet, columns, records, operations))
    for record in records:
        mistakes += sheet.stray_values(record, "Remove it, or name its column")
        values, faults = _values(sheet, columns, record)
        mistakes += [sheet.mistake(record.line, *fault) for fault in faults]
        if not mistakes:
            rows.append(Row(**values))
    if not records:
        rule, remedy = "there are no problems", "Add a line under the header"
        mistakes.append(sheet.mistake(sheet.header.line, "", rule, remedy))
    if mistakes:
        raise ManifestError(*sorted(mistakes, key=lambda each: each.line or 0))

    used = {place for record in records for place, cell in enumerate(record.cells) if cell}
    if ignored := [
        heading or f"column {place + 1}"
        for place, heading in enumerate(sheet.header.cells)
        if place not in columns.values() and (heading or place in used)
    ]:
        on_ignored(ignored)
    return rows


def _columns(sheet: Sheet) -> dict[str, int]:
    """The place of each column that is read."""
    line, headings = sheet.header.line, sheet.header.cells
    columns: dict[str, int] = {}
    mistakes = []
    for names in (_HEADINGS, _OTHER_HEADINGS):
        found = set(columns)
        for place, heading in enumerate(headings):
            name = names.get(squeeze(heading))
            if name and name not in found and columns.setdefault(name, place) != place:
                mistakes.append(
                    sheet.mistake(line, name, "this column appears twice", "Remove one")
                )
    absent = [name for name in COLUMNS if name not in columns]
    # Other columns are the user's own notes, unless they look like a slip.
    for heading in headings:
        is_known = squeeze(heading) in _HEADINGS or squeeze(heading) in _OTHER_HEADINGS
        if not is_known and get_close_matches(heading.lower(), absent, cutoff=0.75):
            remedy = suggest(heading.lower(), absent)
            mistakes.append(sheet.mistake(line, heading, "there is no such column", remedy))
    if mistakes:
        raise ManifestError(*mistakes)
    return columns


def _values(
    sheet: Sheet, columns: Mapping[str, int], record: Record
) -> tuple[dict[str, Any], list[tuple[str, str, str]]]:
    """A row's fields; and the field, rule and remedy of each mistake in it."""
    values: dict[str, Any] = {}
    faults = []
    for name, place in columns.items():
        if not (cell := record.cell(place)) and name not in SIDES:
            continue
        if name in (*SIDES, "batch", "split_k_slices"):
            values[name] = sheet.size(cell)
            if not values[name]:
                rule = f"`{cell}` is not a positive whole number"
                faults.append((name, rule, "Write digits alone"))
        elif name in ("alpha", "beta"):
            values[name] = sheet.number(cell)
            if values[name] is None:
                faults.append((name, f"`{cell}` is not a number", "Write it like -1.5 or 2+1j"))
        elif name in ("layout_a", "layout_b"):
            values[name] = recognise(cell, LAYOUTS)
            if not values[name]:
                faults.append((name, f"`{cell}` is unknown", f"Use one of {', '.join(LAYOUTS)}"))
        else:
            # An element that no kernel takes refuses its own row, and not the whole file.
            values[name] = recognise(cell, _WORDS.get(name, ())) or cell
    return values, faults


def _totals(
    sheet: Sheet, columns: Mapping[str, int], records: Sequence[Record], operations: Collection[str]
) -> Iterator[Mistake]:
    """Yields a mistake for each line of totals.

    A line of totals has a label and no other text, and sums its group of rows or all of them.
    """
    group: list[list[int]] = []
    every: list[list[int]] = []
    labelled = []
    for record in records:
        sides = [sheet.size(record.cell(columns[side])) or 0 for side in SIDES]
        words = [cell for cell in record.cells if cell[:1].isalpha()]
        label = squeeze(words[0]).rstrip(":") if len(words) == 1 else ""
        is_operation = "operation" in columns and record.cell(columns["operation"]) in operations
        # A layer that adds two others is often called sum, and has the sizes of the one before.
        if label not in _TOTALS or is_operation or (label == "sum" and len(group) == 1):
            group.append(sides)
            every.append(sides)
        else:
            labelled.append((record.line, sides, _sums(group)))
            group = []
    overall = _sums(every)
    for line, sides, of_group in labelled:
        if sides in (of_group, overall):
            yield sheet.mistake(line, "", "this is a line of totals, not a problem", "Remove it")


def _sums(rows: Sequence[Sequence[int]]) -> list[int]:
    return list(map(sum, zip(*rows, strict=True)))
