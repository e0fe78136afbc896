"""Everything that the generator needs to write each program's source."""

from dataclasses import dataclass

from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Variant
from gemmary.catalog.contracts import (
    fold_contract,
    product_contract,
    reduce_contract,
    repack_contract,
)
from gemmary.catalog.design import Design, operands_of
from gemmary.catalog.names import reduce_name
from gemmary.catalog.variants import arithmetic_element, as_computed, output_elements
from gemmary.epilogue.tree import Epilogue


@dataclass(frozen=True)
class RepackBlueprint:
    program: Program


@dataclass(frozen=True)
class FoldBlueprint:
    program: Program
    rule: str


@dataclass(frozen=True)
class ReduceBlueprint:
    program: Program
    variant: Variant
    epilogue: Epilogue


@dataclass(frozen=True)
class ProductBlueprint:
    program: Program
    variant: Variant
    epilogue: Epilogue
    design: Design


Blueprint = RepackBlueprint | FoldBlueprint | ReduceBlueprint | ProductBlueprint


def _fold(rule: str, element: str, output: str) -> FoldBlueprint:
    program = Program(f"fold_{rule}_{element}_{output}", fold_contract(element, output))
    return FoldBlueprint(program, rule)


def draw(
    name: str, operation: str, variant: Variant, design: Design, epilogue: Epilogue
) -> tuple[Kernel, list[Blueprint]]:
    """A kernel's record, and the blueprints of every program that it may launch."""
    helpers: dict[str, Blueprint] = {}
    for letter, operand in zip("ab", operands_of(as_computed(variant, epilogue)), strict=True):
        if operand.interleave == 1:
            bits = 8 * operand.element.size
            repack = Program(f"repack_{bits}", repack_contract(bits))
            helpers[f"repack_{letter}"] = RepackBlueprint(repack)
    if design.tactic.split_k == "parallel":
        reduce = Program(reduce_name(operation, variant), reduce_contract(variant, epilogue))
        helpers["reduce"] = ReduceBlueprint(reduce, variant, epilogue)
    arithmetic = arithmetic_element(variant)
    for output, element in output_elements(variant, epilogue).items():
        if rule := epilogue.outputs[output].rule:
            helpers[f"fold_{output}"] = _fold(rule, arithmetic, element)
            if epilogue.outputs[output].shape == "scalar":
                helpers[f"prefold_{output}"] = _fold(rule, arithmetic, arithmetic)

    product = Program(name, product_contract(variant, design, epilogue))
    kernel = Kernel(
        **(vars(variant) | vars(design.tactic)),
        name=name,
        operation=operation,
        _product=product,
        _helpers={purpose: each.program for purpose, each in helpers.items()},
    )
    return kernel, [ProductBlueprint(product, variant, epilogue, design), *helpers.values()]
