"""The values of A and B on which a kernel is verified."""

import math
from typing import Any

import numpy as np

from gemmary.bundle.records import Kernel
from gemmary.hardware.elements import ELEMENTS

Shape = tuple[int, ...]


def random_values(
    generator: np.random.Generator, shape: Shape, element: str, scale: float = 1.0, most: int = 255
) -> Any:
    """Normal floats of that spread, or integers from all over an 8-bit range, in f64 or c128."""
    kind = ELEMENTS[element]
    if kind.part:
        real, imag = (random_values(generator, shape, kind.part, scale) for _ in range(2))
        return real + 1j * imag
    if kind.is_float:
        return generator.normal(0, scale, shape).astype(kind.dtype).astype(np.float64)
    low, high = max(kind.lowest, -128), min(kind.highest, most)
    return generator.integers(int(low), int(high), shape, endpoint=True).astype(np.float64)


def spread_for(element: str, k: int) -> float:
    """A scale for A and B that puts sums near 1: inside f16, and where activations bend."""
    return 1.0 if ELEMENTS[element].is_quantised else float(max(1, k) ** -0.25)


def random_factors(
    generator: np.random.Generator, kernel: Kernel, a: Shape, b: Shape
) -> tuple[Any, Any]:
    """Random A and B that use every bit of each element, and so show any loss of precision."""
    scale = spread_for(kernel.element, k := a[-1])
    # Unsigned terms never cancel, and a long sum of large ones would wrap.
    most = max(1, math.isqrt(2**31 // max(1, k))) if _is_unsigned(kernel) else 255
    return (
        random_values(generator, a, kernel.element, scale, most),
        random_values(generator, b, kernel.element_b, scale, most),
    )


def exact_factors(
    generator: np.random.Generator, kernel: Kernel, a: Shape, b: Shape
) -> tuple[Any, Any]:
    """Small whole numbers, whose sums no accumulator rounds and no output hides, at any K.

    Each random term t comes three times, a few places apart, as t, t and -2t. So the sum over any
    range of K stays small. Every term is also 1 modulo 3, so the sum over a range is never 0 unless
    its length is a multiple of 3, and a missing step of K changes every element.
    """
    if _is_unsigned(kernel):
        density = _density(kernel, a[-1])
        return 1.0 * (generator.random(a) < density), 1.0 * (generator.random(b) < density)
    # With partitions_k, each warp's own share of K must cancel.
    partitions = np.arange(k := a[-1]) % kernel.tile.k // kernel.warp_tile.k
    triples, turns = np.divmod(np.argsort(np.argsort(partitions, kind="stable")), 3)
    sources, weights = triples + 2 - turns, np.where(turns == 2, -2, 1)

    def draw(shape: Shape, element: str) -> Any:
        if part := ELEMENTS[element].part:
            return draw(shape, part) + 1j * draw(shape, part)
        return generator.choice([1.0, -2.0 if ELEMENTS[element].lowest < 0 else 4.0], shape)

    of_a = draw((*a[:-1], k // 3 + 3), kernel.element)[..., sources]
    of_b = draw((*b[:-2], k // 3 + 3, b[-1]), kernel.element_b)[..., sources, :]
    if ELEMENTS[kernel.element].lowest < 0:
        return of_a * weights, of_b
    return of_a, of_b * weights[:, None]


def _is_unsigned(kernel: Kernel) -> bool:
    return ELEMENTS[kernel.element].lowest == ELEMENTS[kernel.element_b].lowest == 0


def _density(kernel: Kernel, k: int) -> float:
    """The share of ones in unsigned operands, which cannot cancel: what the output can count."""
    output = ELEMENTS[kernel.output]
    share = (2**output.precision if output.precision else output.highest) / 4 / max(1, k)
    return min(0.5, share / 2 if kernel.math == "xor_popc" else math.sqrt(share))
