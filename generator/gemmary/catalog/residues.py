"""The programs that serve a kernel of `math: split` in f64 or c128."""

from dataclasses import replace
from functools import cache

from gemmary.bundle.records import Variant
from gemmary.catalog.blueprints import Blueprint, CopyBlueprint, draw
from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.design import Design, Operand
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.launches.product import Product, Residues
from gemmary.catalog.launches.residues import skips_with
from gemmary.catalog.launches.splits import FIRST_K, UNEVEN_LINES
from gemmary.catalog.moduli import Moduli
from gemmary.catalog.names import kernel_name
from gemmary.catalog.prototypes import helper_prototype
from gemmary.catalog.resolver import resolve
from gemmary.epilogue.tree import Epilogue, Name
from gemmary.hardware.architectures import ARCHITECTURES, Feature
from gemmary.hardware.coords import GemmCoord, MatrixCoord

_BYTES = Variant("u8", "u8", "s32", "u8", "row", "col", "row", "native")
_AS_THEY_ARE = Epilogue({}, {}, {}, Name("acc"), {}, "d = acc", ())
_FOR_WGMMA = Choices(tile=GemmCoord(128, 256, 128), cluster=MatrixCoord(2, 1))
_FOR_OTHERS = Choices(tile=GemmCoord(128, 128, 64))
_MEASURING_THREADS, _TAKING_THREADS = 512, 256


def with_residues(product: Product, design: Design, blueprints: list[Blueprint]) -> Product:
    """Adds those programs, and returns the product with them."""
    assert design.moduli
    (measure_a, take_a), (measure_b, take_b) = (_passes(x, design.moduli) for x in design.operands)
    visits = product.visits if skips_with(product) else ""
    inner, blueprint = _multiplier(
        product.variant.element, design.tactic.arch, visits, design.moduli
    )
    blueprints += measure_a, measure_b, take_a, take_b, blueprint
    measurers = measure_a.prototype, measure_b.prototype
    takers = take_a.prototype, take_b.prototype
    return replace(product, residues=Residues(len(design.moduli.planes), measurers, takers, inner))


@cache
def _passes(operand: Operand, moduli: Moduli) -> tuple[CopyBlueprint, CopyBlueprint]:
    """The programs that measure an operand's lines, and that take their residues."""
    element, run = operand.element.name, operand.interleave
    runs = (run, 1) if operand.k_major else (1, run)
    suffix = element + "_{}x{}".format(*runs) * (run > 1)
    shared = (
        Field("original", "matrix", "original", element, False, *runs),
        Field("exponents", "matrix", "exponents", "s32"),
        UNEVEN_LINES,
    )
    # Each thread leaves two f64s in shared memory.
    sizes = _MEASURING_THREADS, 16 * _MEASURING_THREADS
    measurer = helper_prototype(f"measure_lines_{suffix}", {}, *sizes, others=shared)
    fields = *shared, FIRST_K, Field("planes", "matrix", "planes", "u8")
    taker = helper_prototype(f"take_residues_{suffix}", {}, _TAKING_THREADS, others=fields)
    resident = _TAKING_THREADS * (2 if operand.element.part else 3)
    return (
        CopyBlueprint(measurer, "measure_lines", moduli=moduli),
        CopyBlueprint(taker, "take_residues", moduli=moduli, thread_bound=resident),
    )


@cache
def _multiplier(element: str, arch: str, visits: str, moduli: Moduli) -> tuple[Product, Blueprint]:
    """An ordinary product of bytes, with a split of its own."""
    variant, target = replace(_BYTES, triangle=visits or None), ARCHITECTURES[arch]
    choices = _FOR_WGMMA if target.has(Feature.WGMMA) else _FOR_OTHERS
    plain = resolve(Request(variant, _AS_THEY_ARE, choices), target)
    design = replace(
        plain,
        tactic=replace(plain.tactic, split_k="modular"),
        components={**plain.components, "split": "split/modular_split"},
        moduli=moduli,
    )
    name = kernel_name(operation := f"residues_{element}", variant, design.tactic)
    product, (blueprint, *_) = draw(name, operation, variant, design, _AS_THEY_ARE)
    return product, blueprint
