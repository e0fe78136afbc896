"""Expressions, and the epilogue that they make up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gemmary.epilogue.functions import Function
from gemmary.epilogue.names import BUILT_INS, SUMS, WHOLE
from gemmary.epilogue.reductions import Rule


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

AXES: dict[str, tuple[str, ...]] = {
    "matrix": ("row", "column"),
    "per_row": ("row",),
    "per_column": ("column",),
    "scalar": (),
}
"""Those of D along which an input or output of each shape varies."""
# How often a value is computed for each element of D, by the number of axes that it varies along.
_SHARES = (0, 1 / 4, 1)


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)


@dataclass(frozen=True)
class Output:
    value: Expression
    shape: str = "matrix"
    rule: Rule | None = None
    """How it is reduced, unless it is a matrix."""


@dataclass(frozen=True)
class KReduction:
    """An output that the mainloop gives: the sums of A's rows, or of B's columns."""

    operand: str
    element: str

    @property
    def shape(self) -> str:
        return "per_row" if self.operand == "a" else "per_column"


@dataclass(frozen=True)
class Epilogue:
    """A parsed epilogue: its inputs, named expressions, D and other outputs."""

    inputs: Mapping[str, str]
    """The shape of each, by name."""
    declared_elements: Mapping[str, str]
    let: Mapping[str, Expression]
    d: Expression | None
    """None if nothing is stored in D."""
    outputs: Mapping[str, Output]
    formula: str
    conjugates: tuple[str, ...]
    """Which of `a` and `b` enter `acc` as their conjugates."""
    k_reduction: KReduction | None = None
    """Only a backward pass declares one."""

    @property
    def results(self) -> Mapping[str, Output]:
        """Any D, as `out`, and the other outputs."""
        return self.outputs if self.d is None else {"out": Output(self.d), **self.outputs}

    @property
    def only_reduces(self) -> bool:
        """Whether it stores nothing of size m by n."""
        return all(each.rule for each in self.results.values())

    @property
    def trees(self) -> tuple[Expression, ...]:
        return (*self.let.values(), *(each.value for each in self.results.values()))

    def terms(self) -> Iterator[Expression]:
        for expression in self.trees:
            yield from walk(expression)

    @cached_property
    def built_ins(self) -> frozenset[str]:
        """The names that it uses and that are not the user's own."""
        used = {term.name for term in self.terms() if isinstance(term, Name)}
        return frozenset(used - {*self.inputs, *self.let})

    @property
    def sum_names(self) -> tuple[str, ...]:
        """Its name for each of the sums behind an element of D."""
        return next((names for names in SUMS if self.built_ins.intersection(names)), WHOLE)

    @property
    def columns_per_output(self) -> int:
        """How many of B's columns go into each of D's."""
        return len(self.sum_names)

    @property
    def counted_axes(self) -> set[str]:
        """Those along which it uses a position or a size: `row`, `column`, or neither."""
        return {BUILT_INS[name].axis for name in self.built_ins & BUILT_INS.keys()} - {""}

    @cached_property
    def effort(self) -> int:
        """About how many instruction slots each element of D takes, beyond storing it."""
        axes = {name: {*AXES[shape]} for name, shape in self.inputs.items()}
        axes |= {name: {BUILT_INS[name].axis} - {""} for name in self.built_ins & BUILT_INS.keys()}
        axes |= {name: {*AXES["matrix"]} for name in self.built_ins.intersection(self.sum_names)}

        def axes_of(tree: Expression) -> set[str]:
            return {axis for t in walk(tree) if isinstance(t, Name) for axis in axes[t.name]}

        for name, tree in self.let.items():
            axes[name] = axes_of(tree)
        calls = sum(
            term.function.effort * _SHARES[len(axes_of(term))]
            for term in self.terms()
            if isinstance(term, Call)
        )
        outputs = sum(2 + (each.rule.effort if each.rule else 1) for each in self.outputs.values())
        return round(calls) + 6 * self.matrices + outputs

    @property
    def matrices(self) -> int:
        """How many matrices of the user's own it reads or writes."""
        shapes = [shape for name, shape in self.inputs.items() if name != "c"]
        return [*shapes, *(each.shape for each in self.outputs.values())].count("matrix")

    @property
    def stored(self) -> list[str]:
        """The outputs besides D that are matrices."""
        return [name for name, output in self.outputs.items() if not output.rule]

    @property
    def is_symmetric(self) -> bool:
        """Whether it treats rows and columns alike, and so also suits the transposed problem."""
        shapes = {*self.inputs.values(), *(output.shape for output in self.outputs.values())}
        return shapes <= {"scalar", "matrix"} and self.sum_names == WHOLE and not self.counted_axes

    @property
    def stacks_rows(self) -> bool:
        """Whether a batch of A's matrices, stacked as one, gives the same results stacked."""
        shapes = {output.shape for output in self.outputs.values()}
        return shapes <= {"matrix", "per_row"} and "row" not in self.counted_axes
