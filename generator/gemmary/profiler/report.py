"""Measurements as a CSV file, and as a ratio for each suite."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TextIO

from gemmary.profiler.session import Measurement
from gemmary.profiler.workload import COLUMNS

_SETTINGS = ("alpha", "beta", "split_k_slices")
_RESULTS = (
    *("disposition", "kernel", "error", "microseconds", "tflops", "gigabytes_per_second"),
    *("share_of_floor", "peer", "peer_microseconds", "ratio"),
)


class Report:
    """Writes each measurement as it comes, so that a run cut short keeps what it measured."""

    def __init__(self, file: TextIO, **circumstances: str) -> None:
        self.records: list[dict[str, str]] = []
        self._file, self._circumstances = file, circumstances
        columns = [*COLUMNS, *_SETTINGS, *_RESULTS, "all_peers", "refusal", *circumstances]
        self._writer = csv.DictWriter(file, columns, lineterminator="\n")
        self._writer.writeheader()

    def add(self, each: Measurement) -> None:
        values = {name: getattr(each.row, name) for name in (*COLUMNS, *_SETTINGS)}
        values |= {name: getattr(each, name) for name in (*_RESULTS, "refusal")}
        values["all_peers"] = " ".join(f"{name}:{time:.5g}" for name, time in each.peers.items())
        values |= self._circumstances
        self.records.append({name: _text(value) for name, value in values.items()})
        # A spreadsheet would run some text as a formula.
        risky = {n for n, v in values.items() if isinstance(v, str) and v.startswith(tuple("=+-@"))}
        self._writer.writerow({n: "'" * (n in risky) + v for n, v in self.records[-1].items()})
        self._file.flush()


def _text(value: object) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)


def suite_ratios(records: Iterable[Mapping[str, str]]) -> dict[str, tuple[float, list[float], int]]:
    """Each suite's geometric mean, the ratios in that mean, and how many rows it has."""
    suites = defaultdict(list)
    for record in records:
        suites[record["suite"]].append(record["ratio"])
    return {
        suite: (statistics.geometric_mean(timed), timed, len(ratios))
        for suite, ratios in suites.items()
        if (timed := [float(ratio) for ratio in ratios if ratio])
    }
