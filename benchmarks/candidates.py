"""Times the cost model's leading candidates for each row of a workload.

    python benchmarks/candidates.py WORKLOAD.csv OUTPUT.csv [MANIFEST...]

This is how presets are chosen and the cost model is fitted. It needs a GPU. The yardstick is
cuBLAS for a plain product, and otherwise the model's first choice.
"""

import csv
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gemmary import Plan
from gemmary.building import OnDemand, open_catalog
from gemmary.profiler.case import Case
from gemmary.profiler.peers import peers_for
from gemmary.profiler.session import Session
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.workload import COLUMNS, Row, read_workload
from gemmary.runtime.arguments import read_arguments
from gemmary.runtime.candidates import Candidate
from gemmary.runtime.cost import estimate
from gemmary.runtime.cuda import open_gpu
from gemmary.runtime.device import Card
from gemmary.runtime.recipe import Survey

MOST_CANDIDATES, MOST_OF_ONE_KERNEL, WORST_ESTIMATE = 34, 3, 1.7
REPLAY_MICROSECONDS = 1500


def leading(candidates: list[Candidate], card: Card) -> list[Candidate]:
    # A problem and its transpose are often the same work.
    distinct = {(each.kernel.name, estimate(each, card)): each for each in reversed(candidates)}
    ranked = sorted(distinct.values(), key=lambda each: estimate(each, card))
    seen, kept = Counter[str](), []
    for each in ranked:
        seen[each.kernel.name] += 1
        is_close = estimate(each, card) <= WORST_ESTIMATE * estimate(ranked[0], card)
        if is_close and seen[each.kernel.name] <= MOST_OF_ONE_KERNEL:
            kept.append(each)
    return kept[:MOST_CANDIDATES]


def measure(source: OnDemand, session: Session, row: Row) -> Iterator[list[Any]]:
    gpu, signature = open_gpu(0), source.signatures[row.operation]
    sets = session.rotation(row)
    arguments = {case: read_arguments(signature, case.arguments()) for case in sets}
    first = arguments[sets[0]]
    forms = {name: view.form for name, view in first.views.items()}
    kernels = session.library[row.operation].kernels
    survey = Survey(signature, kernels, forms, first.options, gpu.card)

    def contender(candidate: Candidate) -> Callable[[Case], object]:
        recipe = survey.recipe(candidate)
        for step in recipe.steps:
            step.load(gpu, source)
        return lambda case: Plan(signature, gpu, recipe, arguments[case]).run()

    candidates = leading(survey.candidates, gpu.card)
    contenders = list(map(contender, candidates))
    peer = contenders[0]
    if row.operation in ("gemm", "gemm_complex"):
        epilogue = source.catalog.epilogues[row.operation]
        peer = next(iter(peers_for(candidates[0].kernel, epilogue, sets[0]).values()), peer)
    *times, peer_time = time_contenders([*contenders, peer], sets, REPLAY_MICROSECONDS)
    for rank, (each, time) in enumerate(zip(candidates, times, strict=True)):
        choice = [each.kernel.name, int(each.transposed), each.slices, rank]
        yield [*choice, f"{time:.2f}", f"{peer_time:.2f}"]


def main(workload: str, output: str, *manifests: str) -> None:
    source = OnDemand(open_catalog(list(map(Path, manifests))))
    session = Session(source, "cuda")
    with Path(output).open("w", newline="", buffering=1) as file:
        writer = csv.writer(file)
        results = ("kernel", "transposed", "slices", "rank", "microseconds", "peer_microseconds")
        writer.writerow([*COLUMNS, *results])
        for row in read_workload(Path(workload)):
            problem = [getattr(row, column) for column in COLUMNS]
            writer.writerows(problem + result for result in measure(source, session, row))


if __name__ == "__main__":
    main(*sys.argv[1:])
