"""The ways in which some kernels could take on a problem."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from gemmary.bundle.contract import Field
from gemmary.bundle.records import TACTIC_FIELDS, Kernel, helpers_of, product_of
from gemmary.errors import OperandError, Status
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.device import Card
from gemmary.runtime.problem import Problem
from gemmary.runtime.tiling import BALANCED, resident_clusters, tile_problem

MOST_CLUSTER_SLICES = 8
# TMA's limit, which is beyond any card's memory but for a stride that is never taken.
_LONGEST_STRIDE_BYTES = 2**40
_TACTIC = attrgetter(*TACTIC_FIELDS)
_DEMANDS = attrgetter("layout_a", "layout_b", "layout_d", "mainloop", "alignment")


class Candidate(NamedTuple):
    kernel: Kernel
    problem: Problem
    """As the kernel sees it."""
    transposed: bool
    repacked: tuple[Field, ...]
    slices: int


def candidates_for(
    kernels: Sequence[Kernel], problem: Problem, symmetric: bool, card: Card, slices: int | None
) -> list[Candidate]:
    readable = list(_orientations(kernels, problem, symmetric))
    if not readable:
        layouts = dict.fromkeys(f"{k.layout_a} by {k.layout_b} into {k.layout_d}" for k in kernels)
        message = (
            f"{kernels[0].operation} takes {', or '.join(layouts)}. Interleaved operands are not "
            "repacked: make them, and any matrix input of an interleaved D, with gemmary.pack."
        )
        if problem.right_half and problem.matrices["b"].column_run > 1:
            message += f" Each half of b must be a multiple of {kernels[0].alignment} columns."
        raise OperandError(Status.INVALID_LAYOUT, message)
    found = [
        Candidate(kernel, seen, transposed, repacked, count)
        for kernel, seen, transposed, repacked in readable
        for count in _slice_counts(kernel, seen, card, slices)
    ]
    if not found:
        message = f"{kernels[0].operation} has no kernel here that cuts K into {slices} slices"
        if any(kernel.split_k == "cluster" for kernel in kernels):
            message += f"; a cluster holds {MOST_CLUSTER_SLICES} at most"
        raise OperandError(Status.NOT_SUPPORTED, f"{message}. Add one with `split_k: parallel`.")
    return found


def transposes_by_design(kernel: Kernel) -> bool:
    """Whether it was generated for the transposed problem, because its D is column-major."""
    return not LAYOUTS[kernel.layout_d].along_rows and product_of(kernel).contract.halves == 1


def _orientations(
    kernels: Sequence[Kernel], problem: Problem, symmetric: bool
) -> Iterator[tuple[Kernel, Problem, bool, tuple[Field, ...]]]:
    """Of kernels that differ only in layout, just the one that needs the least repacking."""
    problems = {False: problem, True: problem.transposed()}
    verdicts: dict[object, tuple[tuple[Field, ...] | None, int]] = {}
    best: dict[object, tuple[int, Kernel, bool, tuple[Field, ...]]] = {}
    for kernel in kernels:
        natural = transposes_by_design(kernel)
        either_way = symmetric and kernel.element == kernel.element_b
        for transposed in (natural, not natural) if either_way else (natural,):
            if (demands := (_DEMANDS(kernel), transposed)) not in verdicts:
                fields = _to_repack(kernel, problems[transposed])
                verdicts[demands] = fields, repacking_traffic(fields or (), problems[transposed])
            repacked, traffic = verdicts[demands]
            rivals = (_TACTIC(kernel), transposed)
            if repacked is not None and (rivals not in best or traffic < best[rivals][0]):
                best[rivals] = traffic, kernel, transposed, repacked
    for _, kernel, transposed, repacked in best.values():
        yield kernel, problems[transposed], transposed, repacked


def repacking_traffic(fields: Sequence[Field], problem: Problem) -> int:
    """Bytes read and written. A transposing copy uses its cache lines less well."""
    traffic = 0
    for field in fields:
        matrix = problem.matrices[field.operand].seen_by(field)
        copies = math.prod(problem.stored_batch(field.operand))
        passes = 2 if matrix.column_stride == 1 or field.decomposed else 3
        traffic += passes * copies * matrix.rows * matrix.columns * matrix.element_size
    return traffic


def _to_repack(kernel: Kernel, problem: Problem) -> tuple[Field, ...] | None:
    """The operands that the kernel cannot read in place, or None if repacking would not help."""
    repacked = []
    contract = product_of(kernel).contract
    by_tma = {field.operand for field in contract.fields if field.kind == "tensor_map"}
    for field in contract.fields:
        if field.kind != "matrix" or field.operand not in problem.matrices:
            continue
        matrix = problem.matrices[field.operand].seen_by(field)
        if (matrix.row_run, matrix.column_run) != (field.row_interleave, field.interleave):
            return None
        if not field.alignment or problem.size.k == 0:
            continue
        stride_bytes = matrix.row_stride * matrix.element_size
        mappable = field.operand not in by_tma or 0 < stride_bytes < _LONGEST_STRIDE_BYTES
        # Where B's rows are contiguous, its right half must start aligned too.
        shift = (
            problem.right_half * (field.name == "b" and not field.transposed) * matrix.element_size
        )
        is_aligned = matrix.row_alignment >= field.alignment and not shift % field.alignment
        if field.decomposed or not (is_aligned and mappable):
            if f"repack_{field.operand}" not in helpers_of(kernel):
                return None
            repacked.append(field)
    return tuple(repacked)


def _slice_counts(kernel: Kernel, problem: Problem, card: Card, wanted: int | None) -> list[int]:
    if kernel.split_k == "none":
        return [1] if wanted in (None, 1) else []
    tiling = tile_problem(kernel, problem, card)
    # No slice is shorter than one step of K.
    most = max(1, tiling.k_tiles)
    limit = MOST_CLUSTER_SLICES if kernel.split_k == "cluster" else most
    if wanted is not None:
        return [min(wanted, most)] if min(wanted, most) <= limit else []
    if kernel.split_k == "stream":
        return [1, BALANCED]
    room = resident_clusters(kernel, card)
    if tiling.tile_count > 4 * room:
        return [1]
    filling = (room * share // 4 // tiling.tile_count for share in (1, 2, 3, 4, 8, 12))
    return sorted({n for n in (1, 2, 3, 4, 6, 8, *filling) if 1 <= n <= min(most, limit)})
