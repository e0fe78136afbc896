"""Times every kernel that could take each row of a workload, beside the cost model's estimate.

    python benchmarks/candidates.py WORKLOAD.csv OUTPUT.csv [MANIFEST...]

This is how presets are chosen and the cost model is fitted. It needs a GPU.
"""

import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gemmary.building import OnDemand, open_catalog
from gemmary.profiler.case import Case
from gemmary.profiler.peers import peer_for
from gemmary.profiler.session import Session
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.workload import COLUMNS, Row, read_workload


def measure(session: Session, row: Row) -> Iterator[list[Any]]:
    operation, sets = session.library[row.operation], session.rotation(row)
    arguments = sets[0].arguments()
    chosen = operation.plan(**arguments).kernel
    usable = [k for k in operation.kernels if operation.can_implement(**arguments, kernel=k)]

    def contender(name: str) -> Callable[[Case], object]:
        return lambda case: operation(**case.arguments(), kernel=name)

    contenders = [contender(kernel.name) for kernel in usable]
    *times, peer = time_contenders([*contenders, peer_for(chosen, sets[0]) or contenders[0]], sets)
    for kernel, time in zip(usable, times, strict=True):
        yield [kernel.name, f"{time:.2f}", f"{peer:.2f}", int(kernel == chosen)]


def main(workload: str, output: str, *manifests: str) -> None:
    session = Session(OnDemand(open_catalog(list(map(Path, manifests)))), "cuda")
    with Path(output).open("w", newline="", buffering=1) as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, "kernel", "microseconds", "peer_microseconds", "chosen"])
        for row in read_workload(Path(workload)):
            problem = [getattr(row, column) for column in COLUMNS]
            writer.writerows(problem + result for result in measure(session, row))


if __name__ == "__main__":
    main(*sys.argv[1:])
