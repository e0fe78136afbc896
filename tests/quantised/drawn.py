"""Quantised operands whose values are known without gemmary."""

import ml_dtypes
import numpy as np

import gemmary
from gemmary.hardware.elements import ELEMENTS

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# Uneven like nf4's own, and short enough that their products are exact.
LEVELS = np.array([-16, -11, -8, -6, -5, -3, -1, 0, 1, 2, 4, 5, 7, 9, 12, 16]) / 16
BF16 = np.dtype(ml_dtypes.bfloat16)


def spread(by_blocks, block, shape):
    """Each block's element, throughout the block."""
    for axis in (-2, -1):
        by_blocks = by_blocks.take(np.arange(shape[axis]) // (block[axis] or shape[axis]), axis)
    return by_blocks.astype(np.float64)


def plain_form(element, shape, block, zero_point=False, scales="f32", seed=0, few=False):
    """The arguments of a `Quantized`, and its values. Every 16-bit float holds those exactly.

    With `few`, the codes stand only for small whole numbers.
    """
    generator, kind = np.random.default_rng([seed, *shape]), ELEMENTS[element]
    counts = (*shape[:-2], *(-(-n // (b or n)) for n, b in zip(shape[-2:], block, strict=True)))
    fields = {"element": element, "block": block}
    if element in ("e2m1", "nf4"):
        codes = generator.integers(0, 16, shape, np.uint8)
        values = (E2M1 if element == "e2m1" else LEVELS)[codes]
        fields |= {"levels": LEVELS.astype(np.float32)} if element == "nf4" else {}
    elif kind.is_float:
        drawn = generator.integers(-2, 3, shape) if few else generator.integers(-15, 16, shape) / 4
        codes = drawn.astype(kind.dtype)
        values = codes.astype(np.float64)
    else:
        low, high = (max(kind.lowest, -2), 2) if few else (kind.lowest, kind.highest)
        values = codes = generator.integers(low, high, shape, endpoint=True)
    if zero_point:
        fields["zero_points"] = generator.integers(kind.lowest, kind.highest, counts, endpoint=True)
        values = values - spread(fields["zero_points"], block, shape)
    factors = generator.choice([0.25, 0.5, 1, -0.5], counts).astype(ELEMENTS[scales].dtype)
    return {"codes": codes, "scales": factors, **fields}, values * spread(factors, block, shape)


def put(array, device):
    """A NumPy array as torch's on a GPU, and as it is on the emulator."""
    return as_torch(array).cuda() if device == "cuda" and isinstance(array, np.ndarray) else array


def as_torch(array):
    import torch

    bits = torch.from_numpy(np.ascontiguousarray(array).view(f"u{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def got(array):
    """In f64, on the host."""
    return array.double().cpu().numpy() if hasattr(array, "double") else np.asarray(array, float)


def quantised(device, *arguments, **keywords):
    """A `Quantized` where the device reads it, and its values."""
    fields, values = plain_form(*arguments, **keywords)
    return gemmary.Quantized(**{name: put(each, device) for name, each in fields.items()}), values
