"""A MkDocs hook that draws the manual's tables and plots from site_docs/data/.

A page asks for one with `<!-- table: NAME -->` or `<!-- figure: NAME -->`.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from mkdocs.structure.files import File, Files

from gemmary.profiler.plot import draw_profile
from gemmary.profiler.report import suite_ratios

DATA = Path(__file__).parent.parent / "site_docs" / "data"


def records(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((DATA / f"{name}.csv").read_text(encoding="utf-8").splitlines()))


def table(heading: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def suites(name: str) -> str:
    rows = (
        (f"`{suite}`", total, f"{mean:.2f}", f"{min(ratios):.2f}", f"{max(ratios):.2f}")
        for suite, (mean, ratios, total) in suite_ratios(records(name)).items()
    )
    source = "{device}, with a driver for {driver}: `{command}`".format(**records(name)[0])
    heading = ("Suite", "Problems", "Ratio", "Worst", "Best")
    return f"{table(heading, rows)}\n\n[Measured](data/{name}.csv) on an {source}."


def split_errors() -> str:
    def worst(element: str, data: str) -> Iterator[float]:
        errors = {
            (each["math"], each["side"], each["k"]): float(each["error"])
            for each in records("accuracy")
            if (each["element"], each["data"]) == (element, data)
        }
        return (e / errors["cublas", m, k] for (math, m, k), e in errors.items() if math == "split")

    kinds = ("normal", "positive", "wide")
    rows = [[f"`{e}`", *(f"{max(worst(e, data)):.2f}" for data in kinds)] for e in ("f32", "c64")]
    return table(["Element", *map(str.title, kinds)], rows)


def accuracy() -> Figure:
    timed = [each for each in records("accuracy") if each["tflops"]]
    shown = [
        each
        for each in timed
        if each["data"] == "normal" or (each["data"], each["math"]) == ("wide", "split")
    ]
    figure = Figure(figsize=(8, 8), layout="constrained")
    groups = itertools.groupby(shown, lambda each: each["element"])
    for place, (element, points) in enumerate(groups, 1):
        axes = figure.add_subplot(3, 2, place)
        for each, marker in zip(points, "xo^sDv", strict=False):
            label = each["math"] + ", wide data" * (each["data"] == "wide")
            axes.scatter(float(each["tflops"]), float(each["error"]), marker=marker, label=label)
        low, high = axes.get_ylim()
        axes.set(title=element, xlabel="TFLOP/s", ylabel="Error", yscale="log")
        axes.set(
            xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(1e-7 if high > 1e-9 else low / 4, 4 * high)
        )
        axes.legend(fontsize=7)
    return figure


TABLES = {
    "headline": lambda: suites("headline"),
    "deepbench": lambda: suites("deepbench"),
    "split_errors": split_errors,
}
FIGURES = {"headline": lambda: draw_profile(records("headline")), "accuracy": accuracy}


def on_files(files: Files, config: Any) -> Files:
    for name, draw in FIGURES.items():
        draw().savefig(svg := io.StringIO(), format="svg")
        files.append(File.generated(config, f"figures/{name}.svg", content=svg.getvalue()))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = re.sub(r"<!-- table: (\w+) -->", lambda match: TABLES[match[1]](), markdown)
    return re.sub(r"<!-- figure: (\w+) -->", r"![The \1 plot](figures/\1.svg)", markdown)
