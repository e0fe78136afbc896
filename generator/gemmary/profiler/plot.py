"""Draws the rows of a profile, as its CSV file holds them."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from gemmary.errors import shortened
from gemmary.profiler.workload import problem_of

Record = Mapping[str, str]

_WIN, _LOSS = "#2a9d8f", "#e76f51"
# The first that any row has is drawn: its column, its caption, and where a bar starts.
_MEASURES = {
    "ratio": ("The fastest peer's time over ours", 1),
    "tflops": ("TFLOP/s", 0),
    "error": ("Error, as a share of its bound", 0),
}


def draw_profile(records: Sequence[Record]) -> Figure:
    column = next(name for name in _MEASURES if any(record[name] for record in records))
    caption, start = _MEASURES[column]
    records = [record for record in records if record[column]]
    values = [float(record[column]) for record in records]
    labels = [
        " ".join((shortened(r["suite"]), r["operation"], r["element"], problem_of(r)))
        for r in records
    ]
    if len(set(labels)) < len(labels):
        labels = [f"{problem_of(r)} {r['kernel']} {r['split_k_slices']}" for r in records]

    width = 5 + 0.06 * max(map(len, labels))
    figure = Figure(figsize=(width, min(300, 1 + 0.17 * len(records))), layout="constrained")
    axes = figure.subplots()
    colours = [_WIN if value >= start else _LOSS for value in values]
    bars = axes.barh(range(len(values)), [v - start for v in values], left=start, color=colours)
    axes.bar_label(bars, [f"{value:.3g}" for value in values], padding=2, fontsize=7)
    axes.set_yticks(range(len(labels)), labels, fontsize=7, parse_math=False)
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.set(xlabel=caption, ylim=(len(labels) - 0.3, -0.7))
    axes.set_title(records[0]["device"], fontsize=9)
    return figure
