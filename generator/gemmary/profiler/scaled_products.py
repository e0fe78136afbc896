"""The ways in which a torch user multiplies quantised operands. products.py explains their form."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from gemmary.bundle.records import Variant
from gemmary.hardware.coords import round_up
from gemmary.hardware.scales import NAMED_BLOCKS, Scale
from gemmary.profiler import int4_products
from gemmary.profiler.libraries import require
from gemmary.profiler.products import Operands, Timed

_ROWWISE = NAMED_BLOCKS["per_row"], NAMED_BLOCKS["per_column"]
BLOCKWISE = (1, 128), (128, 128)
_INT4_BLOCKS = [(depth, 1) for depth in (32, 64, 128, 256)]
_SYMMETRIC_INT4 = "bf16", "s4", Scale((int4_products.BLOCK, 1), element="bf16")


def scaled_products(variant: Variant) -> dict[str, Callable[[Any, Operands], Timed]]:
    """Those that can compute the variant's plain product, by name. Each takes torch first."""
    of_a, of_b = (scale and scale.block for scale in (variant.scale_a, variant.scale_b))
    found: dict[str, Callable[[Any, Operands], Timed]] = {"cublas_dense": _dense}
    if variant.element == "bf16" and variant.element_b in ("u4", "s4") and of_b in _INT4_BLOCKS:
        found["torch_int4"] = int4_products.torch_int4
    if (variant.element, variant.element_b, variant.scale_b) == _SYMMETRIC_INT4:
        names = "marlin", "machete", "fbgemm", "humming"
        found |= {name: getattr(int4_products, name) for name in names}
    if variant.element == variant.element_b == "e4m3" and (of_a, of_b) in (_ROWWISE, BLOCKWISE):
        found["cublas"] = partial(_cublas, fast_accum=variant.math == "fast_accum")
        found["vllm_cutlass"] = _vllm
        if (of_a, of_b) == BLOCKWISE:
            found["deepgemm"] = _deepgemm
        elif variant.math == "fast_accum":
            found |= {"cublas_promoted": partial(_cublas, fast_accum=False), "fbgemm": _fbgemm}
    elif variant.element == variant.element_b == "s8" and (of_a, of_b) == _ROWWISE:
        found["vllm_cutlass"] = _vllm
    return found


def _dense(torch: Any, operands: Operands) -> Timed:
    """On copies that were dequantised beforehand, and so take up to four times the memory."""
    a, b = (x if torch.is_tensor(x) else x.dequantize() for x in (operands["a"], operands["b"]))
    dtype = a.dtype if a.itemsize == 2 else torch.bfloat16
    return partial(torch.matmul, a.to(dtype).contiguous(), b.to(dtype).mT.contiguous().mT)


def _cublas(torch: Any, operands: Operands, fast_accum: bool) -> Timed:
    arrays = _arrays(torch, operands)
    return partial(torch._scaled_mm, *arrays, out_dtype=torch.bfloat16, use_fast_accum=fast_accum)


def _vllm(torch: Any, operands: Operands) -> Timed:
    require("vLLM")
    a, b, *scales = _arrays(torch, operands)
    out = a.new_empty(len(a), b.shape[1], dtype=torch.bfloat16)

    def timed() -> Any:
        torch.ops._C.cutlass_scaled_mm(out, a, b, *scales, None)
        return out

    return timed


def _fbgemm(torch: Any, operands: Operands) -> Timed:
    require("FBGEMM")
    a, b, of_a, of_b = _arrays(torch, operands)
    return partial(torch.ops.fbgemm.f8f8bf16_rowwise, a, b.mT, of_a.flatten(), of_b.flatten())


def _deepgemm(torch: Any, operands: Operands) -> Timed:
    require("DeepGEMM")
    multiply, (m, _) = import_module("deep_gemm").fp8_gemm_nt, operands["a"].shape
    a, b, of_a, of_b = _arrays(torch, operands)
    factors = (a[:m], of_a[:m]), (b.mT, of_b.mT.contiguous())
    out = a.new_empty(m, b.shape[1], dtype=torch.bfloat16)

    def timed() -> Any:
        multiply(*factors, out)
        return out

    return timed


def _arrays(torch: Any, operands: Operands) -> list[Any]:
    """The codes and the scales. Blocks need column-major scales, and rows in fours."""
    a, b = operands["a"], operands["b"]
    codes, weight = a.codes.contiguous(), b.codes.mT.contiguous().mT
    if a.scales.shape[-1] == 1:
        return [codes, weight, a.scales.reshape(-1, 1).clone(), b.scales.reshape(1, -1).clone()]
    rows = torch.arange(round_up(len(codes), 4), device=codes.device).clamp(max=len(codes) - 1)
    scales = [each.mT.contiguous().mT for each in (a.scales[rows], b.scales)]
    return [codes.view(torch.uint8)[rows].view(codes.dtype), weight, *scales]
