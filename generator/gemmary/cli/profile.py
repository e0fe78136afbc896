"""`gemmary profile`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from gemmary.building import OnDemand, open_catalog
from gemmary.cli.options import Manifests, errors, say

if TYPE_CHECKING:
    from gemmary.profiler.session import Measurement


def profile(
    workload: Annotated[Path, typer.Option(help="A CSV file of problems.")],
    manifests: Manifests = None,
    output: Annotated[Path | None, typer.Option(help="Also write the results as CSV.")] = None,
    suite: Annotated[str | None, typer.Option(help="Only these, with commas between.")] = None,
    device: Annotated[str, typer.Option(help="cuda; or emulator, which only verifies.")] = "cuda",
) -> None:
    """Verify each problem of a workload, then time it beside cuBLAS."""
    from gemmary.profiler.report import recorded, suite_ratios
    from gemmary.profiler.session import Session
    from gemmary.profiler.workload import read_workload

    rows = read_workload(workload)
    if suite is not None:
        if unknown := set(suite.split(",")) - {row.suite for row in rows}:
            raise typer.BadParameter(
                f"{workload} has no suite {min(unknown)}.", param_hint="--suite"
            )
        rows = [row for row in rows if row.suite in suite.split(",")]
    if output and (
        output.is_dir() or not output.parent.is_dir() or output.resolve() == workload.resolve()
    ):
        raise typer.BadParameter("Name a new file in a folder that exists.", param_hint="--output")
    session = Session(OnDemand(open_catalog(manifests or [])), device)
    progress = track(
        rows, "Profiling", console=errors, transient=True, disable=not errors.is_terminal
    )
    with Path(output or os.devnull).open("w", newline="", encoding="utf-8") as file:
        measurements = list(recorded(file, map(session.measure, progress), session.card.name))

    # A figure cut short would mislead, so the table takes the width that it needs.
    Console(markup=False, highlight=False, emoji=False, width=200).print(
        _table(measurements, session.card.name)
    )
    for refusal in dict.fromkeys(each.refusal for each in measurements if each.refusal):
        say(f"Not supported: {refusal}")
    for name, (ratio, timed, total) in suite_ratios(measurements).items():
        say(f"{name or 'all'}: {ratio:.3f} times the fastest peer, over {timed} of {total} rows")
    dispositions = {each.disposition for each in measurements}
    if "incorrect" in dispositions or "passed" not in dispositions:
        raise typer.Exit(1)


def _table(measurements: Sequence["Measurement"], title: str) -> Table:
    figures = {"error": ("error/bound", ".2f")}
    if any(each.microseconds for each in measurements):
        figures |= {
            "microseconds": ("us", ".1f"),
            "tflops": ("TFLOP/s", ".1f"),
            "peer": ("peer", ""),
            "peer_microseconds": ("peer us", ".1f"),
            "ratio": ("ratio", ".3f"),
        }
    table = Table("suite", "operation", "element", "problem", "result", box=None, title=title)
    for heading, _ in figures.values():
        table.add_column(heading, justify="right")
    for each in measurements:
        row = each.row
        problem = f"{row.m}x{row.n}x{row.k} {row.layout_a} {row.layout_b}"
        problem = problem if row.batch == 1 else f"{row.batch} of {problem}"
        cells = [
            "" if (value := getattr(each, name)) is None else format(value, style)
            for name, (_, style) in figures.items()
        ]
        table.add_row(row.suite, row.operation, row.element, problem, each.disposition, *cells)
    return table
