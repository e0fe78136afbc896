"""Everything that the generator needs to write the source of a kernel and of its helpers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from gemmary.bundle.backward import K_SUMS
from gemmary.bundle.records import Variant, is_scaled
from gemmary.catalog.design import Design, Operand
from gemmary.catalog.encodings import DECOMPOSED, PLAIN
from gemmary.catalog.launches.copies import Copy, Decompose, InPlace, Permute, Repack
from gemmary.catalog.launches.groups import (
    SLOTS_PER_TILE,
    STRETCHES,
    TILE_STARTS,
    Cleared,
    CutAlongK,
    CutByRows,
    Ungrouped,
)
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.reductions import AlongK, Reduction
from gemmary.catalog.moduli import Moduli
from gemmary.catalog.names import reduce_name
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.prototypes import (
    fold_class,
    helper_prototype,
    product_prototype,
    reduce_prototype,
)
from gemmary.catalog.rounding import RoundingBlueprint, draw_rounding
from gemmary.catalog.scales import before_rounding
from gemmary.catalog.triangles import is_lower, mirroring_effort, skips_tiles
from gemmary.catalog.types import argument_elements, output_elements, sum_element, typing_of
from gemmary.catalog.variants import as_computed, is_transposed, shape_in_kernel
from gemmary.epilogue.reductions import RULES, Rule
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.elements import ELEMENTS, Element


@dataclass(frozen=True)
class CopyBlueprint:
    """A program that only moves operands. `role` is its header's name in kernel/."""

    prototype: Prototype
    role: str
    flags: tuple[tuple[str, bool], ...] = ()
    """Its Config's constants."""
    moduli: Moduli | None = None
    thread_bound: int = 0
    """More threads than it has, if several blocks should share a multiprocessor's registers."""


@dataclass(frozen=True)
class FoldBlueprint:
    """A program that joins a reduction's partials by a rule. `fold` is the rule's class."""

    prototype: Prototype
    fold: str
    role = "fold"


@dataclass(frozen=True)
class StripBlueprint:
    """A program that runs an epilogue in strips. To `reduce`, it first adds up parallel slices."""

    prototype: Prototype
    variant: Variant
    epilogue: Epilogue
    strip_width: int
    role: str


@dataclass(frozen=True)
class ProductBlueprint:
    """A program that multiplies."""

    prototype: Prototype
    variant: Variant
    epilogue: Epilogue
    design: Design

    @property
    def role(self) -> str:
        return self.design.components["kernel"].removeprefix("kernel/")


Blueprint = CopyBlueprint | FoldBlueprint | RoundingBlueprint | StripBlueprint | ProductBlueprint


