"""The moduli by which `math: split` cuts f64 and c128 into bytes, and joins the products again.

This is the second scheme of Ozaki, Uchino and Imamura. csrc_templates/residues/planes.cuh says how
the device uses these numbers.
"""

import math
from functools import cache
from typing import NamedTuple

# Enough that an element keeps about as many bits as a native product's term does, up to a K of
# some thousands. Beyond that the native sum loses bits as fast.
_WANTED_BITS = 117
_LIMBS, _LIMB_BITS = 3, 40
# Room for the rounding of the elements, of their norm, and of the reconstruction's quotient.
_MARGIN = 1 - 2**-10

Limbs = tuple[int, ...]
"""The terms of a whole number, largest first. Sums of bytes times each are exact in f64."""


class Plane(NamedTuple):
    """One matrix of bytes that stands for a matrix of integers."""

    modulus: int
    offset: int
    digits: tuple[tuple[int, int], ...]
    """For each part: what its eight bytes are each worth, as bytes of two words."""
    weights: tuple[Limbs, ...]
    """For each part of a result: what a unit of this plane's residue adds to it."""


class Moduli(NamedTuple):
    """The planes of one element."""

    planes: tuple[Plane, ...]
    period: Limbs
    """The product of the moduli."""
    greatest_norm: float
    """The sum of two lines that are no longer than this is under half of the period."""


@cache
def moduli_of(parts: int) -> Moduli:
    """Of an element with that many parts.

    Where -1 has square roots, putting each in place of i turns a complex product into two real
    ones. So a complex element takes only such moduli, and has two planes for each.
    """
    units: dict[int, list[tuple[int, ...]]] = {}
    for modulus in range(256, 1, -1):
        period = math.prod(units)
        root = next((each for each in range(modulus) if (each * each + 1) % modulus == 0), 0)
        if period >> _WANTED_BITS or math.gcd(period, modulus) > 1:
            continue
        if parts == 1:
            units[modulus] = [(1,)]
        elif root and modulus % 2:
            units[modulus] = [(1, root), (1, modulus - root)]
    planes = (_plane(modulus, each, period) for modulus in units for each in units[modulus])
    return Moduli(tuple(planes), _limbs(period), _MARGIN * math.sqrt(period / 2))


def _plane(modulus: int, units: tuple[int, ...], period: int) -> Plane:
    """`units` are what stands for 1, and for any i."""

    def word(unit: int, first: int) -> int:
        worths = (unit * 256**place % modulus for place in range(first, first + 4))
        return int.from_bytes(bytes(worths), "little")

    others = period // modulus
    return Plane(
        modulus,
        # The device adds 2^63 to each part, so that its bytes have no sign.
        -(2**63) * sum(units) % modulus,
        tuple((word(unit, 0), word(unit, 4)) for unit in units),
        tuple(_limbs(others * pow(others * len(units) * unit, -1, modulus)) for unit in units),
    )


def _limbs(number: int) -> Limbs:
    starts = reversed(range(0, _LIMBS * _LIMB_BITS, _LIMB_BITS))
    return tuple(number & (2**_LIMB_BITS - 1) << start for start in starts)
