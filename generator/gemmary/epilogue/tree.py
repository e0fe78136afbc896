"""Expressions, and the epilogue that they make up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gemmary.epilogue.functions import Function
from gemmary.hardware.elements import ELEMENTS


@dataclass(frozen=True)
class Number:
    value: int | float | complex


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple["Expression", ...]


Expression = Number | Name | Call

PREDECLARED_INPUTS = {"alpha": "scalar", "beta": "scalar", "c": "matrix"}
LIMITS = ("d_min", "d_max")
INDICES = ("row", "column")
HALVES = ("acc_left", "acc_right")


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)


@dataclass(frozen=True)
class Output:
    value: Expression
    shape: str = "matrix"
    rule: str = ""
    """How it is reduced, unless it is a matrix."""


@dataclass(frozen=True)
class Epilogue:
    """A parsed epilogue: its inputs, named expressions, D and other outputs."""

    inputs: Mapping[str, str]
    """The shape of each, by name."""
    declared_elements: Mapping[str, str]
    let: Mapping[str, Expression]
    d: Expression
    outputs: Mapping[str, Output]
    formula: str
    conjugates: tuple[str, ...]
    """Which of `a` and `b` enter `acc` as their conjugates."""

    @property
    def trees(self) -> tuple[Expression, ...]:
        return (*self.let.values(), self.d, *(each.value for each in self.outputs.values()))

    def terms(self) -> Iterator[Expression]:
        for expression in self.trees:
            yield from walk(expression)

    @cached_property
    def built_ins(self) -> frozenset[str]:
        """The names that it uses and that are not the user's own."""
        used = {term.name for term in self.terms() if isinstance(term, Name)}
        return frozenset(used - {*self.inputs, *self.let})

    @property
    def halves(self) -> int:
        """How many of B's columns go into each of D's."""
        return 2 if self.built_ins.intersection(HALVES) else 1

    @cached_property
    def effort(self) -> int:
        """About how many instruction slots each element of D takes, beyond storing it."""
        calls = sum(term.function.effort for term in self.terms() if isinstance(term, Call))
        return calls + 6 * self.matrices + 3 * len(self.outputs)

    @property
    def matrices(self) -> int:
        """How many matrices of the user's own it reads or writes."""
        shapes = [shape for name, shape in self.inputs.items() if name != "c"]
        return [*shapes, *(each.shape for each in self.outputs.values())].count("matrix")

    def limits(self, output: str) -> dict[str, float]:
        """The finite range of D's element, under the names that the user has left free."""
        values = (ELEMENTS[output].lowest, ELEMENTS[output].highest)
        taken = {*self.inputs, *self.let}
        return {name: v for name, v in zip(LIMITS, values, strict=True) if name not in taken}

    @property
    def is_symmetric(self) -> bool:
        """Whether it treats rows and columns alike, and so also suits the transposed problem."""
        shapes = {*self.inputs.values(), *(output.shape for output in self.outputs.values())}
        return shapes <= {"scalar", "matrix"} and self.built_ins.isdisjoint(INDICES + HALVES)

    @property
    def stacks_rows(self) -> bool:
        """Whether a batch of A's matrices, stacked as one, gives the same results stacked."""
        shapes = {output.shape for output in self.outputs.values()}
        return shapes <= {"matrix", "per_row"} and "row" not in self.built_ins
