"""A product's contract: the layouts that it takes, what it copies first, and what it costs."""

from collections.abc import Callable, Iterator
from typing import Any

from gemmary.bundle.contract import Contract, Remark, Traits
from gemmary.bundle.records import (
    Kernel,
    Variant,
    as_multiplied,
    is_paired,
    is_promoted,
    is_scaled,
    scales_along_k,
)
from gemmary.catalog.launches.halves import ARE_APART
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.splits import SPLITS
from gemmary.hardware.coords import ceil_div
from gemmary.hardware.elements import ELEMENTS

MainloopTraits = Callable[[Product], dict[str, Any]]
"""Gives the fields of `Traits` that a family of mainloops decides."""

_REGISTERS, _PROMOTED_RUN = 64 * 1024, 128
# About how many a thread takes to convert and scale one code, by csrc_templates/encoding/codes.cuh.
_CONVERTING_INSTRUCTIONS = {"u4": 2.25, "s4": 2.25, "e2m1": 3.25, "nf4": 3.75}
# Fitted on an H100: the multiply-adds that copying an element to shared memory takes the place of,
# and the share that a real operand adds if its loads from there run along K.
_SIMT_COPYING, _SIMT_K_MAJOR = 4, 0.04
_NOT_REPACKED = (
    "Interleaved operands are not repacked: make them, and any matrix input of an interleaved D, "
    "with gemmary.pack."
)


def write_kernel(operation: str, product: Product, mainloop_traits: MainloopTraits) -> Kernel:
    """The kernel's record, with its contract."""
    of_a, of_b = (preparation.passes(factor) for factor, preparation in product.factors())
    traits = Traits(
        tile_columns=product.tactic.tile.n // product.sums,
        row_unit=product.row_unit,
        tile_depth=product.depth,
        a_is_k_major=not product.prototype.field("a").transposed,
        b_is_k_major=product.prototype.field("b").transposed,
        sum_bytes=product.sum_bytes,
        epilogue_instructions=product.epilogue_instructions,
        unrolls_epilogue=product.unrolls_epilogue,
        piece_columns=product.piece_width,
        reductions=sum(each.effort for each in product.reductions),
        steps_in_flight=product.tactic.stages - 1,
        thread_sums=product.tactic.warp_tile.mn.product() / 128,
        converting_cycles=_converting_cycles(product),
        outer_scales=_count_outer_scales(product.variant),
        b_packing=product.b_packing,
        fits_ahead=not (product.variant.cuts or product.visits),
        folds_triangle=bool(product.visits),
        **mainloop_traits(product),
        **SPLITS[product.tactic.split_k].traits,
    )
    program, refusals = product.prototype.program, tuple(_refusals(product))
    contract = Contract(
        program, product.elements, product.transposed, refusals, (of_a, of_b), traits
    )
    fields = vars(product.variant) | vars(product.tactic)
    return Kernel(**fields, name=program.name, operation=operation, _contract=contract)


def _refusals(product: Product) -> Iterator[Remark]:
    mismatches = []
    for field in product.prototype.arrays():
        name = field.operand
        rows, columns = ("column", "row") if field.transposed else ("row", "column")
        differs = f"{name}.{rows}_run != {field.row_interleave}"
        differs += f" or {name}.{columns}_run != {field.interleave}"
        mismatches.append(f"{name}.buffer and ({differs})")
    yield Remark(" or ".join(mismatches), _NOT_REPACKED)
    for factor, preparation in product.factors():
        rule = _NOT_REPACKED
        if factor.ranges and not factor.field.transposed:
            rule = f"Each half of b must be a multiple of {product.tactic.alignment} columns."
        yield Remark(f"not {preparation.is_possible(factor)}", rule)
    if product.ranges > 1 and (multiple := product.half_multiple) > 1:
        rule = f"Each half of b must be a multiple of {multiple} columns, or an array of its own."
        yield Remark(f"not {ARE_APART} and n % {multiple}", rule)


def _converting_cycles(product: Product) -> float:
    variant, tactic = product.variant, product.tactic
    is_narrower = ELEMENTS[variant.element_b].bits < ELEMENTS[variant.element].bits
    if not is_narrower or tactic.mainloop == "pipelined":
        return 0
    # Every warp of a column converts its own copy.
    codes = tactic.tile.nk.product() * tactic.tile.m // tactic.warp_tile.m
    return codes * _CONVERTING_INSTRUCTIONS.get(variant.element_b, 3.25) / 128


def _count_outer_scales(variant: Variant) -> int:
    a, b = variant.scale_a, variant.scale_b
    return bool(a and not a.block[1]) + bool(b and not b.block[0])


