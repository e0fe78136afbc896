"""Chooses a function's kernels for each kind of card, as a call from Python would."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

from gemmary.bundle.records import contract_of
from gemmary.errors import OperandError
from gemmary.export.c.functions import Function
from gemmary.export.c.operands import may_leave_out_c
from gemmary.hardware.architectures import ARCHITECTURES, targets_for
from gemmary.profiler.workload import Row
from gemmary.runtime.arrays.spec import dense_spec
from gemmary.runtime.call import Call
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import DeviceProperties, KernelSource
from gemmary.runtime.lower.evaluator import layout_check
from gemmary.runtime.operands.checks import Operands
from gemmary.runtime.operands.problem import Problem
from gemmary.runtime.operands.shapes import RowGroups, Shape

USUAL_ROWS, USUAL_SIDE, USUAL_GROUPS = (16, 4096), 4096, 8
"""The sizes for a function that the workload does not name."""


class Card(NamedTuple):
    """Some capabilities whose cards can run the same kernels, and the best known of those cards."""

    capabilities: tuple[int, ...]
    properties: DeviceProperties


class Chosen(NamedTuple):
    """How to compute one problem."""

    problem: Problem
    choice: Choice


def cards_for(source: KernelSource, functions: Sequence[Function]) -> list[Card]:
    """The kinds of card that can run any of the functions."""
    operations = dict.fromkeys(function.signature.name for function in functions)
    built = {
        target: {kernel.name for name in operations for kernel in source.kernels(name, [target])}
        for target in ARCHITECTURES
    }
    kinds: dict[tuple[tuple[str, ...], int], list[str]] = {}
    for name, arch in ARCHITECTURES.items():
        if targets := tuple(each for each in targets_for(arch.capability) if built[each]):
            kinds.setdefault((targets, arch.shared_bytes), []).append(name)
    cards = []
    for (targets, shared_bytes), names in kinds.items():
        first = ARCHITECTURES[names[0]]
        # C does not ask a card's name, so all of one kind follow the tuning of one of them.
        tuned = (each.card for each in source.tuning.choices if each.kernel in built[targets[0]])
        facts = first.capability, first.multiprocessors, shared_bytes, targets
        capabilities = tuple(ARCHITECTURES[name].capability for name in names)
        cards.append(Card(capabilities, DeviceProperties(next(tuned, first.name), *facts)))
    return cards


def is_for(function: Function, row: Row) -> bool:
    """A cell that is left empty suits every variant."""
    asked = {"element": row.element, "math": row.math, "cuts": function.cuts and row.cuts}
    suits = all(not value or function.fields[name] == value for name, value in asked.items())
    return row.operation == function.signature.name and suits


class Chooser:
    """Chooses for one function on one card."""

    def __init__(self, source: KernelSource, function: Function, card: DeviceProperties) -> None:
        # Choosing asks nothing else of a device.
        self._device: Any = SimpleNamespace(properties=card)
        self._table = KernelTable(function.signature.name, source, lambda _: self._device)
        self._function = function

    def choose(
        self, rows: Sequence[Row], on_refused: Callable[[Row, OperandError], None]
    ) -> list[Chosen]:
        """For the rows, or else for the usual sizes; and for any problem that those cannot take."""
        chosen = []
        for row in rows:
            try:
                chosen.append(self._chosen(self._call(row)))
            except OperandError as refusal:
                on_refused(row, refusal)
        for row in () if chosen else self._usual_rows():
            with suppress(OperandError):
                chosen.append(self._chosen(self._call(row)))
        for row in self._odd_rows():
            with suppress(OperandError):
                call = self._call(row)
                if not any(_takes(each.choice, call.problem) for each in chosen):
                    chosen.append(self._chosen(call))
        return chosen

    def _chosen(self, call: Call) -> Chosen:
        return Chosen(call.problem, call.lower(call.choose()).choice)

    def _usual_rows(self) -> Iterator[Row]:
        function = self._function
        layouts = dict.fromkeys((each.layout_a, each.layout_b) for each in function.kernels)
        for m, (of_a, of_b) in itertools.product(USUAL_ROWS, layouts):
            n = m if function.signature.triangle else USUAL_SIDE
            batch = USUAL_GROUPS if function.cuts else 1
            yield Row(m, n, USUAL_SIDE, batch, layout_a=of_a, layout_b=of_b)

    def _odd_rows(self) -> Iterator[Row]:
        """Some kernels take B's halves only in certain multiples. Any other takes every size."""
        if self._function.signature.columns_per_output > 1:
            sides = (USUAL_SIDE + 2**bit for bit in range(7))
            for side, layout in itertools.product(sides, ("row", "col")):
                yield replace(next(self._usual_rows()), m=side, n=2 * side, layout_b=layout)

    def _call(self, row: Row) -> Call:
        """On dense arrays, with every input but a c that may be left out."""
        function, first = self._function, self._function.kernels[0]
        signature, batch = function.signature, (row.batch,) * (row.batch > 1 or bool(function.cuts))
        of_a, of_b = () if function.cuts else batch, () if function.cuts == "k" else batch
        of_d = (RowGroups if function.cuts == "rows" else Shape)(
            batch, row.m, row.n // signature.columns_per_output
        )
        shapes = {"a": (*of_a, row.m, row.k), "b": (*of_b, row.k, row.n)}
        for name, kind in signature.inputs.items():
            if kind != "scalar" and (name != "c" or row.beta or not may_leave_out_c(function)):
                shapes[name] = of_d.of(kind)
        layouts = {"a": row.layout_a or first.layout_a, "b": row.layout_b or first.layout_b}
        specs = {
            name: dense_spec(function.elements[name], shape, layouts.get(name) == "col")
            for name, shape in shapes.items()
        }
        specs |= {"offsets": dense_spec("s32", batch)} if function.cuts else {}
        options: dict[str, Any] = function.fields | {"layout_d": first.layout_d}
        options |= {"split_k_slices": row.split_k_slices} if row.split_k_slices else {}
        return Call(self._table, Operands((), specs, options, [], {}, []), self._device)


def _takes(choice: Choice, problem: Problem) -> bool:
    contract = contract_of(choice.kernel)
    m, n, k, _, tensors, _ = problem.transposed() if choice.transposed else problem
    refusals, _ = layout_check(contract.refusals, contract.copy_passes)(tensors, m, n, k)
    return not any(refusals)
