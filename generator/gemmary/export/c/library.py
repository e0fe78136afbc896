"""Writes a header and a source file, from which C calls a bundle's kernels."""

import array
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from gemmary import __version__
from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, contract_of
from gemmary.codegen.templates import environment_for
from gemmary.errors import OperandError, suggest, unsupported
from gemmary.export.c.choices import Card, Chooser, Chosen, cards_for, is_for
from gemmary.export.c.functions import Function, functions_of
from gemmary.export.c.operands import Operand, may_leave_out_c, operands_of
from gemmary.export.c.schedules import Printer, string
from gemmary.output import GENERATED_MARK
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.facts import occupancy, usable_share
from gemmary.runtime.devices.device import DRIVER_HEADER, KernelSource
from gemmary.runtime.operands.shapes import LONGEST_SIDE

_FOLDER = Path(__file__).parent
_PARTS = ("arithmetic", "statuses", "loading", "problems", "running", "calls")
"""The handwritten parts of the source file, each of which uses those before it."""

Say = Callable[[str], None]


class _Printed(NamedTuple):
    """A kernel, for one kind of card."""

    name: str
    takes: str
    schedule: str
    facts: tuple[object, ...]
    """The numbers of calls.h's `Kernel`."""


class _Exported(NamedTuple):
    function: Function
    operands: Sequence[Operand]
    choices: Sequence[tuple[object, ...]]
    """The members of calls.h's `Choice`."""


def c_files(source: KernelSource, rows: Sequence[Row], name: str, say: Say) -> dict[str, str]:
    """The two files' text, by name. `say` hears of each operation and row that is left out."""
    parts = [DRIVER_HEADER, *(_FOLDER / f"{part}.h" for part in _PARTS)]
    texts = [part.read_text(encoding="utf-8") for part in parts]
    environment = _environment()
    templates = {f"{name}.{x}": environment.get_template(f"library.{x}.j2") for x in "hc"}
    context: dict[str, Any] = {
        "prefix": name,
        "mark": GENERATED_MARK.decode(),
        "version": __version__,
    }
    context |= {"parts": texts, "longest_side": LONGEST_SIDE}
    bare = "".join(each.render(context | _Tables(source).context()) for each in templates.values())
    if not (functions := list(functions_of(source, name, set(re.findall(r"\w+", bare)), say))):
        raise unsupported("The bundle has no operation that can be exported to C.")
    _check_rows(source, functions, rows, say)

    tables = _Tables(source, cards_for(source, functions))
    for function in functions:
        own = [row for row in rows if is_for(function, row)]
        tables.add(function, list(operands_of(function, name)), own, partial(_say_refused, say))
    return {file: each.render(context | tables.context()) for file, each in templates.items()}


def _check_rows(
    source: KernelSource, functions: Sequence[Function], rows: Sequence[Row], say: Say
) -> None:
    unused = [row for row in rows if not any(is_for(function, row) for function in functions)]
    causes = []
    for row in unused:
        what = " ".join(filter(None, (row.operation, row.element, row.math, row.cuts)))
        causes.append(f"The workload has {what}, which is not among the exported operations.")
        if row.operation not in source.signatures:
            causes[-1] += f" {suggest(row.operation, source.signatures)}."
    if rows and len(unused) == len(rows):
        raise unsupported(causes[0])
    for cause in dict.fromkeys(causes):
        say(cause)


def _say_refused(say: Say, row: Row, refusal: OperandError) -> None:
    say(f"No kernel is chosen for {row.operation} at {row.m}x{row.n}x{row.k}: {refusal}")


class _Tables:
    """The source file's programs, kernels and choices, each once."""

    def __init__(self, source: KernelSource, cards: Sequence[Card] = ()) -> None:
        self._source, self._cards = source, cards
        self._programs: dict[tuple[int, Program], int] = {}
        self._clustered: set[Program] = set()
        self._kernels: dict[tuple[int, str], _Printed] = {}
        self._exported: list[_Exported] = []

    def add(
        self,
        function: Function,
        operands: Sequence[Operand],
        rows: Sequence[Row],
        on_refused: Callable[[Row, OperandError], None],
    ) -> None:
        choices = [
            self._choice(number, chosen, operands)
            for number, card in enumerate(self._cards)
            for chosen in Chooser(self._source, function, card.properties).choose(rows, on_refused)
        ]
        self._exported.append(_Exported(function, operands, list(dict.fromkeys(choices))))

    def context(self) -> dict[str, Any]:
        cubins: dict[bytes, int] = {}
        programs = []
        for card, program in self._programs:
            cubin = self._source.cubin(program.name, self._cards[card].properties.targets)
            number = cubins.setdefault(cubin, len(cubins))
            programs.append((card, program, number, program in self._clustered))
        return {
            "cards": self._cards,
            "cubins": cubins,
            "programs": programs,
            "kernels": self._kernels.values(),
            "exported": self._exported,
            "most_operands": max((len(each.operands) for each in self._exported), default=0),
            "most_bytes": max((each.parameter_bytes for _, each in self._programs), default=0),
        }

    def _choice(self, card: int, chosen: Chosen, operands: Sequence[Operand]) -> tuple[object, ...]:
        (m, n, k, batch, tensors, _), (kernel, transposed, slices, row_tiles, _) = chosen
        if (key := (card, kernel.name)) not in self._kernels:
            self._kernels[key] = self._printed(card, kernel, [each.tensor for each in operands])
        layouts = (int(tensors[name].row_alignment > 0) for name in "ab")
        address, cuts = f"&kernel{list(self._kernels).index(key)}", (slices, row_tiles)
        return address, card, m, n, k, math.prod(batch), *layouts, int(transposed), *cuts

    def _printed(self, card: int, kernel: Kernel, tensors: Sequence[str]) -> _Printed:
        def number_of(program: Program) -> int:
            return self._programs.setdefault((card, program), len(self._programs))

        contract, schedule = contract_of(kernel), self._source.schedule(kernel)
        for launch in schedule.launches():
            if launch.fits_device != "0" and launch.cluster_blocks not in ("1", "2"):
                self._clustered.add(launch.program)
        printer, size = Printer(tensors, number_of), kernel.cluster.row * kernel.cluster.column
        blocks, _ = occupancy(kernel, self._cards[card].properties)
        facts = contract.traits.tile_depth, size, blocks, float(usable_share(size))
        bodies = printer.refusals(contract.refusals), printer.schedule(schedule)
        return _Printed(kernel.name, *bodies, facts)


def _environment() -> jinja2.Environment:
    environment = environment_for(_FOLDER)
    environment.filters.update(comment=_comment, string=string, words=_words)
    environment.globals.update(may_leave_out_c=may_leave_out_c)
    return environment


def _comment(text: str) -> str:
    """Lines of `//`. A backslash, or the trigraph for one, would carry it on to the next line."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    lines = textwrap.wrap(re.sub(r"\?(?=\?)", "? ", printable), 96)
    return "\n".join(f"// {line}" + "." * line.endswith("\\") for line in lines)


def _words(cubin: bytes) -> Iterator[str]:
    """Lines of 64-bit words, which compile sooner than bytes do and are aligned."""
    words = array.array("Q", cubin + bytes(-len(cubin) % 8))
    for start in range(0, len(words), 16):
        yield "".join(f"{word:#x}," if word else "0," for word in words[start : start + 16])
