"""Element types."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gemmary.hardware.architectures import Feature


@dataclass(frozen=True)
class Element:
    """A number format, and how arrays store it."""

    name: str
    bits: int
    array_name: str
    """What NumPy, ml-dtypes, CuPy and torch all call the type that stores it."""
    highest: float
    lowest: float
    precision: int | None = None
    """Significant bits of a float; None for an integer."""
    tiniest: float = 0.0
    conversion_needs: Feature | None = None
    """What an architecture must have to convert it to and from f32."""
    part: str = ""
    """The element of a complex number's two parts, whose range and precision it has."""

    @property
    def parts(self) -> int:
        """How many real numbers make up one."""
        return 2 if self.part else 1

    @property
    def real(self) -> str:
        return self.part or self.name

    @property
    def is_float(self) -> bool:
        return self.precision is not None

    @property
    def rounding(self) -> float:
        """The unit roundoff: the most that one rounding to it loses, as a share of the value."""
        return 0.0 if self.precision is None else 2.0**-self.precision

    @property
    def min_normal(self) -> float:
        return 0.0 if self.precision is None else self.tiniest * 2.0 ** (self.precision - 1)

    @property
    def is_quantised(self) -> bool:
        return not self.is_float or self.bits < 16

    @cached_property
    def per_byte(self) -> int:
        """How many are packed in a byte. Device code sees only the bytes."""
        return max(1, 8 // self.bits)

    @cached_property
    def size(self) -> int:
        """Bytes in the unit that stores it."""
        return max(1, self.bits // 8)

    @property
    def storage(self) -> str:
        return "u8" if self.per_byte > 1 else self.name

    @property
    def dtype(self) -> Any:
        import numpy

        if not hasattr(numpy, self.array_name):
            import ml_dtypes

            return numpy.dtype(getattr(ml_dtypes, self.array_name))
        return numpy.dtype(self.array_name)


def _float(
    name: str,
    bits: int,
    array_name: str,
    precision: int,
    highest: float,
    tiniest: float,
    needs: Feature | None = None,
) -> Element:
    return Element(name, bits, array_name, highest, -highest, precision, tiniest, needs)


ELEMENTS = {
    element.name: element
    for element in (
        _float("f16", 16, "float16", 11, 65504.0, 2.0**-24),
        _float(
            "bf16", 16, "bfloat16", 8, (2 - 2.0**-7) * 2.0**127, 2.0**-133, Feature.BF16_CONVERSION
        ),
        _float("f32", 32, "float32", 24, (2 - 2.0**-23) * 2.0**127, 2.0**-149),
        _float("f64", 64, "float64", 53, (2 - 2.0**-52) * 2.0**1023, 2.0**-1074),
        _float("e4m3", 8, "float8_e4m3fn", 4, 448.0, 2.0**-9, Feature.FP8_CONVERSION),
        _float("e5m2", 8, "float8_e5m2", 3, 57344.0, 2.0**-16, Feature.FP8_CONVERSION),
        Element("s8", 8, "int8", 127, -128),
        Element("u8", 8, "uint8", 255, 0),
        Element("s32", 32, "int32", 2**31 - 1, -(2**31)),
        Element("s64", 64, "int64", 2**63 - 1, -(2**63)),
        Element("s4", 4, "uint8", 7, -8),
        Element("u4", 4, "uint8", 15, 0),
        _float("e2m1", 4, "uint8", 2, 6.0, 0.5),
        # Its levels are uneven, so these are only about right.
        _float("nf4", 4, "uint8", 3, 1.0, 0.08),
        Element("b1", 1, "uint8", 1, 0),
    )
}

ELEMENTS |= {
    f"c{bits}": replace(
        ELEMENTS[part], name=f"c{bits}", bits=bits, array_name=f"complex{bits}", part=part
    )
    for bits, part in ((32, "f16"), (64, "f32"), (128, "f64"))
}
COMPLEX_ELEMENTS = {e.part: e.name for e in ELEMENTS.values() if e.part}

WEIGHT_ELEMENTS = ("e2m1", "nf4")
"""Those that only a B with scales can have."""
OPERAND_ELEMENTS = tuple(name for name in ELEMENTS if name not in ("s32", "s64", *WEIGHT_ELEMENTS))

# The elements that a call's array can hold by itself, by the name of its type.
ARRAY_ELEMENTS = {e.array_name: e.name for e in ELEMENTS.values() if e.per_byte == 1}
