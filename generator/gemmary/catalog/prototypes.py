"""The parameters, threads and shared memory of each program that the catalog generates."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from gemmary.bundle.backward import K_SUMS
from gemmary.bundle.contract import Program
from gemmary.bundle.records import Variant, has_residues
from gemmary.catalog.design import Design, Operand
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.launches.grids import CUTS
from gemmary.catalog.launches.groups import STRETCHES
from gemmary.catalog.launches.halves import RIGHT_FIELD, RIGHT_TENSOR
from gemmary.catalog.launches.parameters import Field, Prototype, lay_out
from gemmary.catalog.launches.reductions import partials_of
from gemmary.catalog.launches.residues import RECONSTRUCTING
from gemmary.catalog.launches.scales import RIGHT_START
from gemmary.catalog.launches.splits import SPLITS
from gemmary.catalog.launches.wrapping import WRAP
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.splits import WRAPPING
from gemmary.catalog.types import input_elements, output_elements, sum_element, typing_of
from gemmary.catalog.variants import as_computed
from gemmary.epilogue.reductions import Rule
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.layouts import LAYOUTS

_EXTENTS = (Field("problem", "problem"), Field("tiling", "tiling"))


def product_prototype(name: str, variant: Variant, design: Design, epilogue: Epilogue) -> Prototype:
    def factor(name: str, operand: Operand, transposed: bool) -> Field:
        element, interleave = operand.element, operand.interleave
        alignment = 16 if operand.codes else design.tactic.alignment * element.bits // 8
        return Field(name, "matrix", name, element.storage, transposed, interleave, 1, alignment)

    a, b = design.operands
    matrices = [
        factor("a", a, transposed=not a.k_major),
        factor("b", b, transposed=b.k_major),
        *_epilogue_fields(variant, epilogue),
    ]
    maps = [
        each._replace(
            name=f"{each.name}_map",
            kind="tensor_map",
            box=design.boxes[each.name],
            rounds_to_tf32=each.name in ("a", "b") and design.instruction.a == "tf32",
            clips_box=each.name in design.clipped_boxes,
        )
        for each in matrices
        if each.name in design.boxes
    ]
    if pairing_of(epilogue).ranges > 1:
        matrices.append(matrices[1]._replace(name=RIGHT_FIELD, operand=RIGHT_TENSOR))
        of_b = [each for each in maps if each.operand == "b"]
        maps += (each._replace(name=f"{RIGHT_FIELD}_map", operand=RIGHT_TENSOR) for each in of_b)
    beside = list(_block_fields(design, pairing_of(epilogue).ranges > 1))
    maps += (each for each in beside if each.kind == "tensor_map")
    matrices += (each for each in beside if each.kind != "tensor_map")
    fields = [*maps, *matrices, *SPLITS[design.tactic.split_k].fields(sum_element(variant))]
    fields += CUTS if design.fit else ()
    fields += [WRAP] if design.components["scheduler"] == WRAPPING else []
    fields += grouping_of(variant).fields
    fields += RECONSTRUCTING if design.moduli and has_residues(variant) else ()
    if epilogue.k_reduction:
        fields.append(Field("k_sums", "matrix", partials_of(K_SUMS), sum_element(variant)))
        fields += Field("slots_down", "count"), Field("slots_across", "count")
    persistent = design.grid == "persistent"
    return _prototype(
        name, fields, design.threads, design.shared_bytes, design.dependent_launch, persistent
    )


def _block_fields(design: Design, has_halves: bool) -> Iterator[Field]:
    """Those of the operands' scales, zero points and so on."""
    for name, operand in zip("ab", design.operands, strict=True):
        owners = (name, RIGHT_FIELD) if has_halves and name == "b" else (name,)
        for array, owner in itertools.product(operand.arrays, owners):
            own = f"{owner}_{array.name}"
            yield (field := Field(own, "matrix", f"@{own}", array.element, alignment=16))
            if box := design.block_boxes.get(f"{name}_{array.name}"):
                yield field._replace(
                    name=f"{own}_map", kind="tensor_map", box=(box.rows, box.columns)
                )
    if has_halves and design.operands[1].arrays:
        yield Field(RIGHT_START, "count")


def reduce_prototype(name: str, variant: Variant, epilogue: Epilogue) -> Prototype:
    partials = SPLITS["parallel"].fields(sum_element(variant))
    return _prototype(name, [*_epilogue_fields(variant, epilogue), *partials], threads=256)


def pointwise_prototype(name: str, variant: Variant, epilogue: Epilogue) -> Prototype:
    table = [STRETCHES] if grouping_of(variant).has_ragged_rows else []
    return _prototype(name, [*_epilogue_fields(variant, epilogue), *table], threads=128)


def helper_prototype(
    name: str,
    elements: Mapping[str, str],
    threads: int,
    shared_bytes: int = 0,
    persistent: bool = False,
    others: Iterable[Field] = (),
) -> Prototype:
    """Of a program that takes matrices with these names and elements, and any `others`."""
    matrices = [Field(each, "matrix", each, element) for each, element in elements.items()]
    return _prototype(name, [*matrices, *others], threads, shared_bytes, persistent=persistent)


def fold_class(rule: Rule, term: str) -> str:
    """The class in csrc_templates/epilogue/folds.cuh that reduces terms of that element."""
    return f"{rule.name.title()}Fold<{term}>"


def _prototype(
    name: str,
    fields: Iterable[Field],
    threads: int,
    shared_bytes: int = 0,
    dependent_launch: bool = True,
    persistent: bool = False,
) -> Prototype:
    placed, size = lay_out([*fields, *_EXTENTS])
    return Prototype(
        Program(name, size, threads, shared_bytes, dependent_launch, persistent), placed
    )


def _epilogue_fields(variant: Variant, epilogue: Epilogue) -> Iterator[Field]:
    computed, run = as_computed(variant, epilogue), LAYOUTS[variant.layout_d].interleave
    runs = (run, 1) if computed == variant else (1, run)

    def like_d(name: str, operand: str, element: str) -> Field:
        return Field(name, "matrix", operand, element, False, *runs)

    if epilogue.d:
        yield like_d("d", "d", variant.output)
    if "k" in epilogue.built_ins:
        yield Field("depth", "count")
    for name, element in input_elements(variant, epilogue).items():
        if (shape := epilogue.inputs[name]) == "matrix":
            yield like_d(f"{name}_input", name, element)
        else:
            yield Field(f"{name}_input", "scalar" if shape == "scalar" else "matrix", name, element)
    for name, element in output_elements(variant, epilogue).items():
        if rule := (output := epilogue.outputs[name]).rule:
            fold = fold_class(rule, typing_of(variant, epilogue).term_element(name, output))
            yield Field(f"{name}_output", "matrix", partials_of(name), f"{fold}::Partial")
        else:
            yield like_d(f"{name}_output", name, element)
