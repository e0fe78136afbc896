"""The ways in which a variant's kernels could take on a problem, and the choice among them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter, le
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gemmary.bundle.records import TACTIC_FIELDS, Kernel, contract_of
from gemmary.bundle.tuning import Tuning
from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import ceil_div
from gemmary.hardware.costs import costs_of
from gemmary.runtime.choose.cost import CostModel
from gemmary.runtime.choose.facts import Array, Candidate, facts_of, straddles
from gemmary.runtime.choose.ways import BALANCED, Ways, ways_for
from gemmary.runtime.devices.device import DeviceProperties
from gemmary.runtime.lower.evaluator import layout_check
from gemmary.runtime.operands.problem import Problem

T = TypeVar("T")

# The cost model sees m rounded up to this many significant bits, and is run for a page of such
# values at once. So most values of m find their choice already made.
_SIGNIFICANT_BITS, _PAGE = 7, 32
# An estimate can fall a little as m grows.
_NEARLY = 1.03
_TACTIC = attrgetter(*TACTIC_FIELDS)


class Choice(NamedTuple):
    """How a problem will be computed."""

    kernel: Kernel
    transposed: bool
    slices: int
    row_tiles: int = 0
    """For a kernel that fits its tiles to m: how many it cuts m into, or 0 for the fewest."""
    chooser: str = "The cost model"


def layout_key(problem: Problem) -> tuple[object, ...]:
    """All that a problem's candidates and their costs depend on, apart from m."""
    key: list[object] = [problem.n, problem.k, problem.batch]
    for name, each in problem.tensors.items():
        rows, columns = each.row_stride, each.column_stride
        key += name, each.row_alignment, each.column_alignment, each.row_run, each.column_run
        key += min(rows, 2), min(columns, 2), straddles(each), *map(bool, each.batch_strides)
    return tuple(key)


class Variant(NamedTuple):
    """Kernels that all give the same result, but for rounding, and what a call asks of them."""

    kernels: Sequence[Kernel]
    symmetric: bool
    card: DeviceProperties
    slices: int | None
    """The number that the call asked for, if any."""
    known: dict[object, "Candidates"]

    @property
    def elements(self) -> Mapping[str, str]:
        return contract_of(self.kernels[0]).elements

    def candidates(self, problem: Problem) -> "Candidates":
        """They are the same for any m, so they are found once for each weight."""
        key = layout_key(problem)
        return self.known.get(key) or remember(self.known, key, Candidates(self, problem), 1024)


