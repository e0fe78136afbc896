"""Measurements as a CSV file, and as the ratios of each suite."""

import csv
import io
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TextIO

from gemmary.files import encodable
from gemmary.profiler.peers import STRONGER_PEERS
from gemmary.profiler.session import Measurement
from gemmary.profiler.sheet import as_text
from gemmary.profiler.workload import COLUMNS, GROUPING, SETTINGS

_RESULTS = (
    *("disposition", "kernel", "error", "microseconds", "tflops", "gigabytes_per_second"),
    *("share_of_floor", "peer", "peer_microseconds", "ratio"),
)
_NOTES = ("all_peers", "missing_peers", "refusal")


class Report:
    """Writes each measurement as it comes, so that a run cut short keeps what it measured."""

    def __init__(self, file: TextIO, **circumstances: str) -> None:
        self.records: list[dict[str, str]] = []
        self._file, self._circumstances = file, circumstances
        self._write([*COLUMNS, *SETTINGS, *_RESULTS, *_NOTES, *circumstances, *GROUPING])

    def add(self, each: Measurement) -> None:
        record = {name: _exact(getattr(each.row, name)) for name in (*COLUMNS, *SETTINGS)}
        record |= {name: _rounded(getattr(each, name)) for name in _RESULTS}
        record["all_peers"] = " ".join(f"{name}:{time:.5g}" for name, time in each.peers.items())
        record["missing_peers"] = " ".join(each.missing_peers)
        record |= {"refusal": each.refusal, **self._circumstances}
        record |= {name: getattr(each.row, name) for name in GROUPING}
        self.records.append(record)
        self._write(cell if name in SETTINGS else as_text(cell) for name, cell in record.items())

    def _write(self, cells: Iterable[str]) -> None:
        # The writer quotes a cell that holds a bare CR only if its own lines end with one.
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(cells)
        self._file.write(encodable(line.getvalue().removesuffix("\r\n")) + "\n")
        self._file.flush()


def _exact(value: object) -> str:
    """Formats a value with every digit, so that the file can be read back as a workload."""
    if isinstance(value, complex):
        return f"({str(value).strip('()')})"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _rounded(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else _exact(value)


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


def weaker_ratios(records: Iterable[Mapping[str, str]]) -> dict[str, tuple[float, list[str]]]:
    """For each suite that met some stronger peers: its ratio without them, and their names."""
    ratios, stronger = defaultdict(list), defaultdict[str, set[str]](set)
    for record in records:
        if record["ratio"]:
            peers = dict(each.split(":") for each in record.get("all_peers", "").split())
            others = [float(time) for name, time in peers.items() if name not in STRONGER_PEERS]
            fastest = min(others, default=float(record["peer_microseconds"]))
            ratios[record["suite"]].append(fastest / float(record["microseconds"]))
            stronger[record["suite"]] |= peers.keys() & STRONGER_PEERS
    return {
        suite: (statistics.geometric_mean(ratios[suite]), sorted(names))
        for suite, names in stronger.items()
        if names
    }


def missing_peers(records: Iterable[Mapping[str, str]]) -> dict[str, Counter[str]]:
    """For each suite whose ratio lacks some peers: on how many rows each of them did not run."""
    missing = defaultdict[str, Counter[str]](Counter)
    for record in records:
        # The first release's files have no such column.
        if record["ratio"] and (names := record.get("missing_peers")):
            missing[record["suite"]].update(names.split())
    return dict(missing)
