"""The ways in which a torch user multiplies quantised operands. products.py explains their form."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gemmary.bundle.records import Variant
from gemmary.hardware.coords import round_up
from gemmary.hardware.scales import NAMED_BLOCKS
from gemmary.profiler.products import Operands, Timed, require_vllm

_ROWWISE = NAMED_BLOCKS["per_row"], NAMED_BLOCKS["per_column"]
_BLOCKWISE = (1, 128), (128, 128)
_INT4_BLOCKS = [(depth, 1) for depth in (32, 64, 128, 256)]


def scaled_products(variant: Variant) -> dict[str, Callable[[Any, Operands], Timed]]:
    """Those that can compute the variant's plain product, by name. Each takes torch first."""
    of_a, of_b = (scale and scale.block for scale in (variant.scale_a, variant.scale_b))
    found: dict[str, Callable[[Any, Operands], Timed]] = {"cublas_dense": _dense}
    if (variant.element, of_b) in [("bf16", each) for each in _INT4_BLOCKS]:
        found |= {"torch_int4": _int4} if variant.element_b in ("u4", "s4") else {}
    if variant.element == variant.element_b == "e4m3" and (of_a, of_b) in (_ROWWISE, _BLOCKWISE):
        found["cublas"] = partial(_cublas, fast_accum=variant.math == "fast_accum")
        found["vllm_cutlass"] = _vllm
    elif variant.element == variant.element_b == "s8" and (of_a, of_b) == _ROWWISE:
        found["vllm_cutlass"] = _vllm
    return found


def _dense(torch: Any, operands: Operands) -> Timed:
    """On copies that were dequantised beforehand, and so take up to four times the memory."""
    a, b = (x if torch.is_tensor(x) else x.dequantize() for x in (operands["a"], operands["b"]))
    dtype = a.dtype if a.itemsize == 2 else torch.bfloat16
    return partial(torch.matmul, a.to(dtype).contiguous(), b.to(dtype).mT.contiguous().mT)


def _int4(torch: Any, operands: Operands) -> Timed:
    """torch's own kernel, whose values are (code - 8) * scale + offset."""
    a, b = operands["a"], operands["b"]
    shift = 8 if b.element == "s4" else 0
    codes = (b.codes.mT + shift).to(torch.uint8)
    pairs = (codes[:, 0::2] << 4 | codes[:, 1::2]).contiguous()
    zero_points = shift + (0 if b.zero_points is None else b.zero_points.float())
    affine = torch.stack([b.scales.float(), (8 - zero_points) * b.scales.float()], -1).bfloat16()
    packed = torch._convert_weight_to_int4pack(pairs, 8)
    return partial(torch._weight_int4pack_mm, a, packed, b.block[0], affine)


def _cublas(torch: Any, operands: Operands, fast_accum: bool) -> Timed:
    arrays = _arrays(torch, operands)
    return partial(torch._scaled_mm, *arrays, out_dtype=torch.bfloat16, use_fast_accum=fast_accum)


def _vllm(torch: Any, operands: Operands) -> Timed:
    require_vllm()
    a, b, *scales = _arrays(torch, operands)
    out = a.new_empty(len(a), b.shape[1], dtype=torch.bfloat16)

    def timed() -> Any:
        torch.ops._C.cutlass_scaled_mm(out, a, b, *scales, None)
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