def _waiting(product: Product) -> dict[str, Any]:
    """The traits of a warpgroup that works on its operands or sums between multiplications."""
    variant, tile, share = product.variant, product.tactic.tile, product.tactic.warp_tile
    transposes = variant.math == "tf32" and not product.prototype.field("b").transposed
    if transposes or _converting_cycles(product):
        return {"waits": 1}
    if not (is_scaled(variant) and is_promoted(variant)):
        return {}
    runs, is_swapped = ceil_div(tile.k, _PROMOTED_RUN), product.tactic.operands == "swapped"
    # Where a thread has many rows, each one's scale takes a load and a product besides.
    each = 1.75 if is_swapped and scales_along_k(variant) else 1
    return {
        "waits": runs * (share.n if is_swapped else share.m) // 64,
        "promoting_cycles": runs * each * tile.mn.product() / 128,
    }


def warpgroup_traits(product: Product) -> dict[str, Any]:
    """Of a mainloop in which wgmma reads its operands from shared memory, unless they are codes."""
    tile, share = product.tactic.tile, product.tactic.warp_tile
    multiply_adds, bits = _real_products(product)
    bits = 16 if is_paired(product.variant) else bits
    width = share.m if product.tactic.operands == "swapped" else share.n
    a_bits = ELEMENTS[product.variant.element_b].bits if _converting_cycles(product) else bits
    return {
        **_waiting(product),
        "groups": (tile // share).product(),
        "most_resident": 1,
        "math_cycles": multiply_adds * bits / 32768,
        "shared_bytes": multiply_adds * (bits / 64 + a_bits / width) / 8,
        "overlaps_epilogue": tile == product.tactic.warp_tile,
    }


def warp_traits(product: Product) -> dict[str, Any]:
    """Of a mainloop in which every warp both loads and multiplies."""
    variant, tactic, threads = product.variant, product.tactic, product.prototype.program.threads
    multiply_adds, bits = _real_products(product)
    if bits == 64:
        rate = 128 if tactic.op_class == "tensorop" else 64
    else:
        rate = 128 * tactic.instruction.k if tactic.op_class == "simt" else 20000 // bits
    # Each fragment of tf32 is rounded on its way from shared memory.
    rate = rate * 2 // 3 if variant.math == "tf32" else rate
    # Wide elements multiply so slowly that further loads mostly hide behind them.
    widest = _widest_bits(product)
    narrow_loads = (128 / widest / tactic.alignment) ** (0.125 if widest >= 32 else 0.5)
    gathers_bytes = bits == 8 and (variant.layout_a, variant.layout_b) != ("row", "col")
    slowness = narrow_loads * (2 if gathers_bytes else 1) * _simt_slowness(product)
    # An estimate, since a kernel is chosen before it is compiled.
    registers = min(255, 100 + product.sum_registers * 16 // 15)
    return {
        "most_resident": max(1, _REGISTERS // (registers * threads)),
        "math_cycles": multiply_adds / rate * slowness,
        "fragment_loads": 1 / tactic.warp_tile.m + 1 / tactic.warp_tile.n,
        "loading_warps": threads // 32,
    }


def _simt_slowness(product: Product) -> float:
    """Of a SIMT kernel of floats, against a tile of 64 by 64 whose operands lie across K."""
    tactic, prototype = product.tactic, product.prototype
    if tactic.op_class != "simt" or tactic.instruction.k > 1:
        return 1
    k_major = (not prototype.field("a").transposed) + prototype.field("b").transposed
    copying = _SIMT_COPYING * (1 / tactic.tile.m + 1 / tactic.tile.n - 2 / 64)
    return 1 + copying + _SIMT_K_MAJOR * k_major / ELEMENTS[product.variant.element].parts


def register_staged_traits(product: Product) -> dict[str, Any]:
    """Of such a mainloop whose tiles pass through registers on their way to shared memory."""
    return warp_traits(product) | {"loads_through_registers": True}


def _widest_bits(product: Product) -> int:
    return max(ELEMENTS[product.variant.element].bits, ELEMENTS[product.variant.element_b].bits)


def _real_products(product: Product) -> tuple[int, int]:
    """The real multiply-adds in one step of K, and the bits of their factors."""
    variant, bits = as_multiplied(product.variant, product.tactic.op_class), _widest_bits(product)
    multiply_adds = product.tactic.tile.product() * (3 if is_paired(variant) else 1)
    if ELEMENTS[variant.element].part:
        return multiply_adds * (3 if variant.math == "3m" else 4), bits // 2
    return multiply_adds, bits
