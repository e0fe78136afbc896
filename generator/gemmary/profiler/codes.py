"""Quantised operands: to be timed, and with known values on which a kernel is verified."""

from typing import Any, NamedTuple

import numpy as np

from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import NF4_LEVELS, Scale, block_argument, shape_of_scales
from gemmary.profiler.arrays import Arrays
from gemmary.profiler.factors import Shape, random_values
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.namespace import cast
from gemmary.runtime.arrays.spec import blocked_spec
from gemmary.runtime.quantized import Quantized, assembled

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_VALUES = {"e2m1": np.array([*_E2M1, *(-each for each in _E2M1)]), "nf4": np.array(NF4_LEVELS)}
# Those that stand for -1, 0 and 1.
_UNIT_CODES = {"e2m1": (10, 0, 2), "nf4": (0, 7, 15)}


class Pattern(NamedTuple):
    """The plain form of some matrices, in f64."""

    codes: Any
    scales: Any
    zero_points: Any
    values: Any


def random_quantized(arrays: Arrays, shape: Shape, element: str, scale: Scale) -> Quantized:
    counts, kind = shape_of_scales(shape, scale.block), ELEMENTS[element]

    def codes(sides: Shape) -> Any:
        return arrays.random(sides, "u4" if element in _VALUES else element)

    # Values near the inverse root of K keep the sums in any output's range.
    size = max(shape[-2:]) ** -0.5 / (1 if kind.is_float else kind.highest)
    scales = cast(abs(arrays.random(counts, "f32", size)), scale.element)
    zero_points = codes(counts) if scale.zero_point else None
    return quantized(codes(shape), scales, zero_points, element, scale)


def quantized(codes: Any, scales: Any, zero_points: Any, element: str, scale: Scale) -> Quantized:
    return Quantized(codes, scales, element, block_argument(scale.block), zero_points)


def room_for_codes(arrays: Arrays, shape: Shape, element: str, scale: Scale) -> Quantized:
    """A D to be written."""
    blocking = Blocking(element, "row", shape, scale.block)
    specs = {name: blocked_spec(blocking.of(name), scale.element) for name in ("codes", "scales")}
    return assembled(blocking, {n: arrays.random(s.shape, s.element) for n, s in specs.items()})


def draw_pattern(
    generator: np.random.Generator, shape: Shape, element: str, scale: Scale, size: float | None
) -> Pattern:
    """Values of about that `size`. With None, they are so simple that their sums are exact."""
    kind, counts = ELEMENTS[element], shape_of_scales(shape, scale.block)

    def codes(sides: Shape) -> Any:
        if size is not None:
            return random_values(generator, sides, "u4" if element in _VALUES else element)
        units = _UNIT_CODES.get(element, (0, 1, 2) if kind.lowest == 0 else (-1, 0, 1))
        return 1.0 * generator.choice(units, sides)

    def spread(by_blocks: Any) -> Any:
        for axis, side in zip((-2, -1), scale.block, strict=True):
            by_blocks = by_blocks.take(np.arange(shape[axis]) // (side or shape[axis]), axis)
        return by_blocks

    scales = generator.choice([1.0, 2.0], counts)
    if size is not None:
        scales = generator.uniform(0.5, 1, counts) * size / (1 if kind.is_float else kind.highest)
        scales = scales.astype(ELEMENTS[scale.element].dtype).astype(np.float64)
    drawn, zero_points = codes(shape), codes(counts) if scale.zero_point else None
    values = _VALUES[element][drawn.astype(int)] if element in _VALUES else drawn
    values = values if zero_points is None else values - spread(zero_points)
    return Pattern(drawn, scales, zero_points, values * spread(scales))


def storage_of(element: str) -> str:
    """The element of an array of such codes."""
    return "u8" if element in _VALUES else element
