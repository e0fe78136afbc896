"""cuBLAS, through torch."""

from collections.abc import Callable

from gemmary.bundle.records import Variant
from gemmary.profiler.arrays import import_torch
from gemmary.profiler.case import Case


def peer_for(variant: Variant) -> Callable[[Case], object] | None:
    """The product alone, whatever the epilogue; or None, where cuBLAS has no such product."""
    torch = import_torch()
    if not variant.element == variant.element_b == variant.output:
        return None

    def multiply(case: Case) -> None:
        torch.matmul(case.operands["a"], case.operands["b"], out=case.operands["out"])

    return multiply
