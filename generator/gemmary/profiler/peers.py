"""cuBLAS, through torch."""

from collections.abc import Callable

from gemmary.bundle.records import Variant
from gemmary.profiler.arrays import import_torch
from gemmary.profiler.case import Case


def peer_for(variant: Variant, sample: Case) -> Callable[[Case], object] | None:
    """The product alone, whatever the epilogue; or None, where torch has no such product."""
    torch = import_torch()
    one = torch.ones((), device="cuda")

    def multiply(case: Case) -> None:
        a, b, out = (case.operands[name] for name in ("a", "b", "out"))
        if variant.element in ("e4m3", "e5m2"):
            torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, out=out)
        elif variant.element == "s8":
            torch._int_mm(a, b, out=out)
        elif out.dtype != a.dtype:
            torch.mm(a, b, out_dtype=out.dtype, out=out)
        else:
            settings = torch.backends.cuda.matmul
            before, settings.allow_tf32 = settings.allow_tf32, variant.math == "tf32"
            try:
                torch.matmul(a, b, out=out)
            finally:
                settings.allow_tf32 = before

    try:
        multiply(sample)
    except (RuntimeError, TypeError, ValueError, AttributeError):
        return None
    return multiply
