"""Everything that the generator needs to write one program's source."""

from dataclasses import dataclass

from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Variant
from gemmary.catalog.contracts import product_contract
from gemmary.catalog.design import Design
from gemmary.epilogue.tree import Epilogue


@dataclass(frozen=True)
class Blueprint:
    program: Program
    variant: Variant
    epilogue: Epilogue
    design: Design


def draw(
    name: str, operation: str, variant: Variant, design: Design, epilogue: Epilogue
) -> tuple[Kernel, list[Blueprint]]:
    """A kernel's record, and the blueprints of every program that it may launch."""
    program = Program(name, product_contract(variant, design, epilogue))
    fields = vars(variant) | vars(design.tactic)
    kernel = Kernel(**fields, name=name, operation=operation, _product=program, _helpers={})
    return kernel, [Blueprint(program, variant, epilogue, design)]
