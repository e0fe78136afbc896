"""Everything that the generator needs to write each program's source."""

from dataclasses import dataclass

from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Variant
from gemmary.catalog import contracts
from gemmary.catalog.design import Design
from gemmary.catalog.encodings import DECOMPOSED
from gemmary.catalog.names import reduce_name
from gemmary.catalog.types import Typing, input_elements, output_elements
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.elements import ELEMENTS


@dataclass(frozen=True)
class CopyBlueprint:
    """For any role that only moves operands."""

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


Blueprint = CopyBlueprint | FoldBlueprint | ReduceBlueprint | ProductBlueprint


def _fold(rule: str, element: str, output: str) -> FoldBlueprint:
    program = Program(f"fold_{rule}_{element}_{output}", contracts.fold_contract(element, output))
    return FoldBlueprint(program, rule)


def _operand_copies(design: Design) -> dict[str, Blueprint]:
    copies: dict[str, Blueprint] = {}
    for letter, operand in zip("ab", design.operands, strict=True):
        name, bits = operand.element.name, 8 * operand.element.size
        if operand.encoding is DECOMPOSED:
            program = Program(f"decompose_{name}", contracts.decompose_contract(name))
        else:
            program = Program(f"repack_{bits}", contracts.repack_contract(bits))
        if operand.interleave == 1:
            copies[f"repack_{letter}"] = CopyBlueprint(program)
    return copies


def _plane_copies(elements: list[str]) -> dict[str, Blueprint]:
    widths = {ELEMENTS[ELEMENTS[e].real].bits for e in elements if not ELEMENTS[e].is_quantised}
    programs = (
        Program(f"copy_planes_{n}", contracts.copy_planes_contract(n)) for n in sorted(widths)
    )
    return {program.name: CopyBlueprint(program) for program in programs}


def draw(
    name: str, operation: str, variant: Variant, design: Design, epilogue: Epilogue
) -> tuple[Kernel, list[Blueprint]]:
    """A kernel's record, and the blueprints of every program that it may launch."""
    outputs = output_elements(variant, epilogue)
    elements = [variant.element, variant.element_b, variant.output, *outputs.values()]
    elements += input_elements(variant, epilogue).values()
    helpers: dict[str, Blueprint] = {**_operand_copies(design), **_plane_copies(elements)}
    if design.tactic.split_k == "parallel":
        reduce = Program(
            reduce_name(operation, variant), contracts.reduce_contract(variant, epilogue)
        )
        helpers["reduce"] = ReduceBlueprint(reduce, variant, epilogue)
    for output, element in outputs.items():
        if rule := epilogue.outputs[output].rule:
            arithmetic = Typing(variant, epilogue).element_of(epilogue.outputs[output].value)
            helpers[f"fold_{output}"] = _fold(rule, arithmetic, element)
            if epilogue.outputs[output].shape == "scalar":
                helpers[f"prefold_{output}"] = _fold(rule, arithmetic, arithmetic)

    product = Program(name, contracts.product_contract(variant, design, epilogue))
    kernel = Kernel(
        **(vars(variant) | vars(design.tactic)),
        name=name,
        operation=operation,
        _product=product,
        _helpers={purpose: each.program for purpose, each in helpers.items()},
    )
    return kernel, [ProductBlueprint(product, variant, epilogue, design), *helpers.values()]
