"""Collects a schedule: its variables, its scratch memory and its launches."""

from collections.abc import Mapping, Sequence
from typing import Any

from gemmary.bundle.contract import Remark
from gemmary.bundle.expressions import Expression
from gemmary.bundle.schedule import (
    Clear,
    Launch,
    Loop,
    Pointer,
    Scalar,
    Schedule,
    Step,
    TensorMap,
    Word,
)
from gemmary.catalog.launches.grids import cuts_words
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.tensors import WIDEST_ACCESS, Tensor, choice, term
from gemmary.catalog.launches.tiling import TOO_MANY_JOBS, Tiling, tiling_words
from gemmary.catalog.launches.wrapping import wrap_words
from gemmary.hardware.architectures import CACHE_LINE


class Writer:
    """A schedule in the making."""

    def __init__(self) -> None:
        self._definitions: dict[str, Expression] = {}
        self._steps: list[Step] = []
        self._notes: list[Remark] = []
        self._used = "reserved"

    def schedule(self, staging: Mapping[str, Schedule]) -> Schedule:
        definitions, steps = tuple(self._definitions.items()), tuple(self._steps)
        return Schedule(definitions, steps, self._used, tuple(self._notes), staging)

    def let(self, name: str, value: Expression) -> Expression:
        """Defines a variable, and returns its name."""
        self._definitions[name] = value
        return name

    def named(self, name: str, tensor: Tensor) -> Tensor:
        """The same tensor, with a variable for each expression that several words repeat."""
        repeated = ("columns", "row_stride", "outer_stride", "inner_stride", "row_alignment")
        facts: dict[str, Any] = {f: self.let(f"{name}_{f}", getattr(tensor, f)) for f in repeated}
        return tensor._replace(**facts)

    def note(self, condition: Expression, text: str) -> None:
        self._notes.append(Remark(condition, text))

    def reserve(self, name: str, condition: Expression, size: Expression) -> Tensor:
        """Bytes of the workspace, if the condition holds. Otherwise it has no buffer."""
        start = self._used
        end = f"round_up({start} + max(1, {size}), {CACHE_LINE}) if {condition} else {start}"
        self._used = self.let(f"{name}_end", end)
        return Tensor(1, "1", "1", choice(condition, "workspace", "0"), start, "1", "1", "0", "0")

    def scratch(
        self,
        name: str,
        condition: Expression,
        element_size: int,
        sides: tuple[Expression, Expression],
        batch: tuple[Expression, Expression] = ("outer", "inner"),
    ) -> Tensor:
        """Row-major matrices in the workspace, whose rows suit any access."""
        rows, columns = map(term, sides)
        line = f"{columns} * {element_size}"
        unit = f"{CACHE_LINE} if {line} > 1024 else {WIDEST_ACCESS}"
        pitch = self.let(
            f"{name}_pitch", choice(condition, f"round_up({line}, {unit}) // {element_size}", "0")
        )
        each, (outer, inner) = f"{rows} * {pitch}", batch
        place = self.reserve(name, condition, f"{each} * {outer} * {inner} * {element_size}")
        return place._replace(
            element_size=element_size,
            rows=rows,
            columns=columns,
            row_stride=pitch,
            outer_stride=f"({each} * {inner} if {outer} > 1 else 0)",
            inner_stride=f"({each} if {inner} > 1 else 0)",
            row_alignment=str(WIDEST_ACCESS),
        )

    def clear(self, condition: Expression, place: Tensor, size: Expression) -> None:
        self._steps.append(Clear(condition, place.offset, size))

    def repeat(self, turns: Expression, body: "Writer") -> None:
        """Adds a loop of another writer's variables and steps, which reserve no memory."""
        self._steps.append(Loop(turns, tuple(body._definitions.items()), tuple(body._steps)))

    def launch(
        self,
        condition: Expression,
        prototype: Prototype,
        tensors: Mapping[str, Tensor],
        sides: Sequence[Expression],
        tiling: Tiling,
        blocks: Expression,
        cluster_blocks: Expression = "1",
        fits_device: Expression = "0",
    ) -> None:
        """Adds a launch, whose fields take their tensors by name. `sides` are its m, n and k."""
        words: list[Word] = []
        pointers: list[Pointer] = []
        scalars: list[Scalar] = []
        maps: list[TensorMap] = []
        for field in prototype.fields:
            if field.kind == "problem":
                words += (Word(field.offset + 4 * i, "s32", side) for i, side in enumerate(sides))
            elif field.kind == "tiling":
                words += tiling_words(field.offset)
            elif field.kind == "cuts":
                words += cuts_words(field)
            elif field.kind == "wrap":
                words += wrap_words(field)
            elif field.kind == "count":
                words.append(Word(field.offset, "s32", field.name))
            elif field.kind == "scalar":
                name = field.operand
                pointers.append(Pointer(field.offset, f"{name}.buffer", f"{name}.offset"))
                scalars.append(Scalar(field.offset + 8, name))
            elif field.kind == "indices":
                if array := tensors.get(field.operand):
                    pointers.append(Pointer(field.offset, array.buffer, array.offset))
                    words += array.index_words(field)
            elif field.kind == "tensor_map":
                maps.append(tensors[field.operand].seen_by(field).tensor_map(field))
            else:
                tensor = tensors[field.operand].seen_by(field)
                pointers.append(Pointer(field.offset, tensor.buffer, tensor.offset))
                if field.kind == "matrix":
                    words += tensor.words(field)
        self._steps.append(
            Launch(
                condition,
                prototype.program,
                tiling.definitions(),
                (TOO_MANY_JOBS,),
                blocks,
                cluster_blocks,
                fits_device,
                tuple(words),
                tuple(pointers),
                tuple(scalars),
                tuple(maps),
            )
        )


def blocks_for_warps(prototype: Prototype) -> Expression:
    """The grid of a program in which each warp takes one tile."""
    return f"ceil_div(tile_count, {prototype.program.threads // 32})"
