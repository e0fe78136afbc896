"""A kernel's launches, as data: each grid and parameter is an expression in the problem."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gemmary.bundle.contract import Program, Remark
from gemmary.bundle.expressions import Expression

Definitions = tuple[tuple[str, Expression], ...]
"""New variables, each of which may use those before it."""


class Word(NamedTuple):
    """An integer among a launch's parameters, `at` bytes from their start."""

    at: int
    type: str
    """`s32`, `u32` or `s64`."""
    value: Expression


class Pointer(NamedTuple):
    """An address among the parameters. It is null if the buffer is 0, or an absent operand's."""

    at: int
    buffer: Expression
    offset: Expression


class Scalar(NamedTuple):
    """The value of a scalar input, in 16 bytes. It is zero if the input is an array."""

    at: int
    operand: str


class TensorMap(NamedTuple):
    """A tensor map among the parameters, with the contiguous axis first. It is zero if unused."""

    at: int
    condition: Expression
    buffer: Expression
    offset: Expression
    element_size: int
    extents: tuple[Expression, ...]
    byte_strides: tuple[Expression, ...]
    box: tuple[Expression, ...]
    """What one copy covers. A row of 32, 64 or 128 bytes is swizzled."""
    rounds_to_tf32: bool


class Launch(NamedTuple):
    """One launch of a program. The rest is evaluated only if the condition holds."""

    condition: Expression
    program: Program
    definitions: Definitions
    refusals: tuple[Remark, ...]
    blocks: Expression
    cluster_blocks: Expression
    fits_device: Expression
    """Whether it should get no more blocks than the device holds at once."""
    words: tuple[Word, ...]
    pointers: tuple[Pointer, ...]
    scalars: tuple[Scalar, ...]
    tensor_maps: tuple[TensorMap, ...]


class Clear(NamedTuple):
    """Zeroes some bytes of the workspace."""

    condition: Expression
    offset: Expression
    size: Expression


class Loop(NamedTuple):
    """Some steps, once for each `turn` below the count. Its variables hide those outside it."""

    turns: Expression
    definitions: Definitions
    steps: tuple["Step", ...]


Step = Launch | Clear | Loop


class Schedule(NamedTuple):
    """All that is queued, in order, for a problem of two batch axes."""

    definitions: Definitions
    steps: tuple[Step, ...]
    workspace_size: Expression
    notes: tuple[Remark, ...]
    """For `Plan.explain`."""
    staging: Mapping[str, "Schedule"]
    """By real element: how to copy `from_real` and `from_imag` to `to_real` and `to_imag`."""

    def launches(self) -> Iterator[Launch]:
        """All of its own, which leaves out those of staging."""
        return _launches(self.steps)

    def programs(self) -> Iterator[Program]:
        """Every one that it may launch."""
        yield from (launch.program for launch in self.launches())
        for each in self.staging.values():
            yield from each.programs()


def _launches(steps: Iterable[Step]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Loop):
            yield from _launches(step.steps)