def draw(
    name: str, operation: str, declared: Variant, design: Design, epilogue: Epilogue
) -> tuple[Product, list[Blueprint]]:
    """A kernel, and the blueprints of every program that it may launch."""
    variant = before_rounding(declared)
    prototype = product_prototype(name, variant, design, epilogue)
    blueprints: list[Blueprint] = [ProductBlueprint(prototype, variant, epilogue, design)]

    def preparation(operand: Operand) -> InPlace:
        if operand.interleave > 1:
            return InPlace()
        kind, blueprint = _COPIES[operand.encoding]
        return kind(_added(blueprint(operand.element), blueprints))

    elements = argument_elements(declared, epilogue)
    of_a, of_b = map(preparation, design.operands)
    if "b.permutation" in elements:
        of_a = Permute(
            _repack(design.operands[0].element).prototype, _added(_permute(), blueprints)
        )
    rounding = None
    if declared.scale_d:
        rounding, blueprint = draw_rounding(variant.output, declared.output, declared.scale_d)
        blueprints.append(blueprint)
    plane_copies = draw_plane_copies(elements, blueprints)

    # Each lane takes two sums, if one access can carry them.
    strip_width, reduce = 32 * min(2, 16 // ELEMENTS[sum_element(variant)].size), None
    if design.tactic.split_k == "parallel":
        reduce = reduce_prototype(reduce_name(operation, variant), variant, epilogue)
        blueprints.append(StripBlueprint(reduce, variant, epilogue, strip_width, "reduce"))

    product = Product(
        declared,
        design.tactic,
        prototype,
        is_transposed(as_computed(variant, epilogue)),
        elements,
        pairing_of(epilogue).sums,
        pairing_of(epilogue).ranges,
        design.piece_width,
        (f"(slots_down * {design.slots[0]})", f"(slots_across * {design.slots[1]})"),
        design.sum_registers,
        epilogue.effort + mirroring_effort(variant, design.components["store"]),
        (of_a, of_b),
        reduce,
        strip_width,
        draw_folds(variant, epilogue, blueprints),
        plane_copies,
        design.fit,
        design.unrolls_epilogue or plain_when(epilogue) is not None,
        _draw_block_copies(prototype, blueprints) if is_scaled(variant) else {},
        design.half_multiple,
        rounding,
        draw_groups(variant, epilogue, blueprints),
        _visited_side(variant, epilogue),
    )
    return product, blueprints


def _visited_side(variant: Variant, epilogue: Epilogue) -> str:
    """The triangle whose tiles the kernel visits, as it sees D, or "" if it visits all."""
    if not skips_tiles(variant, epilogue):
        return ""
    return "lower" if is_lower(as_computed(variant, epilogue)) else "upper"


def _draw_block_copies(prototype: Prototype, blueprints: list[Blueprint]) -> dict[str, InPlace]:
    """Adds the programs that align scales and zero points for TMA. Returns them by field."""
    return {
        field.operand.removeprefix("@"): Repack(
            _added(_repack(ELEMENTS[field.element]), blueprints)
        )
        for field in prototype.fields
        if field.kind == "tensor_map" and field.operand.endswith(("_scales", "_zero_points"))
        if field.operand.startswith("@")
    }


def draw_plane_copies(
    elements: Mapping[str, str], blueprints: list[Blueprint]
) -> dict[int, Prototype]:
    """Adds the programs that stage a call's arrays. Returns them by a real element's bytes."""
    reals = {ELEMENTS[ELEMENTS[each].real] for each in elements.values()}
    sizes = sorted({each.size for each in reals if not each.is_quantised})
    return {size: _added(_plane_copy(8 * size), blueprints) for size in sizes}


def draw_folds(
    variant: Variant, epilogue: Epilogue, blueprints: list[Blueprint]
) -> tuple[Reduction, ...]:
    """Adds the programs that finish an epilogue's reductions, and returns those reductions."""
    computed, outputs = as_computed(variant, epilogue), output_elements(variant, epilogue)
    reductions = []
    for output, each in epilogue.outputs.items():
        if each.rule:
            term = typing_of(variant, epilogue).term_element(output, each)
            results = [term, outputs[output]] if each.shape == "scalar" else [outputs[output]]
            # Only the first fold meets the partials of several groups of rows.
            by_group = [variant.cuts == "rows" and each.shape != "per_row", False]
            drawn = map(partial(_fold, each.rule, term), results, by_group)
            folds = tuple(_added(fold, blueprints) for fold in drawn)
            shape, size = shape_in_kernel(each.shape, computed), _partial_bytes(each.rule, term)
            reductions.append(Reduction(output, shape, size, folds, each.rule.effort))
    if along_k := epilogue.k_reduction:
        term = sum_element(variant)
        fold = _added(_fold(RULES["sum"], term, along_k.element), blueprints)
        reductions.append(AlongK(K_SUMS, along_k.shape, ELEMENTS[term].size, (fold,), effort=0))
    return tuple(reductions)


def draw_groups(variant: Variant, epilogue: Epilogue, blueprints: list[Blueprint]) -> Ungrouped:
    """Adds the programs that a variant's groups need, and returns what launches them."""
    if variant.cuts != "rows":
        return CutAlongK() if variant.cuts else Ungrouped()
    elements = {"out": variant.output, **output_elements(variant, epilogue)}
    results = [
        Cleared("d" if name == "out" else name, not each.rule, ELEMENTS[elements[name]].size)
        for name, each in epilogue.results.items()
        if each.shape in ("matrix", "per_row")
    ]
    sizes = {each.element_size for each in results} or {4}
    layers = {size: _added(_lay_groups(8 * size), blueprints) for size in sorted(sizes)}
    has_row_scales = variant.scale_a and variant.scale_a.block[0] == 1
    return CutByRows(
        results, layers, _added(_gather_scales(), blueprints) if has_row_scales else None
    )


def _added(blueprint: Blueprint, blueprints: list[Blueprint]) -> Prototype:
    blueprints.append(blueprint)
    return blueprint.prototype


@cache
def _repack(element: Element) -> CopyBlueprint:
    bits = 8 * element.size
    elements = dict.fromkeys(("original", "copy"), "c128" if bits == 128 else f"u{bits}")
    return CopyBlueprint(helper_prototype(f"repack_{bits}", elements, 1024, 0, True), "repack")


@cache
def _permute() -> CopyBlueprint:
    elements = {"original": "u16", "order": "s32", "copy": "u16"}
    return CopyBlueprint(helper_prototype("permute_16", elements, 256), "permute")


@cache
def _lay_groups(bits: int) -> CopyBlueprint:
    cleared = {"cleared": "c128" if bits == 128 else f"u{bits}"}
    others = STRETCHES, TILE_STARTS, *(Field(n, "indices", n) for n in ("offsets", "scatter"))
    prototype = helper_prototype(f"lay_groups_{bits}", cleared, 256, 64, others=others)
    return CopyBlueprint(prototype, "lay_groups")


@cache
def _gather_scales() -> CopyBlueprint:
    elements, gather = {"original": "f32", "copy": "f32"}, Field("gather", "indices", "gather")
    prototype = helper_prototype("gather_scales", elements, 256, others=[gather])
    return CopyBlueprint(prototype, "gather_scales")


@cache
def _decompose(element: Element) -> CopyBlueprint:
    elements = dict.fromkeys(("original", "transposed"), element.name)
    elements |= {"copy": "f32", "scales": "f32"}
    return CopyBlueprint(helper_prototype(f"decompose_{element.name}", elements, 256), "decompose")


_COPIES: dict[object, tuple[type[Copy], Callable[[Element], CopyBlueprint]]] = {
    PLAIN: (Repack, _repack),
    DECOMPOSED: (Decompose, _decompose),
}


@cache
def _plane_copy(bits: int) -> CopyBlueprint:
    elements = dict.fromkeys(("from_real", "to_real", "from_imag", "to_imag"), f"u{bits}")
    return CopyBlueprint(helper_prototype(f"copy_planes_{bits}", elements, 256), "copy_planes")


def _partial_bytes(rule: Rule, term: str) -> int:
    return rule.words * ELEMENTS[term].size


@cache
def _fold(rule: Rule, term: str, output: str, by_group: bool = False) -> FoldBlueprint:
    name = f"fold_{rule.name}_{term}_{output}{'_by_group' if by_group else ''}"
    fold, others = fold_class(rule, term), (TILE_STARTS, SLOTS_PER_TILE) if by_group else ()
    elements = {"partials": f"{fold}::Partial", "joined": output}
    prototype = helper_prototype(
        name, elements, 512, 512 * _partial_bytes(rule, term), others=others
    )
    return FoldBlueprint(prototype, fold)
