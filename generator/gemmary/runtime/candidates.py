"""The ways in which some kernels could take on a problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gemmary.bundle.contract import Field
from gemmary.bundle.records import Kernel, product_of
from gemmary.errors import OperandError, Status
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.problem import Problem


@dataclass(frozen=True)
class Candidate:
    kernel: Kernel
    problem: Problem
    """As the kernel sees it."""
    transposed: bool
    slices: int = 1


def candidates_for(kernels: Sequence[Kernel], problem: Problem, symmetric: bool) -> list[Candidate]:
    found = list(_readable(kernels, problem, symmetric))
    if not found:
        raise _refusal(kernels, problem)
    return found


def _readable(kernels: Sequence[Kernel], problem: Problem, symmetric: bool) -> Iterator[Candidate]:
    problems = {False: problem, True: problem.transposed()}
    for kernel in kernels:
        natural = not LAYOUTS[kernel.layout_d].along_rows
        either_way = symmetric and kernel.element == kernel.element_b
        for transposed in (natural, not natural) if either_way else (natural,):
            fields = product_of(kernel).contract.fields
            if all(reads_in_place(each, problems[transposed]) for each in fields):
                yield Candidate(kernel, problems[transposed], transposed)


def reads_in_place(field: Field, problem: Problem) -> bool:
    if (matrix := problem.matrices.get(field.operand)) is None:
        return True
    matrix = (matrix.transposed() if field.transposed else matrix).tidied()
    if (matrix.row_run, matrix.column_run) != (1, field.interleave):
        return False
    if not field.alignment or problem.size.k == 0:
        return True
    if field.kind == "tensor_map" and matrix.row_stride == 0:
        return False
    return matrix.row_alignment >= field.alignment


def _refusal(kernels: Sequence[Kernel], problem: Problem) -> OperandError:
    for name in ("a", "b"):
        matrix = problem.matrices[name]
        if max(matrix.row_alignment, matrix.transposed().row_alignment) < 16:
            return OperandError(
                Status.MISALIGNED_OPERAND,
                f"{name} has strides {matrix.row_stride} and {matrix.column_stride}, but TMA needs "
                "contiguous rows or columns that start on multiples of 16 bytes. Pad it.",
            )
    layouts = ", ".join(dict.fromkeys(f"{k.layout_a} by {k.layout_b}" for k in kernels))
    message = f"{kernels[0].operation} has no kernel for these layouts of a and b, only {layouts}."
    return OperandError(Status.INVALID_LAYOUT, message)
