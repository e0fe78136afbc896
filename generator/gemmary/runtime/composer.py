"""Lays a candidate out as launches over one workspace."""

import math
from dataclasses import replace

from gemmary.bundle.contract import Field
from gemmary.bundle.records import helpers_of, product_of
from gemmary.hardware.coords import GemmCoord, MatrixCoord, ceil_div, round_up
from gemmary.runtime.candidates import Candidate
from gemmary.runtime.device import Card
from gemmary.runtime.matrix import WIDEST_ACCESS, Matrix
from gemmary.runtime.problem import Problem
from gemmary.runtime.steps import Clearing, Step
from gemmary.runtime.tiling import Tiling, resident_clusters, sum_bytes, tile_problem

_CACHE_LINE = 128
_STRIP_COLUMNS = 64
_RESIDENT_REDUCING_WARPS = 32


class Composer:
    def __init__(self, candidate: Candidate, card: Card) -> None:
        self._candidate, self._kernel, self._card = candidate, candidate.kernel, card
        self.steps: list[Step | Clearing] = []
        self.workspace_size = 0
        for part in candidate.problem.launchable_parts():
            # One part's launches end before the next one's begin, so they share the workspace.
            self._used = 0
            for field in candidate.repacked:
                part = self._repack(part, field)
            self._multiply(part)

    def _reserve(self, size: int) -> int:
        offset, self._used = self._used, round_up(self._used + size, _CACHE_LINE)
        self.workspace_size = max(self.workspace_size, self._used)
        return offset

    def _scratch_matrix(
        self, element: str, size: int, sides: MatrixCoord, batch: tuple[int, ...]
    ) -> Matrix:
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
        # A broadcast operand is copied once.
        batch = tuple(
            n if s else 1 for n, s in zip(part.batch, original.batch_strides, strict=True)
        )
        copy = self._scratch_matrix(original.element, size, sides, batch)
        transposes = abs(original.row_stride) < abs(original.column_stride)
        vectors = sides.ceil_div(MatrixCoord(1, WIDEST_ACCESS // size))
        tiling = Tiling(vectors, batch, group_rows=min(16, sides.row) if transposes else 1)
        problem = Problem(
            GemmCoord(sides.row, sides.column, 0), batch, {"original": original, "copy": copy}
        )
        program = helpers_of(self._kernel)[f"repack_{field.operand}"]
        self.steps.append(
            Step(program, problem, tiling.pack(), ceil_div(tiling.jobs, 32), persistent=True)
        )
        seen = copy.transposed() if field.transposed else copy
        return replace(part, matrices={**part.matrices, field.operand: seen})

    def _multiply(self, part: Problem) -> None:
        program = product_of(self._kernel)
        contract, cluster_blocks = program.contract, program.contract.cluster_blocks
        tiling = tile_problem(self._kernel, part, self._card, self._candidate.slices)
        is_split = tiling.slices > 1 or tiling.streamed_tiles > 0
        rule = contract.workspace if is_split else "none"
        part = replace(part, matrices={**part.matrices, **self._split_memory(rule, part, tiling)})

        # Slices that wait for one another each need a block of their own.
        persistent = contract.grid == "persistent" and rule in ("none", "parallel")
        blocks = (tiling.stream_workers or tiling.jobs) * cluster_blocks
        packed = replace(tiling, reads_once=self._reads_once(part, tiling)).pack(cluster_blocks)
        if rule == "cluster":
            cluster_blocks = tiling.slices
        self.steps.append(Step(program, part, packed, blocks, cluster_blocks, persistent))

        if rule == "parallel":
            self._reduce(part, tiling.slices)

    def _reads_once(self, part: Problem, tiling: Tiling) -> tuple[bool, bool]:
        one_wave = tiling.jobs <= resident_clusters(self._kernel, self._card)
        a, b = (
            one_wave or (readers == 1 and not part.is_broadcast(name))
            for name, readers in (("a", tiling.grid.column), ("b", tiling.grid.row))
        )
        return a, b

    def _reduce(self, part: Problem, slices: int) -> None:
        program, multiprocessors = helpers_of(self._kernel)["reduce"], self._card.multiprocessors
        for rows in (1, 2, 4, 8):
            strips = part.size.mn.ceil_div(MatrixCoord(rows, _STRIP_COLUMNS))
            tiling = Tiling(strips, part.batch, slices=slices, strip_rows=rows)
            if tiling.tile_count <= _RESIDENT_REDUCING_WARPS * multiprocessors:
                break
        blocks = ceil_div(tiling.tile_count, program.contract.threads // 32)
        blocks = max(blocks, min(tiling.tile_count, multiprocessors))
        self.steps.append(Step(program, part, tiling.pack(), blocks))

    def _split_memory(self, rule: str, part: Problem, tiling: Tiling) -> dict[str, Matrix]:
        kernel, size = self._kernel, sum_bytes(self._kernel)
        if rule == "parallel":
            sides = MatrixCoord(tiling.slices * part.size.m, part.size.n)
            element = "f64" if size == 8 else "f32"
            return {"@partials": self._scratch_matrix(element, size, sides, part.batch)}
        if rule not in ("serial", "stream"):
            return {}
        blocks = kernel.cluster.product()
        tiles = tiling.streamed_tiles or tiling.tile_count
        slots = 2 * tiling.stream_workers or tiles
        # At most one counter for each warp, and one that numbers the blocks.
        counter_bytes = 4 * (1 + tiles * blocks * product_of(kernel).contract.threads // 32)
        offsets = {
            "@slots": self._reserve(slots * blocks * kernel.tile.mn.product() * size),
            "@counters": self._reserve(counter_bytes),
        }
        self.steps.append(Clearing(offsets["@counters"], counter_bytes))
        return {
            n: Matrix("workspace", "u8", 1, 1, 1, 1, (), offset=at) for n, at in offsets.items()
        }
