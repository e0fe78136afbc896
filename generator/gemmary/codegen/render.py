"""Writes a program's .cu file from its blueprint."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2

from gemmary.bundle.records import MIRRORED, Variant
from gemmary.catalog.blueprints import (
    Blueprint,
    CopyBlueprint,
    FoldBlueprint,
    ProductBlueprint,
    StripBlueprint,
)
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.prototypes import fold_class
from gemmary.catalog.rounding import RoundingBlueprint
from gemmary.catalog.triangles import MIRRORING_STORE, is_lower
from gemmary.catalog.types import sum_element, typing_of
from gemmary.catalog.variants import as_computed, is_transposed, shape_in_kernel
from gemmary.codegen.headers import TEMPLATES_FOLDER
from gemmary.codegen.templates import environment_for
from gemmary.epilogue.names import BUILT_INS, Setting
from gemmary.epilogue.printers import cuda_name, to_cuda
from gemmary.epilogue.scaling import guarded, plain_when, skippable
from gemmary.epilogue.tree import Epilogue, Name, Number, Output
from gemmary.epilogue.types import Typing
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import Instruction
from gemmary.hardware.scales import NF4_LEVELS

_CONSTRAINTS = {"f32": "f", "f64": "d", "s32": "r", "u32": "r"}


def render(blueprint: Blueprint) -> str:
    """The text of the program's .cu file."""
    context: dict[str, Any]
    match blueprint:
        case CopyBlueprint(_, role, flags, moduli, thread_bound):
            template, context = "copy.cu.j2", {"flags": dict(flags), "moduli": moduli}
            context |= {"thread_bound": thread_bound, "components": {"kernel": f"kernel/{role}"}}
        case FoldBlueprint(_, fold):
            template, context = "fold.cu.j2", {"fold": fold}
            context["components"] = {"kernel": "kernel/fold"}
        case RoundingBlueprint(prototype, rounding, blocks, team):
            template, context = "quantize.cu.j2", {"rounding": rounding, "blocks": blocks}
            context |= {"team": team, "has_zero_points": prototype.has("zero_points")}
            context["levels"] = NF4_LEVELS if rounding.startswith("Level") else ()
            context["components"] = {"kernel": "kernel/quantize"}
        case StripBlueprint(_, variant, epilogue, strip_width, role):
            template, context = "strips.cu.j2", _epilogue_context(variant, epilogue)
            context |= {"strip_width": strip_width, "role": role}
            context["components"] = {
                "kernel": f"kernel/{role}",
                "pairing": pairing_of(epilogue).header,
                "grouping": grouping_of(variant).header,
                "store": "epilogue/direct_store" if epilogue.d else "epilogue/no_store",
            }
        case ProductBlueprint(_, variant, epilogue, design):
            template, context = "kernel.cu.j2", _epilogue_context(variant, epilogue)
            operands = dict(zip("ab", design.operands, strict=True))
            majors = [operand.k_major for operand in design.instruction_operands or design.operands]
            context["instruction"] = render_instruction(
                design.instruction, *majors, design.narrower_instructions
            )
            context |= {"held_inputs": design.held_inputs, "unrolls": design.unrolls_epilogue}
            context |= {"k_reduction": epilogue.k_reduction, "moduli": design.moduli}
            context |= {"design": design, "components": design.components, "operands": operands}
    if header := context["components"].get("store"):
        context["store"] = _store(header, context["triangle"])
    program, parameters = blueprint.prototype
    context |= {"program": program, "parameters": parameters}
    return _environment().get_template(template).render(context)


@cache
def render_instruction(
    instruction: Instruction,
    a_is_k_major: bool,
    b_is_k_major: bool,
    narrower: tuple[Instruction, ...] = (),
) -> str:
    """The C++ struct that wraps the instruction's PTX, and that of any `narrower` forms of it."""
    template = _environment().get_template(f"arch/{instruction.family}.cu.j2")
    return template.render(
        instruction=instruction,
        instructions=[*narrower, instruction],
        k_major={"a": a_is_k_major, "b": b_is_k_major},
    )


def _store(header: str, triangle: str) -> str:
    store = f"{_class_name(header)}<Config, Piece>"
    is_masked = triangle and header not in ("epilogue/no_store", MIRRORING_STORE)
    return f"TriangularStore<Triangle, Piece, {store}>" if is_masked else store


def _triangle(computed: Variant) -> str:
    """Its class, if it has one."""
    flags = is_lower(computed), computed.triangle == MIRRORED
    return f"Triangle<{', '.join(map(str, flags)).lower()}>" if computed.triangle else ""


