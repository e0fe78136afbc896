"""Takes codes and scales out of the words and bytes that hold them."""

import math
from typing import Any

from gemmary.runtime.arrays.namespace import cast, constant, dense, module_of, reinterpret

E8M0 = ("uint8", "float8_e8m0fnu")
_POWERS_OF_TWO = [*(2.0 ** (exponent - 127) for exponent in range(255)), math.nan]


def unpacked(array: Any, bits: int) -> Any:
    """A byte for each field of 4 or 8 bits along the last axis, with a word's lowest first."""
    # Every host and GPU that we run on is little-endian.
    octets = reinterpret(dense(array), "u8")
    return octets if bits == 8 else interleaved(octets & 15, octets >> 4)


def interleaved(even: Any, odd: Any) -> Any:
    pairs = module_of(even).stack([even, odd], -1)
    return pairs.reshape(*even.shape[:-1], 2 * even.shape[-1])


def words_for(count: int, bits: int) -> int:
    return (count * bits + 31) // 32


def powers_of_two(exponents: Any) -> Any:
    """From e8m0 to bf16, which holds them all. A shift would get the first and the last wrong."""
    return constant(exponents, _POWERS_OF_TWO, "bf16")[cast(reinterpret(exponents, "u8"), "s32")]
