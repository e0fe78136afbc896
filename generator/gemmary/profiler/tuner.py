"""Times the candidates for a problem against one another."""

from collections import Counter
from collections.abc import Callable, Sequence

from gemmary.bundle.tuning import Choice
from gemmary.errors import DeviceError
from gemmary.profiler.case import Case
from gemmary.profiler.session import Session
from gemmary.profiler.timing import time_contenders
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import Row
from gemmary.runtime.arguments import read_arguments
from gemmary.runtime.candidates import Candidate
from gemmary.runtime.cost import estimate
from gemmary.runtime.plan import Plan
from gemmary.runtime.recipe import Survey

MOST_CANDIDATES, MOST_OF_ONE_KERNEL, WORST_ESTIMATE = 32, 4, 1.7
FINALISTS = 4
# L2 is emptied before each replay, so a short one needs only as many sets as it has calls.
_QUICK_SETS, _QUICK_MICROSECONDS, _QUICK_REPLAYS = 24, 600, 3
# Less than this is noise, and no reason to overrule the cost model.
_WORTHWHILE = 0.99


class Contest:
    def __init__(self, session: Session, row: Row) -> None:
        self._session, self._row = session, row
        self._signature = signature = session.source.signatures[row.operation]
        with session.within_memory(row):
            self._first = session.case(row)
        arguments = read_arguments(signature, self._first.arguments())
        forms = {name: view.form for name, view in arguments.views.items()}
        kernels = session.library[row.operation].kernels
        self._survey = Survey(signature, kernels, forms, arguments.options, session.card)

    @property
    def is_settled(self) -> bool:
        return self._survey.tuned(self._session.source.tuning) is not None

    def leading(self) -> list[Candidate]:
        """Those worth timing, with the cost model's choice first."""
        estimates = [(estimate(each, self._session.card), each) for each in self._survey.candidates]
        # A problem and its transpose are often the same work.
        distinct = {(cycles, each.kernel.name): each for cycles, each in reversed(estimates)}
        seen, kept, least = Counter[str](), [], min(distinct)[0]
        for cycles, name in sorted(distinct):
            seen[name] += 1
            if cycles <= WORST_ESTIMATE * least and seen[name] <= MOST_OF_ONE_KERNEL:
                kept.append(distinct[cycles, name])
        return kept[:MOST_CANDIDATES]

    def quick_times(
        self, candidates: Sequence[Candidate], *peers: Callable[[Case], object]
    ) -> list[float]:
        sets = self._session.rotation(self._row, _QUICK_SETS)
        contenders = [*self._contenders(candidates, sets), *peers]
        return time_contenders(contenders, sets, _QUICK_MICROSECONDS, _QUICK_REPLAYS)

    def winner(self) -> Choice:
        with self._session.within_memory(self._row):
            return self._winner()

    def _winner(self) -> Choice:
        candidates = self.leading()
        quick = self.quick_times(candidates)
        ranks = sorted(range(len(quick)), key=quick.__getitem__)[:FINALISTS]
        finalists = [candidates[rank] for rank in dict.fromkeys([0, *ranks])]
        sets = self._session.rotation(self._row)
        times = time_contenders(self._contenders(finalists, sets), sets)
        best = times.index(min(times)) if min(times) < _WORTHWHILE * times[0] else 0

        kernel, _, transposed, _, slices = finalists[best]
        (run,) = self._contenders([finalists[best]], [self._first])
        if verify(self._first, kernel, lambda: run(self._first)) > 1:
            raise DeviceError(f"{kernel.name} gave a wrong result for {self._survey.problem_name}.")
        card, problem = self._session.card.name, self._survey.problem_name
        return Choice(card, problem, kernel.name, transposed, slices, round(times[best], 2))

    def _contenders(
        self, candidates: Sequence[Candidate], sets: Sequence[Case]
    ) -> list[Callable[[Case], object]]:
        device, source = self._session.device, self._session.source
        arguments = {case: read_arguments(self._signature, case.arguments()) for case in sets}
        recipes = list(map(self._survey.recipe, candidates))
        self._session.compile(recipes)

        def contender(index: int) -> Callable[[Case], object]:
            for step in recipes[index].steps:
                step.load(device, source)
            plans = {c: Plan(self._signature, device, recipes[index], arguments[c]) for c in sets}
            return lambda case: plans[case].run()

        return list(map(contender, range(len(recipes))))
