"""Other libraries' products of bf16 by four-bit integers. products.py explains their form.

All but torch's take only s4 codes in blocks of 128, with bf16 scales.
"""

from functools import partial
from importlib import import_module
from typing import Any

from gemmary.profiler.libraries import require
from gemmary.profiler.products import Operands, Timed

BLOCK = 128


def torch_int4(torch: Any, operands: Operands) -> Timed:
    """torch's own kernel, whose values are (code - 8) * scale + offset."""
    a, b = operands["a"], operands["b"]
    shift = 8 if b.element == "s4" else 0
    codes = (b.codes.mT + shift).to(torch.uint8)
    pairs = (codes[:, 0::2] << 4 | codes[:, 1::2]).contiguous()
    zero_points = shift + (0 if b.zero_points is None else b.zero_points.float())
    affine = torch.stack([b.scales.float(), (8 - zero_points) * b.scales.float()], -1).bfloat16()
    packed = torch._convert_weight_to_int4pack(pairs, 8)
    return partial(torch._weight_int4pack_mm, a, packed, b.block[0], affine)


def marlin(torch: Any, operands: Operands) -> Timed:
    code_type, a, b = _vllm_code_type(), operands["a"], operands["b"]
    k, n = b.shape
    words = _nibbles(torch, b.codes + 8).view(torch.int32).mT.contiguous()
    weight = torch.ops._C.gptq_marlin_repack(words, words.new_empty(0), k, n, 4, False)
    # A lane reads the scales of every eighth column together.
    scales = b.scales.reshape(-1, 8, 8).transpose(1, 2).reshape(-1, n)
    absent, locks = [None] * 5, words.new_zeros(1024)
    is_k_whole, adds_atomically, reduces_in_f32, has_float_zero_points = True, False, True, False
    options = is_k_whole, adds_atomically, reduces_in_f32, has_float_zero_points
    given = a, None, weight, None, scales, *absent, locks, code_type, len(a), n, k
    return partial(torch.ops._C.marlin_gemm, *given, *options)


def machete(torch: Any, operands: Operands) -> Timed:
    code_type, a, b = _vllm_code_type(), operands["a"], operands["b"]
    words = _nibbles(torch, b.codes + 8).view(torch.int32).mT
    weight = torch.ops._C.machete_prepack_B(words, a.dtype, code_type, a.dtype)
    scales = b.scales.contiguous()
    given = a, weight, code_type, None, scales, None, BLOCK
    return partial(torch.ops._C.machete_mm, *given, None, None, None)


def fbgemm(torch: Any, operands: Operands) -> Timed:
    require("FBGEMM")
    kernels, b = torch.ops.fbgemm, operands["b"]
    signed = _nibbles(torch, b.codes & 15).view(torch.int8)
    weight, scales = kernels.preshuffle_i4(signed, b.scales.contiguous())
    offsets = torch.zeros_like(scales)
    return partial(kernels.bf16i4bf16_shuffled, operands["a"], weight, scales, offsets)


def humming(torch: Any, operands: Operands) -> Timed:
    require("Humming")
    a, b = operands["a"], operands["b"]
    (k, n), scheme = b.shape, {"dtype": "uint4", "group_size": BLOCK}
    layer = import_module("humming.layer").HummingLayer(n, k, scheme, torch_dtype=a.dtype)
    words = _nibbles(torch, b.codes + 8).view(torch.int32)
    layer.to(a.device).load_from_tensors(
        {"weight": words, "weight_scale": b.scales.mT.contiguous()}
    )
    layer.transform()
    return partial(layer, a)


def _nibbles(torch: Any, codes: Any) -> Any:
    """N rows of bytes, each of which has an even K in its low bits and the next in its high."""
    rows = codes.mT.to(torch.uint8)
    return (rows[:, 0::2] + 16 * rows[:, 1::2]).contiguous()


def _vllm_code_type() -> Any:
    """Its number for four bits that hold 8 more than their value."""
    require("vLLM")
    return import_module("vllm.scalar_type").scalar_types.uint4b8.id
