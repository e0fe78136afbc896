"""A checked call with no addresses, and its way through choosing and lowering."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gemmary.bundle.contract import Program
from gemmary.bundle.records import contract_of
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.choose.facts import occupancy
from gemmary.runtime.choose.groups import typical_problem
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import Device
from gemmary.runtime.lower.evaluator import Clear, Said, Step
from gemmary.runtime.lower.staging import Staging, whole_elements
from gemmary.runtime.operands.arguments import RIGHT, owner_of
from gemmary.runtime.operands.checks import Operands
from gemmary.runtime.operands.groups import cuts_of, grouped_shape
from gemmary.runtime.operands.problem import Problem, describe_problem
from gemmary.runtime.operands.shapes import (
    check_square,
    columns_per_output,
    product_shape,
    result_specs,
)


class Outline:
    """A call's variant and the specs of its results. Its sizes may be symbolic."""

    def __init__(self, table: KernelTable, operands: Operands, device: Device) -> None:
        self.table, self.operands, self.device = table, operands, device
        self.signature, options = table.signature, operands.options
        self.specs = {n: spec.logical() for n, spec in operands.specs.items() if n != "workspace"}
        a, b = self.specs["a"].shape, self.specs["b"].shape
        if self.signature.is_grouped:
            self.shape = grouped_shape(self.signature, self.specs)
            options = {**options, "cuts": cuts_of(self.specs)}
        else:
            self.shape = product_shape(a, b, columns_per_output(self.signature, self.specs))
        if self.signature.triangle:
            check_square(self.signature, self.shape)
        untyped = (RIGHT, *self.signature.indices)
        elements = tuple(
            each for each in whole_elements(self.specs).items() if owner_of(each[0]) not in untyped
        )
        self.variant_key = elements, tuple(options.items())
        self.variant = variant = table.variant(device.properties, *self.variant_key)
        layout = options.get("layout_d", variant.kernels[0].layout_d)
        self.results = result_specs(
            self.signature, self.shape, operands.specs, variant.elements, layout
        )
        """Any D, as `out`, and the other outputs."""


class Call(Outline):
    """An outline of a call on real arrays, with the problem that it poses and the candidates."""

    def __init__(self, table: KernelTable, operands: Operands, device: Device) -> None:
        super().__init__(table, operands, device)
        self.staging = staging = Staging(self.specs)
        specs = {name: spec.logical() for name, spec in self.results.items()} | staging.specs
        self.problem = describe_problem(self.signature, self.shape, specs, staging.offsets)
        self.candidates = None if self.problem.is_empty else self.variant.candidates(self.typical)

    @property
    def typical(self) -> Problem:
        """The problem that a kernel is chosen for. That is its own, unless it has groups."""
        cuts = self.variant.kernels[0].cuts
        return typical_problem(self.problem, cuts) if cuts else self.problem

    @property
    def updated(self) -> list[str]:
        """The given results that it writes only in part, so that a copy must start as they are."""
        is_scattered = self.signature.is_grouped and "scatter" in self.specs
        names = ["out"] if is_scattered else []
        return [each for each in self.specs if owner_of(each) in (*names, *self.signature.halved)]

    @property
    def takes_any_rows(self) -> bool:
        """Whether nothing in its problem but m depends on A's rows, if those are evenly spaced."""
        a, b = self.specs["a"], self.specs["b"]
        is_one_matrix = len(b.shape) == 2 and (len(a.shape) == 2 or self.signature.stacks_rows)
        is_fixed = self.problem.is_empty or self.signature.triangle
        are_rows = not any(each.is_column_major or each.packing for each in self.results.values())
        return is_one_matrix and are_rows and not (self.staging.offsets or is_fixed)

    def with_rows(self, specs: Mapping[str, ArraySpec]) -> "Call":
        """The same call on arrays of other rows, with no check made again.

        It can be chosen for and lowered. Its key, `specs` and `shape` are still the first call's.
        """
        # copy.copy would take ten times as long.
        call, rows = object.__new__(Call), specs["a"].shape[:-1]
        vars(call).update(vars(self))
        (key, given, *rest), (_, *sides) = self.operands, self.problem
        call.operands, call.results = (
            Operands._make((key, {**given, **specs}, *rest)),
            {**self.results},
        )
        call.problem = Problem._make((math.prod(rows), *sides))
        for name, spec in self.results.items():
            if self.signature.kind_of(name) in ("matrix", "per_row"):
                shape = rows + spec.shape[len(rows) :]
                call.results[name] = specs.get(name) or dense_spec(spec.element, shape)
        return call

    def choose(self) -> Choice:
        if self.candidates is None:
            return Choice(first := self.variant.kernels[0], contract_of(first).transposed, 1)
        tuned = self.candidates.tuned(typical := self.typical, self.table.source.tuning)
        return tuned or self.candidates.cheapest(typical.m)

    def admit(self, choice: Choice) -> None:
        """Raises if it is too much work for its device."""
        m, n, k, batch, *_ = self.problem
        m, n = (n, m) if choice.transposed else (m, n)
        count = 1 if self.signature.is_grouped else math.prod(batch)
        self.device.admit(m, n, k, count, choice.kernel.tile)

    def lower(self, choice: Choice) -> "Lowered":
        """Evaluates the chosen kernel's schedule."""
        kernel, card, staging = choice.kernel, self.device.properties, self.staging
        problem = self.problem.transposed() if choice.transposed else self.problem
        evaluate, (_, clusters) = self.table.evaluator(kernel), occupancy(kernel, card)
        facts = choice.slices, choice.row_tiles, card.multiprocessors, clusters
        steps, size, notes = evaluate(problem, *facts, "workspace", staging.size)
        if staging.offsets:
            steps = staging.surround(steps, evaluate, self.results, self.updated)
        for name in self.signature.halved:
            if name not in self.specs and (spec := self.results[name]).size:
                steps.insert(0, Clear(0, spec.size * ELEMENTS[spec.element].size, name))
        return Lowered(choice, steps, size, notes)


class Lowered(NamedTuple):
    """All that a call queues, with no addresses yet."""

    choice: Choice
    steps: list[Step]
    workspace_size: int
    notes: list[Said | None]

    def programs(self) -> list[Program]:
        return [step.program for step in self.steps if not isinstance(step, Clear)]
