"""A B that is read as two halves, which are in one array or in two."""

from gemmary.bundle.expressions import RIGHT_HALF, Expression
from gemmary.catalog.launches.copies import Factor, Prepared
from gemmary.catalog.launches.tensors import Tensor, choice, either, operand

RIGHT_FIELD = "b_right"
"""The parameter from which a kernel reads the right half. Those of format 1 have none."""
RIGHT_TENSOR = f"@{RIGHT_FIELD}"
ARE_APART = f"{RIGHT_HALF}.buffer"
"""Whether the halves are two arrays."""


def halves_of(whole: Factor, reads_two: bool) -> Factor:
    """The factor B, for a kernel that either `reads_two` arrays or needs both halves in one."""
    field, size = whole.field, whole.tensor.element_size
    first, second = operand("b", size, whole.depth, "n"), _second(whole)
    halves = first, either(ARE_APART, second, first.from_range(1, "n"))
    apart = whole._replace(tensor=second.seen_by(field)).is_readable() if reads_two else "0"
    # Where K is contiguous, the halves are of rows, and any row starts aligned.
    together = "1" if field.transposed else f"n * {size} % {field.alignment} == 0"
    return whole._replace(
        tensor=first._replace(columns=choice(ARE_APART, "n", "2 * n")).seen_by(field),
        ranges=tuple(half.seen_by(field) for half in halves),
        also_needs=choice(ARE_APART, apart, together),
    )


def right_half(factor: Factor, prepared: Prepared, whole: Tensor) -> tuple[Tensor, Expression]:
    """The tensor that holds the right half, and its first column there. `whole` holds the left."""
    is_in_place = f"({ARE_APART} and {factor.is_readable()})"
    return either(is_in_place, _second(factor), whole), choice(is_in_place, "0", prepared.spacing)


def _second(factor: Factor) -> Tensor:
    return operand(RIGHT_HALF, factor.tensor.element_size, factor.depth, "n")
