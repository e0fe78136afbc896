"""Prints a kernel's contract and its schedule as the bodies of C functions."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from string import Template
from typing import Any

from gemmary.bundle.contract import Program, Remark
from gemmary.bundle.schedule import Clear, Definitions, Launch, Loop, Schedule, Step
from gemmary.export.c.expressions import Scope
from gemmary.runtime.lower.evaluator import Said

_VARIABLES = {
    **{side: f"run->problem->{side}" for side in "mnk"},
    **{name: f"run->{name}" for name in ("slices", "row_tiles", "resident_clusters")},
    "depth": "run->problem->k",
    "outer": "1",
    "inner": "run->problem->batch",
    "multiprocessors": "run->library->multiprocessors",
    "workspace": "kWorkspace",
    "reserved": "0",
}
_WORDS = ("a", "b", "row", "column")
"""Those of a remark that are no variables."""
_DEFINITION = re.compile(r"const int64_t (\w+) = ")


class Printer:
    """Prints for one function's kernels, in the terms of running.h."""

    def __init__(self, tensors: Sequence[str], number_of: Callable[[Program], int]) -> None:
        """`tensors` are the schedule's names for the function's operands, in order."""
        self._tensors, self._number_of, self._counter = tensors, number_of, itertools.count()

    def refusals(self, remarks: Iterable[Remark]) -> str:
        lines = _refusals(remarks, self._scope(), "kInvalidLayout")
        return _body(["(void)run;", *lines, "return kSuccess;"])

    def schedule(self, schedule: Schedule) -> str:
        scope, self._counter = self._scope(), itertools.count()
        lines = [*self._define(schedule.definitions, scope), *self._steps(schedule.steps, scope)]
        size = f"run->workspace_size = {scope.value(schedule.workspace_size)};"
        return _body([*lines, size, "return kSuccess;"])

    def _scope(self) -> Scope:
        tensors = {name: f"run->problem->tensors[{i}]" for i, name in enumerate(self._tensors)}
        return Scope(_VARIABLES, tensors)

    def _define(self, definitions: Definitions, scope: Scope) -> Iterator[str]:
        for name, expression in definitions:
            if (value := scope.value(expression)).isdecimal():
                scope.variables[name] = value
                continue
            # A name may hold a user's word, or be defined twice. Its number sets it apart.
            scope.variables[name] = own = f"v{next(self._counter)}_{re.sub(r'[^a-z_]', '', name)}"
            yield f"const int64_t {own} = {value};"

    def _steps(self, steps: Iterable[Step], outer: Scope) -> Iterator[str]:
        for step in steps:
            scope = outer.inner()
            if isinstance(step, Loop):
                count = scope.value(step.turns)
                scope.variables["turn"] = turn = f"turn{next(self._counter)}"
                yield f"for (int64_t {turn} = 0; {turn} < ({count}); ++{turn}) {{"
                yield from self._define(step.definitions, scope)
                yield from self._steps(step.steps, scope)
            elif (condition := scope.truth(step.condition)) == "0":
                continue
            elif isinstance(step, Clear):
                yield f"if ({condition}) {{"
                yield f"queue_clear(run, {scope.value(step.offset)}, {scope.value(step.size)});"
            else:
                yield f"if ({condition}) {{"
                yield from self._define(step.definitions, scope)
                yield from _refusals(step.refusals, scope, "kNotSupported")
                yield from ("if (run->parameters) {", *self._launch(step, scope), "}")
            yield "}"

    def _launch(self, launch: Launch, scope: Scope) -> Iterator[str]:
        yield "unsigned char* const at = run->parameters;"
        yield f"memset(at, 0, {launch.program.parameter_bytes:d});"
        for at, kind, expression in launch.words:
            if (value := scope.value(expression)) != "0":
                yield f"put_{64 if kind == 's64' else 32}(at + {at:d}, {value});"
        for at, buffer, offset in launch.pointers:
            yield f"put_pointer(run, at + {at:d}, {scope.value(buffer)}, {scope.value(offset)});"
        for at, name in launch.scalars:
            yield f"put_scalar(at + {at:d}, &run->call->operands[{self._tensors.index(name)}]);"
        for each in launch.tensor_maps:
            geometry = map(scope.value, (*each.extents, *each.byte_strides, *each.box))
            place = f"at + {each.at:d}, {scope.value(each.buffer)}, {scope.value(each.offset)}"
            element = f"{each.element_size:d}, {each.rounds_to_tf32:d}"
            yield f"if ({scope.truth(each.condition)}) {{"
            yield f"const int64_t geometry[] = {{{', '.join(geometry)}}};"
            yield from (f"put_tensor_map(run, {place}, {element}, geometry);", "}")
        grid = map(scope.value, (launch.blocks, launch.cluster_blocks, launch.fits_device))
        yield f"queue_launch(run, {self._number_of(launch.program)}, {', '.join(grid)});"


def string(text: str) -> str:
    """A C literal. Two question marks could start a trigraph."""
    printable = re.sub(r"[^ -~]", " ", text)
    return json.dumps(printable).replace("?", r"\?")


def _refusals(remarks: Iterable[Remark], scope: Scope, status: str) -> Iterator[str]:
    for expression, text in remarks:
        if (condition := scope.truth(expression)) != "0":
            found = (m["named"] or m["braced"] for m in Template.pattern.finditer(text))
            names = [name for name in found if name and name not in _WORDS]
            blanks: dict[str, Any] = dict.fromkeys(names, "%lld")
            message = string(Said(text.replace("%", "%%"), blanks).worded())
            values = "".join(f", (long long)({scope.value(name)})" for name in names)
            yield f"if ({condition}) return refuse({status}, {message}{values});"


def _body(lines: Sequence[str]) -> str:
    """Indented, and without the definitions that nothing reads, of which compilers would warn."""
    kept, read, depth = [], set[str](), 1
    for line in reversed(lines):
        if (defined := _DEFINITION.match(line)) and defined[1] not in read:
            continue
        read.update(re.findall(r"\w+", line))
        depth -= line.endswith("{")
        kept.append("  " * depth + line)
        depth += line == "}"
    return "\n".join(reversed(kept))