def remember(cache: dict[Any, T], key: object, value: T, most: int) -> T:
    """Adds to a cache. A full one forgets the older half of what it holds."""
    for old in list(cache)[: most // 2] if len(cache) >= most else ():
        cache.pop(old, None)
    cache[key] = value
    return value


class Candidates:
    """The kernels that can take problems of one `layout_key`, and which is best for each m."""

    def __init__(self, variant: Variant, problem: Problem) -> None:
        kernels, symmetric, self._card, self._slices, _ = variant
        self._k, self._first = problem.k, kernels[0]
        readable = _least_copying(_readable(kernels, problem, symmetric))
        self._all = found = [each for each in readable if self._can_cut(each.kernel)]
        if not found:
            raise _cannot_cut(kernels, self._slices)
        self.facts, self._costs = facts_of(found, self._card), costs_of(self._card.name)
        self._pages: dict[tuple[int, int], list[Choice]] = {}
        self._choice = cache(lambda i, *cuts: Choice(found[i].kernel, found[i].transposed, *cuts))

    def kernels(self) -> list[Kernel]:
        """Those that copy the least, and so are likely choices for other weights of this layout."""
        least = min(sum(each.copy_passes) for each in self._all)
        return [each.kernel for each in self._all if sum(each.copy_passes) == least]

    def name_of(self, problem: Problem) -> str:
        """What a tuning file knows a problem by."""
        first = self._first
        types = f"{first.element}*{first.element_b} {first.accumulator} {first.output} {first.math}"
        return f"{first.operation} {types} {problem}{f' by {first.cuts}' if first.cuts else ''}"

    def tuned(self, problem: Problem, tuning: Tuning) -> Choice | None:
        """A choice whose kernel is gone, or that the call's options rule out, is ignored."""
        is_listed = problem.m in tuning.row_counts
        if is_listed and (tuned := tuning.choice_for(self._card.name, self.name_of(problem))):
            for kernel, transposed, _, _ in self._all:
                is_named = (kernel.name, transposed) == (tuned.kernel, tuned.transposed)
                if is_named and self._allows(kernel, tuned.slices):
                    return Choice(kernel, transposed, tuned.slices, tuned.row_tiles, "Tuning")
        return None

    def cheapest(self, m: int) -> Choice:
        shift, index = _rounded(m)
        page, place = divmod(index, _PAGE)
        if (shift, page) not in self._pages:
            sizes = [page * _PAGE + each + 1 << shift for each in range(_PAGE)]
            ways, cycles = self._estimate(self._contenders(sizes[0], sizes[-1]), sizes)
            least = np.full(_PAGE, np.inf)
            np.minimum.at(least, ways.place, cycles)
            (ties,) = (cycles == least[ways.place]).nonzero()
            firsts = np.unique(ways.place[ties], return_index=True)[1]
            self._pages[shift, page] = self.choices(ways.of(ties[firsts]))
        return self._pages[shift, page][place]

    def estimates(self, m: int) -> tuple[Ways, Array]:
        """Every way for one m, and its cycles."""
        shift, index = _rounded(m)
        return self._estimate(np.arange(len(self._all)), [index + 1 << shift])

    def choices(self, ways: Ways) -> list[Choice]:
        traits, a = self.facts.traits, self.facts.a
        rows = a.cluster_blocks * (traits.row_unit < a.tile_lines)
        numbers = np.array([ways.candidate, ways.slices, rows[ways.candidate] * ways.down], int)
        return list(map(self._choice, *numbers.tolist()))

    def reachable(self, problem: Problem, max_m: int, tuning: Tuning) -> Iterator[Choice]:
        """Every choice for an m from 1 to `max_m`, some of them many times."""
        m = 1
        while m <= max_m:
            yield self.cheapest(m)
            shift, index = _rounded(m)
            m = (index + 1 << shift) + 1
        for m in tuning.row_counts:
            if m <= max_m and (tuned := self.tuned(problem._replace(m=m), tuning)):
                yield tuned

    def _contenders(self, least_m: int, most_m: int) -> Array:
        """Those that may win in a range: no slower at its start than the best is at its end."""
        ways, cycles = self._estimate(np.arange(len(self._all)), [least_m, most_m])
        return np.unique(ways.candidate[cycles <= _NEARLY * cycles[ways.place == 1].min()])

    def _estimate(self, candidates: Array, sizes: Sequence[int]) -> tuple[Ways, Array]:
        ways = ways_for(self.facts, candidates, sizes, self._slices)
        return ways, CostModel(self.facts, ways).cycles(self._costs)

    def _steps(self, kernel: Kernel) -> int:
        """How many steps K takes, and so the most slices that it can be cut into."""
        return max(1, ceil_div(self._k, contract_of(kernel).traits.tile_depth))

    def _can_cut(self, kernel: Kernel) -> bool:
        wanted, most = self._slices or 1, contract_of(kernel).traits.most_slices
        return wanted == 1 or (most > 1 and min(wanted, self._steps(kernel)) <= most)

    def _allows(self, kernel: Kernel, slices: int) -> bool:
        traits, steps = contract_of(kernel).traits, self._steps(kernel)
        if self._slices is not None:
            return slices == min(self._slices, steps)
        return traits.balances if slices == BALANCED else slices <= min(steps, traits.most_slices)


def _rounded(m: int) -> tuple[int, int]:
    """A shift and an index, such that `index + 1 << shift` is m rounded up."""
    shift = max(0, (m - 1).bit_length() - _SIGNIFICANT_BITS)
    return shift, m - 1 >> shift


def _readable(kernels: Sequence[Kernel], problem: Problem, symmetric: bool) -> list[Candidate]:
    """Each kernel, either way round if the epilogue allows, unless it refuses the layouts."""
    problems = {False: problem, True: problem.transposed()}
    found, rules = [], set[str]()
    for kernel in kernels:
        contract = contract_of(kernel)
        check, natural = layout_check(contract.refusals, contract.copy_passes), contract.transposed
        either_way = symmetric and kernel.element == kernel.element_b
        for transposed in (natural, not natural) if either_way else (natural,):
            m, n, k, _, tensors, _ = problems[transposed]
            refusals, passes = check(tensors, m, n, k)
            rules.update(each.worded(transposed) for each in refusals if each)
            if not any(refusals):
                found.append(Candidate(kernel, transposed, problems[transposed], passes))
    if not found:
        layouts = dict.fromkeys(f"{k.layout_a} by {k.layout_b} into {k.layout_d}" for k in kernels)
        message = f"{kernels[0].operation} takes {', or '.join(layouts)}. {' '.join(sorted(rules))}"
        raise OperandError(Status.INVALID_LAYOUT, message)
    return found


def _least_copying(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Drops each that has a rival, differing only in layout, which is no worse in any way."""

    def is_no_worse(one: Candidate, other: Candidate) -> bool:
        copies_no_more = all(map(le, one.copy_passes, other.copy_passes))
        fills_no_more = _fills_b_with_zeros(one) <= _fills_b_with_zeros(other)
        mine, others = (contract_of(each.kernel).traits.math_cycles for each in (one, other))
        return copies_no_more and fills_no_more and mine <= others

    rivals: dict[object, list[Candidate]] = defaultdict(list)
    for each in candidates:
        kept = rivals[_TACTIC(each.kernel), each.transposed]
        if not any(is_no_worse(other, each) for other in kept):
            kept[:] = [*(other for other in kept if not is_no_worse(each, other)), each]
    return [each for kept in rivals.values() for each in kept]


def _fills_b_with_zeros(candidate: Candidate) -> bool:
    """Whether it reads the call's B across K, in tiles wider than B. A copy can cost less."""
    kernel, transposed, problem, _ = candidate
    traits = contract_of(kernel).traits
    if transposed:
        return not traits.a_is_k_major and problem.m < kernel.tile.m
    return not traits.b_is_k_major and problem.n < traits.tile_columns


def _cannot_cut(kernels: Sequence[Kernel], slices: int | None) -> OperandError:
    message = f"{kernels[0].operation} has no kernel here that cuts K into {slices} slices"
    if (most := max(contract_of(kernel).traits.most_slices for kernel in kernels)) > 1:
        message += f"; a cluster holds {most} at most"
    if kernels[0].cuts == "k":
        return OperandError(Status.NOT_SUPPORTED, f"{message}, since its groups already do.")
    field = "`split_k: cluster`" if kernels[0].cuts else "`split_k: parallel`"
    return OperandError(Status.NOT_SUPPORTED, f"{message}. Add one with {field}.")
