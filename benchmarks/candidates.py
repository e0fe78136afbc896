"""Times the cost model's leading candidates for each row of a workload.

    python benchmarks/candidates.py WORKLOAD.csv OUTPUT.csv [MANIFEST...]

This is how presets are chosen, and how the cost model is fitted and judged. It needs a GPU.
"""

import csv
import statistics
import sys
from pathlib import Path

from gemmary.building import OnDemand, open_catalog
from gemmary.epilogue.scaling import plain_when
from gemmary.profiler.peers import peers_for
from gemmary.profiler.session import Session
from gemmary.profiler.tuner import Contest
from gemmary.profiler.workload import COLUMNS, read_workload

RESULTS = ("kernel", "transposed", "slices", "rank", "microseconds", "peer_microseconds")


def main(workload: str, output: str, *manifests: str) -> None:
    session = Session(OnDemand(open_catalog(list(map(Path, manifests)))), "cuda")
    regrets = []
    with Path(output).open("w", newline="", buffering=1) as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, *RESULTS])
        for row in read_workload(Path(workload)):
            contest, epilogue = (
                Contest(session, row),
                session.source.catalog.epilogues[row.operation],
            )
            candidates = contest.leading()
            is_plain = plain_when(epilogue) is not None
            peers = peers_for(candidates[0].kernel, epilogue, session.case(row)) if is_plain else {}
            times = contest.quick_times(candidates, *peers.values())
            regrets.append(times[0] / min(times[: len(candidates)]))
            for rank, each in enumerate(candidates):
                choice = [each.kernel.name, int(each.transposed), each.slices, rank]
                measured = [f"{times[rank]:.2f}", f"{times[-1]:.2f}" if peers else ""]
                writer.writerow([*(getattr(row, name) for name in COLUMNS), *choice, *measured])
    print(
        f"The model's choice takes {statistics.geometric_mean(regrets):.3f} times the best's time."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
