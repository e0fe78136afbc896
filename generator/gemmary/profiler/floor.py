"""The roofline: the least time that a device could take for the arithmetic or the bytes."""

from typing import NamedTuple

from gemmary.bundle.records import Variant, has_residues
from gemmary.catalog.moduli import moduli_of
from gemmary.hardware.elements import ELEMENTS


class _Sustained(NamedTuple):
    terabytes: float
    teraflops: dict[str, float]
    """By what its units multiply."""


_CARDS = {
    "NVIDIA H100 80GB HBM3": _Sustained(
        3.0,
        {"f64": 67, "f32": 67, "tf32": 400, "split": 800 / 3, "f16": 800, "bf16": 800}
        | dict.fromkeys(("e4m3", "e5m2", "s8", "u8"), 1600),
    )
}


def floor_microseconds(card: str, variant: Variant, flops: int, traffic: int) -> float | None:
    """The roofline time of a problem, or None where the device's rates are not known."""
    if (sustained := _CARDS.get(card)) is None:
        return None
    wider = max(ELEMENTS[variant.element], ELEMENTS[variant.element_b], key=lambda each: each.bits)
    rate = sustained.teraflops.get(variant.math) or sustained.teraflops.get(wider.real)
    if has_residues(variant):
        # A complex multiply-add counts as four.
        rate = sustained.teraflops["u8"] * wider.parts**2 / len(moduli_of(wider.parts).planes)
    if rate is None:
        return None
    arithmetic = flops * (0.75 if variant.math == "3m" else 1) / rate
    return 1e-6 * max(arithmetic, traffic / sustained.terabytes)
