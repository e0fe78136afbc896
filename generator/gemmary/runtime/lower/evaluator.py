"""Turns a contract's and a schedule's expressions into Python functions of a problem."""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from string import Template
from typing import Any, NamedTuple, cast

from gemmary.bundle import schedule
from gemmary.bundle.contract import Program, Remark
from gemmary.bundle.expressions import FUNCTIONS, VARIABLES, operands_in, with_operand_prefix
from gemmary.errors import OperandError, Status
from gemmary.runtime.devices.device import TensorLayout
from gemmary.runtime.operands.problem import Problem, Tensor

Scope = dict[str, Any]

_WORD_CODES = {"s32": "i", "u32": "I", "s64": "q"}
_ORIENTED = {"a": "b", "b": "a", "row": "column", "column": "row"}


class Launch(NamedTuple):
    """A launch whose expressions have values. It lacks only addresses and scalars."""

    program: Program
    blocks: int
    cluster_blocks: int
    fits_device: bool
    words: bytes
    pointers: tuple[tuple[int, str, int], ...]
    """Where each lies among the parameters, its buffer, and its offset in that."""
    scalars: tuple[schedule.Scalar, ...]
    tensor_maps: tuple[tuple[int, str, int, TensorLayout] | None, ...]


class Clear(NamedTuple):
    """Zeroes some bytes of a buffer."""

    offset: int
    size: int
    buffer: str = "workspace"


Step = Launch | Clear


class Said(NamedTuple):
    """A remark whose condition held, with the values of the variables that it names."""

    text: str
    values: dict[str, int]

    def worded(self, transposed: bool = False) -> str:
        words = _ORIENTED if transposed else {word: word for word in _ORIENTED}
        return Template(self.text).safe_substitute({**self.values, **words})


class Evaluator:
    """One schedule, ready to be evaluated."""

    def __init__(self, source: schedule.Schedule) -> None:
        constants: Scope = {}
        lines = ["__steps = []", *_body(source, "_", constants)]
        notes = _remarks(source.notes, "__notes", constants)
        lines.append(f"return __steps, {source.workspace_size}, {notes}")
        self._function = _function(VARIABLES, lines, constants)
        self.for_staging = cache(lambda element: Evaluator(source.staging[element]))

    def __call__(self, problem: Problem, *rest: Any) -> tuple[list[Step], int, list[Said | None]]:
        """The steps, the workspace's size and the notes. `rest` are the variables from `slices`."""
        steps, size, notes = [], rest[-1], []
        # One share's launches end before the next one's begin, so all use the same workspace.
        for m, n, k, batch, tensors, depth in problem.shares():
            more, size, notes = self._function(tensors, m, n, k, depth, *batch, *rest)
            steps += more
        return steps, size, notes


@cache
def layout_check(
    refusals: tuple[Remark, ...], copy_passes: tuple[str, str]
) -> Callable[..., tuple[list[Said | None], tuple[int, int]]]:
    """A function of tensors, m, n and k, which evaluates those two fields of a contract."""
    constants: Scope = {}
    said = _remarks(refusals, "__refusals", constants)
    return _function("mnk", [f"return {said}, {_tuple(copy_passes)}"], constants)


def _body(source: schedule.Schedule | schedule.Loop, key: str, constants: Scope) -> Iterator[str]:
    yield from map(" = ".join, source.definitions)
    for number, step in enumerate(source.steps):
        own = f"{key}_{number}"
        if isinstance(step, schedule.Loop):
            # As a function, it keeps its variables to itself.
            yield f"def {own}(turn):"
            yield from (f"    {line}" for line in _body(step, own, constants))
            yield f"for __turn in __range({step.turns}): {own}(__turn)"
        else:
            yield f"if {step.condition}:"
            yield from (f"    {line}" for line in _step(step, own, constants))


def _step(step: schedule.Launch | schedule.Clear, key: str, constants: Scope) -> Iterator[str]:
    if isinstance(step, schedule.Clear):
        yield f"__steps.append(__Clear({step.offset}, {step.size}))"
        return
    yield from map(" = ".join, step.definitions)
    if step.refusals:
        is_refused = " or ".join(f"({each.condition})" for each in step.refusals)
        yield f"if {is_refused}: __refuse({_remarks(step.refusals, f'{key}_refusals', constants)})"
    layout, end, words = "<", 0, sorted(step.words)
    for word in words:
        layout += f"{word.at - end}x{_WORD_CODES[word.type]}"
        end = struct.calcsize(layout)
    constants[f"{key}_pack"] = struct.Struct(layout).pack
    constants[f"{key}_program"], constants[f"{key}_scalars"] = step.program, step.scalars
    fields = (
        *(f"{key}_program", step.blocks, step.cluster_blocks, step.fits_device),
        f"{key}_pack{_tuple(word.value for word in words)}",
        _tuple(_tuple((f"{at:d}", buffer, offset)) for at, buffer, offset in step.pointers),
        f"{key}_scalars",
        _tuple(map(_tensor_map, step.tensor_maps)),
    )
    yield f"__steps.append(__Launch{_tuple(fields)})"


def _tensor_map(each: schedule.TensorMap) -> str:
    geometry = map(_tuple, (each.extents, each.byte_strides, each.box))
    layout = _tuple((f"{each.element_size:d}", *geometry, f"{each.rounds_to_tf32:d}"))
    place = _tuple((f"{each.at:d}", each.buffer, each.offset, layout))
    return f"{place} if ({each.condition}) else None"


def _remarks(remarks: tuple[Remark, ...], key: str, constants: Scope) -> str:
    """A list, with a `Said` for each remark whose condition holds and None for the rest."""
    constants[key] = [remark.text for remark in remarks]
    items = []
    for number, (condition, text) in enumerate(remarks):
        names = [name for name in Template(text).get_identifiers() if name not in _ORIENTED]
        values = ", ".join(f"{name!r}: {name}" for name in names)
        items.append(f"__Said({key}[{number}], {{{values}}}) if ({condition}) else None")
    return f"[{', '.join(items)}]"


def _refuse(refusals: list[Said | None]) -> None:
    for refusal in filter(None, refusals):
        raise OperandError(Status.NOT_SUPPORTED, refusal.worded())


def _tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _function(variables: Iterable[str], lines: list[str], constants: Scope) -> Callable[..., Any]:
    """Compiles some lines. Our own names start with two underscores, and an operand's with one."""
    body = "\n    ".join(lines)
    reads = "".join(f"_{n} = __tensors.get({n!r}, __ABSENT)\n    " for n in operands_in(body))
    header = f"def __evaluate(__tensors, {', '.join(variables)}):\n    "
    scope = {"__builtins__": {}, "__ABSENT": Tensor(), "__refuse": _refuse, "__Said": Said}
    scope |= {"__Launch": Launch, "__Clear": Clear, "__range": range, **FUNCTIONS, **constants}
    body = with_operand_prefix(body, "_").replace(".outer_stride", ".batch_strides[-2]")
    exec(header + reads + body.replace(".inner_stride", ".batch_strides[-1]"), scope)
    return cast(Callable[..., Any], scope["__evaluate"])
