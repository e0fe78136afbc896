"""The ways in which a torch user computes a grouped product. products.py explains their form."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from gemmary.bundle.records import Variant
from gemmary.hardware.coords import ceil_div
from gemmary.profiler.libraries import require
from gemmary.profiler.products import Operands, Timed
from gemmary.profiler.scaled_products import BLOCKWISE

# DeepGEMM gives each group a multiple of this many rows.
_PADDED_ROWS = 128


def grouped_products(
    variant: Variant, sizes: tuple[int, ...]
) -> dict[str, Callable[[Any, Operands], Timed]]:
    """Those that can compute the variant's plain product, by name. Each takes torch first."""
    blocks = tuple(scale and scale.block for scale in (variant.scale_a, variant.scale_b))
    is_bf16 = variant.element == variant.element_b == variant.output == "bf16"
    is_block_fp8 = variant.element == variant.element_b == "e4m3" and blocks == BLOCKWISE
    found: dict[str, Callable[[Any, Operands], Timed]] = {"torch_grouped_mm": _torch}
    if is_bf16 and variant.cuts == "k":
        found["fbgemm"] = _fbgemm_by_k
    elif is_block_fp8 or (is_bf16 and variant.layout_b == "col"):
        found |= {"fbgemm": _fbgemm} if is_bf16 else {}
        found["deepgemm"] = partial(_deepgemm, is_masked=False)
        if max(sizes) <= _PADDED_ROWS:
            found["deepgemm_masked"] = partial(_deepgemm, is_masked=True)
    return found


def _torch(torch: Any, operands: Operands) -> Timed:
    """A quantised operand is dequantised beforehand."""
    a, b = (
        x if torch.is_tensor(x) else x.dequantize().bfloat16()
        for x in (operands["a"], operands["b"])
    )
    return partial(torch._grouped_mm, a, b, offs=operands["offsets"])


def _sizes(torch: Any, operands: Operands) -> Any:
    ends = operands["offsets"].long()
    return torch.diff(ends, prepend=ends.new_zeros(1))


def _fbgemm(torch: Any, operands: Operands) -> Timed:
    require("FBGEMM")
    multiply = torch.ops.fbgemm.bf16bf16bf16_grouped_stacked
    return partial(multiply, operands["a"], operands["b"].mT, _sizes(torch, operands))


def _fbgemm_by_k(torch: Any, operands: Operands) -> Timed:
    """It leaves an empty group's result as it was."""
    require("FBGEMM")
    given = operands["a"].mT, operands["b"], _sizes(torch, operands)
    out = torch.zeros_like(operands["out"])
    return partial(torch.ops.fbgemm.bf16bf16bf16_grouped_wgrad, *given, out)


def _deepgemm(torch: Any, operands: Operands, is_masked: bool) -> Timed:
    """Its rows are padded beforehand, and its result is left padded."""
    require("DeepGEMM")
    a, b, sizes = operands["a"], operands["b"], _sizes(torch, operands)
    room = torch.full_like(sizes, _PADDED_ROWS) if is_masked else sizes + -sizes % _PADDED_ROWS
    group = torch.repeat_interleave(room)
    in_group = torch.arange(len(group), device=group.device) - (room.cumsum(0) - room)[group]
    is_real = in_group < sizes[group]
    source = torch.where(is_real, (sizes.cumsum(0) - sizes)[group] + in_group, 0)
    rows = (len(sizes), _PADDED_ROWS) if is_masked else (len(group),)

    def padded(array: Any) -> Any:
        kept = array.contiguous().view(torch.uint8)[source] * is_real[:, None]
        return kept.view(array.dtype).reshape(*rows, -1)

    if is_dense := torch.is_tensor(a):
        factors = padded(a), b.mT
    else:
        of_a = padded(a.codes), padded(a.scales).mT.contiguous().mT
        factors = of_a, (b.codes.mT.contiguous(), b.scales.mT.contiguous())
    usual_rows = ceil_div(a.shape[0], int(sizes.count_nonzero()))
    layout = [sizes.int(), usual_rows] if is_masked else [torch.where(is_real, group, -1).int()]
    element, form = "bf16" if is_dense else "fp8", "masked" if is_masked else "contiguous"
    multiply = getattr(import_module("deep_gemm"), f"m_grouped_{element}_gemm_nt_{form}")
    out = operands["out"].new_empty(*rows, b.shape[-1])

    def timed() -> Any:
        multiply(*factors, out, *layout)
        return out

    return timed
