"""The ways in which a torch user computes a plain product, on operands that suit them or not.

Each takes the operands of one call, does whatever is not timed, and returns the call that is.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

from gemmary.hardware.coords import round_up
from gemmary.profiler.libraries import require
from gemmary.profiler.torch_form import multiply

Operands = Mapping[str, Any]
Timed = Callable[[], Any]
Product = Callable[[Operands], Timed]

_ALIGNED_BYTES = 16
_SIDES = {"a": "mk", "b": "kn", "c": "mn", "out": "mn"}


def cublas(torch: Any, fast_accum: bool, operands: Operands) -> Timed:
    a, b, out = (operands[name] for name in ("a", "b", "out"))
    return lambda: multiply(torch, a, b, out, fast_accum)


def cublas_scaled(torch: Any, scalars: Mapping[str, complex], operands: Operands) -> Timed:
    """cuBLAS with an alpha or a beta."""
    a, b, out = (operands[name] for name in ("a", "b", "out"))
    add = torch.addmm if a.dim() == 2 else torch.baddbmm
    return lambda: add(operands.get("c", out), a, b, out=out, **{"beta": 0, **scalars})


def vllm_cutlass(torch: Any, operands: Operands) -> Timed:
    """vLLM's CUTLASS kernel for s8. It cannot store its s32 sums, so it stores them as bf16."""
    require("vLLM")
    a, b = operands["a"], operands["b"]
    out = a.new_empty(operands["out"].shape, dtype=torch.bfloat16)
    scale = a.new_ones((1, 1), dtype=torch.float32)

    def timed() -> Any:
        torch.ops._C.cutlass_scaled_mm(out, a, b, scale, scale, None)
        return out

    return timed


def suits_vllm(operands: Operands) -> bool:
    """Whether its kernel takes these layouts: one matrix of activations, by a layer's weight."""
    a, b = operands["a"], operands["b"]
    return bool(a.dim() == 2 and a.stride(1) == b.stride(0) == 1)


def four_products(torch: Any, operands: Operands) -> Timed:
    """A c32 product as four real ones.

    torch cannot multiply c32, so this parts the operands and joins the results, as ours must.
    """

    def timed() -> Any:
        (real_a, imag_a), (real_b, imag_b) = (
            [part.clone() for part in _parts(torch, operands[name])] for name in "ab"
        )
        add = torch.Tensor.addmm_ if real_a.dim() == 2 else torch.Tensor.baddbmm_
        out = torch.view_as_real(operands["out"])
        out[..., 0] = add(real_a @ real_b, imag_a, imag_b, alpha=-1)
        out[..., 1] = add(real_a @ imag_b, imag_a, real_b)
        return operands["out"]

    return timed


def four_bare_products(torch: Any, operands: Operands) -> Timed:
    """Each part of a c32 A by each part of B, and nothing else.

    The parts are separated and aligned beforehand, and the four results are not summed.
    """
    parts = {name: [each.clone() for each in _parts(torch, operands[name])] for name in "ab"}
    out = parts["a"][0].new_empty(operands["out"].shape)
    sides = _aligned_sides({"a": parts["a"][0], "b": parts["b"][0], "out": out})
    for name, both in parts.items():
        for index, part in enumerate(both):
            both[index] = _zeros(part, name, sides)
            _corner(both[index], part).copy_(part)
    calls = [(a, b, _zeros(out, "out", sides)) for a, b in product(*parts.values())]
    return lambda: [_corner(torch.matmul(a, b, out=d), out) for a, b, d in calls]


def _parts(torch: Any, tensor: Any) -> Any:
    return torch.view_as_real(tensor).unbind(-1)


def needs_padding(operands: Operands) -> bool:
    return _aligned_sides(operands) != _sides(operands)


def padded(inner: Product, sample: Operands) -> Product:
    """`inner` on aligned copies of those operands that need them. It returns a view of a padded D.

    The copies are timed. Their buffers are zeroed once and kept, so the padding itself is free.
    """
    sides = _aligned_sides(sample)
    buffers = {
        name: _zeros(sample[name], name, sides)
        for name in ("a", "b", "c")
        if name in sample and sample[name].shape[-2:] != _shape(name, sides)
    }

    def prepare(operands: Operands) -> Timed:
        copies = [(_corner(each, operands[n]), operands[n]) for n, each in buffers.items()]
        run = inner({**operands, **buffers, "out": _zeros(operands["out"], "out", sides)})

        def timed() -> Any:
            for destination, source in copies:
                destination.copy_(source)
            return _corner(run(), operands["out"])

        return timed

    return prepare


def _sides(operands: Operands) -> dict[str, int]:
    (m, k), n = operands["a"].shape[-2:], operands["b"].shape[-1]
    return {"m": m, "n": n, "k": k}


def _aligned_sides(operands: Operands) -> dict[str, int]:
    """The least m, n and k at which every line of A, B and D is a multiple of 16 bytes."""
    sides = _sides(operands)
    for name in ("a", "b", "out"):
        tensor, (rows, columns) = operands[name], tuple(_SIDES[name])
        along = columns if _is_row_major(tensor) else rows
        sides[along] = round_up(sides[along], _ALIGNED_BYTES // tensor.itemsize)
    # torch's and vLLM's 8-bit products ask this of both sides of B, whatever its layout.
    if operands["a"].itemsize == 1:
        sides |= {side: round_up(sides[side], _ALIGNED_BYTES) for side in "nk"}
    return sides


def _is_row_major(tensor: Any) -> bool:
    return bool(tensor.stride(-1) == 1)


def _shape(name: str, sides: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(sides[side] for side in _SIDES[name])


def _zeros(like: Any, name: str, sides: Mapping[str, int]) -> Any:
    """The named operand at those sides, with the batch, element and layout of `like`."""
    batch, (rows, columns) = like.shape[:-2], _shape(name, sides)
    if _is_row_major(like):
        return like.new_zeros((*batch, rows, columns))
    return like.new_zeros((*batch, columns, rows)).mT


def _corner(larger: Any, like: Any) -> Any:
    return larger[..., : like.shape[-2], : like.shape[-1]]
