"""Times the candidates for a problem against one another."""

from collections import Counter
from collections.abc import Callable, Sequence

from gemmary.bundle import tuning
from gemmary.errors import DeviceError
from gemmary.profiler.case import Case
from gemmary.profiler.session import Session
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.operands.arguments import read_arguments
from gemmary.runtime.plan import Plan

MOST_CANDIDATES, MOST_OF_ONE_KERNEL, WORST_ESTIMATE = 32, 4, 1.7
FINALISTS = 4
# L2 is emptied before each replay, so a short one needs only as many sets as it has calls.
_QUICK_SETS, _QUICK_MICROSECONDS, _QUICK_REPLAYS = 24, 600, 3
# Less than this is noise, and no reason to overrule the cost model.
_WORTHWHILE = 0.99


class Contest:
    """One problem's candidates."""

    def __init__(self, session: Session, row: Row) -> None:
        self._session, self._row = session, row
        with session.within_memory(row):
            self._first = session.case(row)
        self._table = KernelTable(row.operation, session.source, lambda _: session.device)
        self._call = call = check_call(self._table, read_arguments(self._first.arguments())[0])
        self._candidates = call.variant.candidates(call.problem)

    @property
    def is_settled(self) -> bool:
        tuned = self._candidates.tuned(self._call.problem, self._session.source.tuning)
        return tuned is not None

    def leading(self) -> list[Choice]:
        """Those worth timing, with the cost model's choice first."""
        estimates = self._candidates.estimates(self._call.problem.m)
        # A problem and its transpose are often the same work.
        distinct = {(cycles, each.kernel.name): each for cycles, each in reversed(estimates)}
        seen, kept, least = Counter[str](), [], min(distinct)[0]
        for cycles, name in sorted(distinct):
            seen[name] += 1
            if cycles <= WORST_ESTIMATE * least and seen[name] <= MOST_OF_ONE_KERNEL:
                kept.append(distinct[cycles, name])
        return kept[:MOST_CANDIDATES]

    def quick_times(
        self, candidates: Sequence[Choice], *peers: Callable[[Case], object]
    ) -> list[float]:
        sets = self._session.rotation(self._row, _QUICK_SETS)
        contenders = [*self._contenders(candidates, sets), *peers]
        return time_contenders(contenders, sets, _QUICK_MICROSECONDS, _QUICK_REPLAYS)

    def winner(self) -> tuning.Choice:
        with self._session.within_memory(self._row):
            return self._winner()

    def _winner(self) -> tuning.Choice:
        candidates = self.leading()
        quick = self.quick_times(candidates)
        ranks = sorted(range(len(quick)), key=quick.__getitem__)[:FINALISTS]
        finalists = [candidates[rank] for rank in dict.fromkeys([0, *ranks])]
        sets = self._session.rotation(self._row)
        times = time_contenders(self._contenders(finalists, sets), sets)
        best = times.index(min(times)) if min(times) < _WORTHWHILE * times[0] else 0

        kernel, transposed, slices, _ = finalists[best]
        (run,) = self._contenders([finalists[best]], [self._first])
        card, problem = self._session.card.name, self._candidates.name_of(self._call.problem)
        if verify(self._first, kernel, lambda: run(self._first)) > 1:
            raise DeviceError(f"{kernel.name} gave a wrong result for {problem}.")
        return tuning.Choice(card, problem, kernel.name, transposed, slices, round(times[best], 2))

    def _contenders(
        self, candidates: Sequence[Choice], sets: Sequence[Case]
    ) -> list[Callable[[Case], object]]:
        self._session.compile(p for each in candidates for p in self._call.lower(each).programs())

        def contender(choice: Choice) -> Callable[[Case], object]:
            plans = {case: Plan(self._table, case.arguments(), choice) for case in sets}
            return lambda case: plans[case].run()

        return list(map(contender, candidates))
