"""Measurements as a CSV file, and as a ratio for each suite."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TextIO

from gemmary.profiler.session import Measurement
from gemmary.profiler.workload import COLUMNS

_RESULTS = (
    "disposition",
    "kernel",
    "error",
    "microseconds",
    "tflops",
    "peer",
    "peer_microseconds",
    "ratio",
)


def recorded(file: TextIO, measurements: Iterable[Measurement], card: str) -> Iterator[Measurement]:
    """Writes each as it comes, so that a run cut short keeps what it measured."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COLUMNS, *_RESULTS, "all_peers", "refusal", "device"])
    for each in measurements:
        values = [getattr(each.row, name) for name in COLUMNS]
        values += [getattr(each, name) for name in _RESULTS]
        peers = " ".join(f"{name}:{time:.5g}" for name, time in each.peers.items())
        writer.writerow(map(_cell, [*values, peers, each.refusal, card]))
        file.flush()
        yield each


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.5g}"
    # A spreadsheet would run this as a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def suite_ratios(measurements: Iterable[Measurement]) -> dict[str, tuple[float, int, int]]:
    """Each suite's geometric mean, how many rows are in that mean, and how many it has."""
    suites = defaultdict(list)
    for each in measurements:
        suites[each.row.suite].append(each.ratio)
    return {
        suite: (statistics.geometric_mean(timed), len(timed), len(ratios))
        for suite, ratios in suites.items()
        if (timed := [ratio for ratio in ratios if ratio])
    }
