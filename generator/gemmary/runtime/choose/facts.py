"""The numbers that describe some candidates on a problem, whatever its m."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gemmary.bundle.contract import Traits
from gemmary.bundle.expressions import RIGHT_HALF
from gemmary.bundle.records import Kernel, contract_of
from gemmary.hardware.architectures import CACHE_LINE
from gemmary.hardware.coords import ceil_div
from gemmary.runtime.devices.device import DeviceProperties
from gemmary.runtime.operands.problem import KERNEL_BATCH_AXES, Problem, Tensor

_RESERVED_SHARED_BYTES = 1024
# For clusters of 1 to 8 blocks.
_USABLE_SHARES = np.array([1, 1, 0.89, 0.91, 0.8, 0.8, 0.8, 0.91])
_NO_D = Tensor(row_alignment=16)

Array = Any


class Candidate(NamedTuple):
    """A kernel that can take a problem, and how."""

    kernel: Kernel
    transposed: bool
    problem: Problem
    """As the kernel sees it."""
    copy_passes: tuple[int, int]


class Factor(NamedTuple):
    """How a candidate loads A or B. A line is one position along M or N."""

    tile_lines: Array
    cluster_blocks: Array
    lines_per_output: Array
    line_bytes: Array
    copied_bytes: Array
    step_bytes: Array
    """Those two are a line's through all of K, and this is for one step of it."""
    is_narrow: Array
    """Whether the rows of its tile are not whole cache lines."""
    straddles: Array
    fills_with_zeros: Array
    own_share: Array
    """Of the batch's matrices, those that are not repeats of another."""


class Setting(NamedTuple):
    """The rest of the problem, and how the candidate fits the card."""

    transposed: Array
    n: Array
    """The call's, and so the kernel's m if it is transposed."""
    steps: Array
    batch: Array
    d_size: Array
    d_alignment: Array
    other_sizes: Array
    """The bytes of the epilogue's other matrices, for each element of D."""
    multiprocessors: Array
    resident: Array
    room: Array
    """Those two are the `occupancy`."""


class Facts:
    """A table with a row for each fact, and a column for each candidate."""

    def __init__(self, table: Array) -> None:
        self.table, rows = table, iter(table)

        def next_rows(kind: Any) -> Any:
            return kind(*islice(rows, len(kind._fields)))

        self.traits: Any = next_rows(Traits)
        self.a: Factor = next_rows(Factor)
        self.b: Factor = next_rows(Factor)
        self.setting: Setting = next_rows(Setting)

    def of(self, candidates: Array) -> "Facts":
        return Facts(self.table.take(candidates, axis=1))


def facts_of(candidates: Sequence[Candidate], card: DeviceProperties) -> Facts:
    columns = [
        (*contract_of(c.kernel).traits, *_factor(c, "a"), *_factor(c, "b"), *_setting(c, card))
        for c in candidates
    ]
    return Facts(np.array(columns, float).T.copy())


def occupancy(kernel: Kernel, card: DeviceProperties) -> tuple[int, int]:
    """How many of its blocks a multiprocessor holds, and how many of its clusters the card."""
    contract, room = contract_of(kernel), card.shared_bytes + _RESERVED_SHARED_BYTES
    fitting = room // (contract.program.shared_bytes + _RESERVED_SHARED_BYTES)
    blocks, cluster = max(1, min(contract.traits.most_resident, fitting)), kernel.cluster
    size = cluster.row * cluster.column
    return blocks, max(1, int(blocks * card.multiprocessors * usable_share(size)) // size)


def usable_share(cluster_blocks: Array) -> Array:
    """Of the multiprocessors. A cluster lies within one group of them, and leaves a remainder."""
    return _USABLE_SHARES.take(np.int64(cluster_blocks) - 1, mode="clip")


def straddles(tensor: Tensor) -> bool:
    """Whether some of its rows or columns start inside a cache line."""
    return max(tensor.row_stride, tensor.column_stride) * tensor.element_size % CACHE_LINE > 0


def _factor(candidate: Candidate, name: str) -> Factor:
    kernel, _, problem, passes = candidate
    traits, tensor, axis = contract_of(kernel).traits, problem.tensors[name], "ab".index(name)
    lines, size = (*kernel.tile,)[axis], float(tensor.element_size)
    size /= traits.b_packing if name == "b" else 1
    k_major = (traits.a_is_k_major, traits.b_is_k_major)[axis]
    stored = math.prod(n for n, s in zip(problem.batch, tensor.batch_strides, strict=True) if s)
    return Factor(
        tile_lines=lines,
        cluster_blocks=(*kernel.cluster,)[axis],
        lines_per_output=lines // traits.tile_columns if name == "b" else 1,
        line_bytes=problem.k * size,
        copied_bytes=passes[axis] * stored * problem.k * size,
        step_bytes=traits.tile_depth * size,
        is_narrow=not k_major and lines * size % CACHE_LINE > 0,
        straddles=straddles(tensor) and not passes[axis],
        fills_with_zeros=not k_major,
        own_share=stored / math.prod(problem.batch),
    )


def _is_epilogues(tensor: str) -> bool:
    return tensor not in ("a", "b", RIGHT_HALF, "d") and not tensor.startswith("_")


def _setting(candidate: Candidate, card: DeviceProperties) -> Setting:
    kernel, transposed, problem, _ = candidate
    d = problem.tensors.get("d", _NO_D)
    others = [each for name, each in problem.tensors.items() if _is_epilogues(name)]
    return Setting(
        transposed,
        problem.m if transposed else problem.n,
        ceil_div(problem.k, contract_of(kernel).traits.tile_depth),
        math.prod(problem.batch[-KERNEL_BATCH_AXES:]),
        d.element_size,
        d.row_alignment,
        sum(each.element_size for each in others if each.row_stride and each.column_stride),
        card.multiprocessors,
        *occupancy(kernel, card),
    )
