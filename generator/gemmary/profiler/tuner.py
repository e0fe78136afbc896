"""Times the candidates for a problem against one another."""

from collections import Counter
from collections.abc import Callable, Sequence

from gemmary.bundle import tuning
from gemmary.errors import DeviceError
from gemmary.profiler.case import Case
from gemmary.profiler.fitting import Trial
from gemmary.profiler.session import Session
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.choose.ways import Ways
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
        self._candidates = call.variant.candidates(call.typical)

    @property
    def is_settled(self) -> bool:
        tuned = self._candidates.tuned(self._call.typical, self._session.source.tuning)
        return tuned is not None

    def leading(self) -> list[Choice]:
        """Those worth timing, with the cost model's choice first."""
        return self._candidates.choices(self._leading_ways())

    def trial(self) -> Trial:
        """Times the leading candidates."""
        with self._session.within_memory(self._row):
            ways = self._leading_ways()
            times = self.quick_times(self._candidates.choices(ways))
        return Trial(self._candidates.facts, ways, times)

    def quick_times(self, candidates: Sequence[Choice]) -> list[float]:
        sets = self._session.rotation(self._row, _QUICK_SETS)
        contenders = self._contenders(candidates, sets)
        return time_contenders(contenders, sets, _QUICK_MICROSECONDS, _QUICK_REPLAYS, _QUICK_SETS)

    def winner(self) -> tuning.Choice:
        with self._session.within_memory(self._row):
            return self._winner()

    def _leading_ways(self) -> Ways:
        ways, cycles = self._candidates.estimates(self._call.typical.m)
        choices, order = self._candidates.choices(ways), cycles.argsort(kind="stable")
        # A problem and its transpose are often the same work.
        distinct = {(cycles[i], choices[i].kernel.name): i for i in reversed(order)}
        seen, kept = Counter[str](), []
        for i in sorted(distinct.values(), key=lambda i: (cycles[i], i)):
            seen[name := choices[i].kernel.name] += 1
            if cycles[i] <= WORST_ESTIMATE * cycles[order[0]] and seen[name] <= MOST_OF_ONE_KERNEL:
                kept.append(i)
        return ways.of(kept[:MOST_CANDIDATES])

    def _winner(self) -> tuning.Choice:
        candidates = self.leading()
        quick = self.quick_times(candidates)
        ranks = sorted(range(len(quick)), key=quick.__getitem__)[:FINALISTS]
        finalists = [candidates[rank] for rank in dict.fromkeys([0, *ranks])]
        sets = self._session.rotation(self._row)
        times = time_contenders(self._contenders(finalists, sets), sets)
        best = times.index(min(times)) if min(times) < _WORTHWHILE * times[0] else 0

        kernel, transposed, slices, row_tiles, _ = finalists[best]
        (run,) = self._contenders([finalists[best]], [self._first])
        card, problem = self._session.card.name, self._candidates.name_of(self._call.typical)
        if verify(self._first, kernel, lambda: run(self._first)) > 1:
            raise DeviceError(f"{kernel.name} gave a wrong result for {problem}.")
        time = round(times[best], 2)
        return tuning.Choice(card, problem, kernel.name, transposed, slices, time, row_tiles)

    def _contenders(
        self, candidates: Sequence[Choice], sets: Sequence[Case]
    ) -> list[Callable[[Case], object]]:
        self._session.compile(p for each in candidates for p in self._call.lower(each).programs())

        def contender(choice: Choice) -> Callable[[Case], object]:
            plans = {case: Plan(self._table, case.arguments(), choice) for case in sets}
            return lambda case: plans[case].run()

        return list(map(contender, candidates))
