"""Expressions, and the epilogue that they make up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gemmary.epilogue.functions import Function
from gemmary.hardware.elements import ELEMENTS


@dataclass(frozen=True)
class Number:
    value: int | float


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


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)


@dataclass(frozen=True)
class Epilogue:
    inputs: Mapping[str, str]
    """The shape of each, by name."""
    declared_elements: Mapping[str, str]
    let: Mapping[str, Expression]
    d: Expression
    formula: str

    def terms(self) -> Iterator[Expression]:
        for expression in (*self.let.values(), self.d):
            yield from walk(expression)

    def limits(self, output: str) -> dict[str, float]:
        """The finite range of D's element, under the names that the user has left free."""
        values = (ELEMENTS[output].lowest, ELEMENTS[output].highest)
        taken = {*self.inputs, *self.let}
        return {name: v for name, v in zip(LIMITS, values, strict=True) if name not in taken}

    @property
    def is_symmetric(self) -> bool:
        """Whether it treats rows and columns alike, and so also suits the transposed problem."""
        return all(shape in ("scalar", "matrix") for shape in self.inputs.values())
