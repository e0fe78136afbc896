"""Reads back the CSV file that `gemmary profile --output` writes."""

from pathlib import Path

from gemmary.errors import ManifestError
from gemmary.hardware.spellings import recognise
from gemmary.profiler.sheet import Sheet

_MEASURED = {
    "kernel",
    "m",
    "n",
    "k",
    "batch",
    "layout_a",
    "layout_b",
    "microseconds",
    "tflops",
    "ratio",
    "device",
}


def read_measurements(path: Path) -> list[dict[str, str]]:
    """The columns of each row that the reference shows, with figures rounded to five digits."""
    sheet, remedy = Sheet(path), "Make it with `gemmary profile --output`"
    places = {recognise(heading, _MEASURED): i for i, heading in enumerate(sheet.header.cells)}
    if missing := _MEASURED - places.keys():
        rule = f"it has no column {min(missing)}"
        raise ManifestError(sheet.mistake(sheet.header.line, "", rule, remedy))
    measurements, mistakes = [], []
    for record in sheet:
        values = {name: record.cell(places[name]) for name in _MEASURED}
        mistakes += sheet.stray_values(record, remedy)
        for name in filter(values.get, ("microseconds", "tflops", "ratio")):
            if isinstance(figure := sheet.number(values[name]), float):
                values[name] = f"{figure:.5g}"
            else:
                rule = f"`{values[name]}` is not a number"
                mistakes.append(sheet.mistake(record.line, name, rule, remedy))
        measurements.append(values)
    if mistakes:
        raise ManifestError(*mistakes)
    return measurements
