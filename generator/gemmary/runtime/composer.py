"""Lays a candidate out as launches over one workspace."""

import math
from dataclasses import replace

from gemmary.bundle.contract import DECOMPOSED_RUN, Field
from gemmary.bundle.records import helpers_of, product_of
from gemmary.hardware.coords import GemmCoord, MatrixCoord, ceil_div, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.candidates import Candidate
from gemmary.runtime.device import Card
from gemmary.runtime.matrix import WIDEST_ACCESS, Matrix
from gemmary.runtime.problem import Problem
from gemmary.runtime.steps import Clearing, Step
from gemmary.runtime.tiling import Tiling, resident_clusters, sum_bytes, tile_problem

_CACHE_LINE = 128
_RESIDENT_REDUCING_WARPS = 32


class Composer:
    def __init__(self, candidate: Candidate, card: Card, reserved: int) -> None:
        """The first `reserved` bytes of the workspace are not its own."""
        self._candidate, self._kernel, self._card = candidate, candidate.kernel, card
        self.steps: list[Step | Clearing] = []
        self.workspace_size = reserved
        self._contract = product_of(self._kernel).contract
        self._reductions = [field for field in self._contract.fields if field.reduces_to]
        for part in candidate.problem.launchable_parts() if candidate.problem.batch_count else ():
            # One part's launches end before the next one's begin, so they share the workspace.
            self._used = reserved
            for field in candidate.repacked:
                part = (self._decompose if field.decomposed else self._repack)(part, field)
            # An empty D still has reductions: of nothing.
            is_empty = part.size.mn.product() == 0
            self._fold(self._with_parts(part, (1, 1)) if is_empty else self._multiply(part))

    def _reserve(self, size: int) -> int:
        offset, self._used = self._used, round_up(self._used + max(1, size), _CACHE_LINE)
        self.workspace_size = max(self.workspace_size, self._used)
        return offset

    def _scratch_matrix(self, element: str, sides: MatrixCoord, batch: tuple[int, ...]) -> Matrix:
        size = ELEMENTS[element].size
        row_bytes = sides.column * size
        pitch = round_up(row_bytes, _CACHE_LINE if row_bytes > 1024 else WIDEST_ACCESS) // size
        each = sides.row * pitch
        strides = tuple(each * math.prod(batch[i + 1 :]) * (n > 1) for i, n in enumerate(batch))
        offset = self._reserve(each * math.prod(batch) * size)
        return Matrix(
            "workspace", element, sides.row, sides.column, pitch, 1, strides, offset=offset
        )

    def _repack(self, part: Problem, field: Field) -> Problem:
        original = part.matrices[field.operand].seen_by(field)
        sides, size = MatrixCoord(original.rows, original.columns), original.element_size
        batch = part.stored_batch(field.operand)
        # Contiguous halves of B are copied apart, so that the right one starts aligned.
        is_halved = part.right_half > 0 and field.name == "b" and not field.transposed
        width = part.right_half if is_halved else sides.column
        spacing = round_up(width, WIDEST_ACCESS) if is_halved else 0
        copy = self._scratch_matrix(
            original.element, MatrixCoord(sides.row, spacing + width), batch
        )
        transposes = abs(original.row_stride) < abs(original.column_stride)
        vectors = MatrixCoord(sides.row, ceil_div(width, WIDEST_ACCESS // size))
        tiling = Tiling(vectors, batch, group_rows=min(16, sides.row) if transposes else 1)
        program = helpers_of(self._kernel)[f"repack_{field.operand}"]
        for half in range(1 + is_halved):
            matrices = {
                "original": original.from_column(half * width),
                "copy": copy.from_column(half * spacing),
            }
            problem = Problem(GemmCoord(sides.row, width, 0), batch, matrices)
            warps = ceil_div(tiling.jobs, 32)
            self.steps.append(Step(program, problem, tiling.pack(), warps, persistent=True))
        return replace(_with_copy(part, field, copy), right_half=spacing or part.right_half)

    def _decompose(self, part: Problem, field: Field) -> Problem:
        """Into the form of csrc_templates/layout/decomposed.cuh."""
        original = part.matrices[field.operand].seen_by(field)
        batch, size = part.stored_batch(field.operand), original.element_size
        lines, runs = original.rows * size // 4, ceil_div(original.columns, DECOMPOSED_RUN)
        matrices = {
            "original": original,
            "transposed": original.transposed(),
            "copy": self._scratch_matrix("f32", MatrixCoord(lines, runs * DECOMPOSED_RUN), batch),
            "scales": self._scratch_matrix("f32", MatrixCoord(runs, lines), batch),
        }
        # A warp takes one run of 16 lines.
        grid = MatrixCoord(ceil_div(lines, 16), runs)
        across_k = abs(original.row_stride) < abs(original.column_stride)
        tiling = Tiling(grid, batch, group_rows=min(16, grid.row) if across_k else 1)
        program = helpers_of(self._kernel)[f"repack_{field.operand}"]
        problem = Problem(GemmCoord(original.rows, original.columns, 0), batch, matrices)
        blocks = ceil_div(tiling.jobs, program.contract.threads // 32)
        self.steps.append(Step(program, problem, tiling.pack(), blocks))
        scales = {f"@{field.operand}_scales": matrices["scales"]}
        return _with_copy(
            replace(part, matrices={**part.matrices, **scales}), field, matrices["copy"]
        )

    def _multiply(self, part: Problem) -> Problem:
        program = product_of(self._kernel)
        contract, cluster_blocks = program.contract, program.contract.cluster_blocks
        tiling = tile_problem(self._kernel, part, self._card, self._candidate.slices)
        is_split = tiling.slices > 1 or tiling.streamed_tiles > 0
        rule = contract.workspace if is_split else "none"
        part = replace(part, matrices={**part.matrices, **self._split_memory(rule, part, tiling)})

        # Slices that wait for one another each need a block of their own.
        persistent = contract.grid == "persistent" and rule in ("none", "parallel")
        blocks = (tiling.stream_workers or tiling.jobs) * cluster_blocks
        if rule != "parallel":
            part = self._with_parts(part, contract.piece)
        reads_once = self._reads_once(part, tiling)
        packed = tiling._replace(reads_once=reads_once, right_half=part.right_half).pack(
            cluster_blocks
        )
        if rule == "cluster":
            cluster_blocks = tiling.slices
        self.steps.append(Step(program, part, packed, blocks, cluster_blocks, persistent))

        return self._reduce(part, tiling.slices) if rule == "parallel" else part

    def _reads_once(self, part: Problem, tiling: Tiling) -> tuple[bool, bool]:
        one_wave = tiling.jobs <= resident_clusters(self._kernel, self._card)
        a, b = (
            one_wave or (readers == 1 and part.stored_batch(name) == part.batch)
            for name, readers in (("a", tiling.grid.column), ("b", tiling.grid.row))
        )
        return a, b

    def _reduce(self, part: Problem, slices: int) -> Problem:
        program, multiprocessors = helpers_of(self._kernel)["reduce"], self._card.multiprocessors
        width = program.contract.piece[1]
        for rows in (1, 2, 4, 8):
            strips = part.size.mn.ceil_div(MatrixCoord(rows, width))
            tiling = Tiling(strips, part.batch, slices=slices, strip_rows=rows)
            if tiling.tile_count <= _RESIDENT_REDUCING_WARPS * multiprocessors:
                break
        blocks = ceil_div(tiling.tile_count, program.contract.threads // 32)
        blocks = max(blocks, min(tiling.tile_count, multiprocessors))
        part = self._with_parts(part, (rows, width))
        self.steps.append(Step(program, part, tiling.pack(), blocks))
        return part

    def _with_parts(self, part: Problem, piece: tuple[int, int]) -> Problem:
        """Makes room for what is left of each reduction over each piece of D."""
        size, matrices = part.size, dict(part.matrices)
        pieces = size.mn.ceil_div(MatrixCoord(*piece))
        sides = {
            "per_row": MatrixCoord(pieces.column, size.m),
            "per_column": MatrixCoord(pieces.row, size.n),
            "scalar": pieces,
        }
        for field in self._reductions:
            matrices[field.operand] = self._scratch_matrix(
                field.element, sides[field.reduces_to], part.batch
            )
        return replace(part, matrices=matrices)

    def _fold(self, part: Problem) -> None:
        def join(purpose: str, parts: Matrix, joined: Matrix) -> None:
            if parts.columns:
                tiling = Tiling(MatrixCoord(1, ceil_div(parts.columns, 32)), part.batch)
                size = GemmCoord(parts.rows, parts.columns, 0)
                problem = Problem(size, part.batch, {"parts": parts, "joined": joined})
                program = helpers_of(self._kernel)[purpose]
                self.steps.append(Step(program, problem, tiling.pack(), tiling.jobs))

        for field in self._reductions:
            name = field.name.removesuffix("_output")
            parts, output = part.matrices[field.operand], part.matrices[name]
            if field.reduces_to == "scalar":
                line = MatrixCoord(1, parts.columns)
                columns = self._scratch_matrix(parts.element, line, part.batch)
                join(f"prefold_{name}", parts, columns)
                parts = columns.transposed()
            join(
                f"fold_{name}",
                parts,
                output.transposed() if field.reduces_to == "per_row" else output,
            )

    def _split_memory(self, rule: str, part: Problem, tiling: Tiling) -> dict[str, Matrix]:
        kernel, size = self._kernel, sum_bytes(self._kernel)
        if rule == "parallel":
            # The kernels find acc_right's sums at half the pitch, so that must stay aligned.
            width = 2 * round_up(part.size.n, 32) if self._contract.halves == 2 else part.size.n
            sides = MatrixCoord(tiling.slices * part.size.m, width)
            element = next(f.element for f in self._contract.fields if f.name == "partials")
            return {"@partials": self._scratch_matrix(element, sides, part.batch)}
        if rule not in ("serial", "stream"):
            return {}
        blocks = kernel.cluster.product()
        tiles = tiling.streamed_tiles or tiling.tile_count
        slots = 2 * tiling.stream_workers or tiles
        # At most one counter for each warp, and one that numbers the blocks.
        counter_bytes = 4 * (1 + tiles * blocks * self._contract.threads // 32)
        offsets = {
            "@slots": self._reserve(slots * blocks * kernel.tile.mn.product() * size),
            "@counters": self._reserve(counter_bytes),
        }
        self.steps.append(Clearing(offsets["@counters"], counter_bytes))
        return {
            n: Matrix("workspace", "u8", 1, 1, 1, 1, (), offset=at) for n, at in offsets.items()
        }


def _with_copy(part: Problem, field: Field, copy: Matrix) -> Problem:
    copy = copy._replace(flipped=part.matrices[field.operand].flipped)
    turned = copy.transposed() if field.transposed else copy
    return replace(part, matrices={**part.matrices, field.operand: turned})