def _epilogue_context(variant: Variant, epilogue: Epilogue) -> dict[str, Any]:
    computed, typing = as_computed(variant, epilogue), typing_of(variant, epilogue)
    triangle = _triangle(computed)

    def class_of(shape: str) -> str:
        return _class_name(shape_in_kernel(shape, computed))

    def output_context(name: str, output: Output) -> dict[str, str]:
        term = typing.term_element(name, output)
        kind = fold_class(output.rule, term) if output.rule else term
        value = to_cuda(output.value, typing, term)
        if triangle and not output.rule:
            return {"type": f"TriangularOutput<{triangle}, {kind}, Piece>", "value": value}
        if triangle and variant.triangle != MIRRORED:
            is_outside = f"{triangle}::depth_of(piece.in_d(row, column)) < 0"
            value = f"{is_outside} ? {kind}::padding() : {kind}::Term({value})"
        return {"type": f"{class_of(output.shape)}Output<{kind}, Piece>", "value": value}

    skipped = skippable(epilogue)
    trees = guarded(epilogue, skipped)
    read = {name: f"{name}_input.at(row, column)" for name in epilogue.inputs}
    read |= {n: f"sums[{i}]" for i, n in enumerate(epilogue.sum_names) if n in epilogue.built_ins}
    reduced_to = {shape_in_kernel(o.shape, computed) for o in epilogue.outputs.values() if o.rule}
    return {
        "pairing": pairing_of(epilogue),
        "triangle": triangle,
        "held_inputs": {},
        "unrolls": False,
        "matrix_inputs": [name for name, shape in epilogue.inputs.items() if shape == "matrix"],
        "reduces_rows": not reduced_to.isdisjoint({"per_column", "scalar"}),
        "reduces_columns": not reduced_to.isdisjoint({"per_row", "scalar"}),
        "plain_when": plain_when(epilogue),
        "skippable": skipped,
        "output": variant.output,
        "sum": sum_element(variant),
        "real": typing.arithmetic.real,
        "input_classes": {name: f"{class_of(s)}Input" for name, s in epilogue.inputs.items()},
        "outputs": {name: output_context(name, output) for name, output in trees.outputs.items()},
        "definitions": {
            **{name: _promoted(name, text, typing) for name, text in read.items()},
            **_built_ins(epilogue, computed, typing),
            **{name: to_cuda(expression, typing) for name, expression in trees.let.items()},
        },
        "result": trees.d and to_cuda(trees.d, typing),
        "value": typing.element_of(trees.d) if trees.d else typing.arithmetic.real,
    }


def _promoted(name: str, text: str, typing: Typing) -> str:
    """A sum or an input, in the type that the arithmetic has it in."""
    is_integer = typing.is_integer(Name(name))
    return f"{typing.element_of(Name(name)) if is_integer else 'promote<Real>'}({text})"


def _built_ins(epilogue: Epilogue, computed: Variant, typing: Typing) -> dict[str, str]:
    words = {"row": "row", "column": "column", "m": "m", "n": "n"}
    if is_transposed(computed):
        words = {"row": "column", "column": "row", "m": "n", "n": "m"}
    setting = Setting(ELEMENTS[computed.output])
    return {
        name: each.cuda.format(**words, sums=epilogue.columns_per_output)
        or to_cuda(Number(float(each.value(setting))), typing)
        for name, each in BUILT_INS.items()
        if name in epilogue.built_ins
    }


def _field_type(field: Field) -> str:
    runs = field.interleave, field.row_interleave
    interleave = f", {runs[0]}, {runs[1]}" if max(runs) > 1 else ""
    return {
        "tensor_map": "TensorMap",
        "matrix": f"Matrix<{field.element}{interleave}>",
        "scalar": f"Scalar<{field.element}>",
        "address": f"{field.element}*",
        "problem": "GemmCoord",
        "tiling": "Tiling",
        "cuts": "Cuts",
        "wrap": "Wrap",
        "count": "s32",
        "indices": "Indices",
    }[field.kind]


def _class_name(header: str) -> str:
    return header.rpartition("/")[2].title().replace("_", "")


def _asm_operands(indices: Iterable[int], access: str, register: str, array: str) -> str:
    return ", ".join(f'"{access}{_CONSTRAINTS[register]}"({array}[{i}])' for i in indices)


def _asm_slots(count: int, first: int = 0) -> str:
    return "{" + ", ".join(f"%{first + index}" for index in range(count)) + "}"


@cache
def _environment() -> jinja2.Environment:
    environment = environment_for(TEMPLATES_FOLDER)
    environment.filters.update(
        cxx=lambda value: str(value).lower(),
        side=lambda side: side or "kWholeSide",
        limbs=lambda limbs: "{" + ", ".join(float(each).hex() for each in limbs) + "}",
        field_type=_field_type,
        class_name=_class_name,
        operands=_asm_operands,
        slots=_asm_slots,
        cuda_name=cuda_name,
    )
    return environment
