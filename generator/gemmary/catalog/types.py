"""The types of an epilogue's values, which follow from the variant."""

from gemmary.bundle.backward import K_SUMS
from gemmary.bundle.records import Variant
from gemmary.catalog.rejection import Rejection, require
from gemmary.catalog.scales import before_rounding
from gemmary.epilogue.names import SUM_NAMES
from gemmary.epilogue.tree import Call, Epilogue, Number
from gemmary.epilogue.types import Typing
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import companion_elements


def sum_element(variant: Variant) -> str:
    """The type in which sums leave the mainloop."""
    return "f32" if variant.accumulator == "f16" else variant.accumulator


def arithmetic_element(variant: Variant) -> str:
    """The type in which the epilogue computes. Integers get room to saturate instead of wrap."""
    if variant.accumulator == "s32":
        return "s64" if variant.output == "s32" else "f32"
    return sum_element(variant)


def passed_as(arithmetic: str) -> str:
    """The type in which the arithmetic's values enter and leave the epilogue."""
    return "s32" if arithmetic == "s64" else arithmetic


def input_elements(variant: Variant, epilogue: Epilogue) -> dict[str, str]:
    """The element of each of the epilogue's inputs, declared or by default."""
    quantised = ELEMENTS[variant.element].is_quantised or ELEMENTS[variant.output].is_quantised

    def default(name: str, shape: str) -> str:
        if name == "c" or (shape != "scalar" and not quantised):
            return variant.output
        return passed_as(arithmetic_element(variant))

    return {
        name: epilogue.declared_elements.get(name) or default(name, shape)
        for name, shape in epilogue.inputs.items()
    }


def output_elements(variant: Variant, epilogue: Epilogue) -> dict[str, str]:
    """The element of each output besides D, declared or by default."""
    typing, d = typing_of(variant, epilogue), ELEMENTS[variant.output]

    def default(name: str) -> str:
        output = epilogue.outputs[name]
        if output.rule and output.rule.gives_index:
            return "s32"
        if typing.is_complex(output.value):
            return d.name if d.part and not output.rule else typing.arithmetic.name
        return passed_as(typing.arithmetic.real) if output.rule else d.real

    return {
        name: epilogue.declared_elements.get(name) or default(name) for name in epilogue.outputs
    }


def argument_elements(variant: Variant, epilogue: Epilogue) -> dict[str, str]:
    """The element of each of a call's arguments."""
    elements = {"a": variant.element, "b": variant.element_b}
    elements |= {"out": variant.output} if epilogue.d else {}
    for name, scale in (("a", variant.scale_a), ("b", variant.scale_b), ("out", variant.scale_d)):
        beside = companion_elements(elements[name], scale) if scale else {}
        if scale and name != "out":
            beside["tensor_scale"] = "f32"
        if scale and name == "b" and variant.element in ("f16", "bf16"):
            beside |= {"permutation": "s32", "levels": "f32"}
        elements |= {f"{name}.{array}": element for array, element in beside.items()}
    elements |= {K_SUMS: epilogue.k_reduction.element} if epilogue.k_reduction else {}
    stored = before_rounding(variant)
    return elements | input_elements(stored, epilogue) | output_elements(stored, epilogue)


def typing_of(variant: Variant, epilogue: Epilogue) -> Typing:
    sums = dict.fromkeys(epilogue.built_ins.intersection(SUM_NAMES), sum_element(variant))
    return Typing(epilogue, sums | input_elements(variant, epilogue), arithmetic_element(variant))


def check_types(variant: Variant, epilogue: Epilogue) -> None:
    for name, element in output_elements(variant, epilogue).items():
        if (reduction := epilogue.outputs[name].rule) and reduction.gives_index:
            rule = f"`{name}` is an index, which is s32"
            require(element == "s32", "epilogue", rule, "Leave its element out")
    if ELEMENTS[variant.accumulator].part:
        _check_complex_arithmetic(variant, epilogue)
        return
    rule = "a complex D needs complex operands"
    remedy = f"Try output: {ELEMENTS[variant.output].real}"
    require(not ELEMENTS[variant.output].part, "output", rule, remedy)
    culprits = [name for name, each in epilogue.declared_elements.items() if ELEMENTS[each].part]
    culprits += [
        str(term.value)
        for term in epilogue.terms()
        if isinstance(term, Number) and isinstance(term.value, complex)
    ]
    if culprits:
        rule = f"`{culprits[0]}` is complex, and the operands are not"
        raise Rejection("epilogue", rule, "Make it real, or use a complex element")
    if culprits := terms_that_are_real(variant, epilogue):
        rule = f"an s32 output is computed exactly, but `{culprits[0]}` gives no s32 integer"
        raise Rejection("epilogue", rule, "Set output: f32")


def _check_complex_arithmetic(variant: Variant, epilogue: Epilogue) -> None:
    typing, remedy = typing_of(variant, epilogue), "Take its real, imag or abs first"
    for term in epilogue.terms():
        if isinstance(term, Call) and not term.function.of_complex:
            rule = f"`{term.function.name}` takes real numbers, and is given a complex one"
            require(not any(map(typing.is_complex, term.arguments)), "epilogue", rule, remedy)
    for name, element in output_elements(variant, epilogue).items():
        if typing.is_complex((output := epilogue.outputs[name]).value):
            if output.rule:
                rule = f"`{name}` is complex, so it has no {output.rule.name}"
                require(output.rule.takes_complex, "epilogue", rule, remedy)
            rule = f"`{name}` is complex, and {element} is not"
            require(ELEMENTS[element].part, "epilogue", rule, remedy)
    if epilogue.d and typing.is_complex(epilogue.d):
        rule = f"`d` is complex, and {variant.output} is not"
        remedy = f"Try output: {variant.accumulator}, or take its real, imag or abs"
        require(ELEMENTS[variant.output].part, "output", rule, remedy)


def terms_that_are_real(variant: Variant, epilogue: Epilogue) -> list[str]:
    """What an epilogue cannot compute in integers, if that is its arithmetic."""
    if arithmetic_element(variant) != "s64":
        return []
    inputs = input_elements(variant, epilogue)
    culprits = [name for name, element in inputs.items() if ELEMENTS[element].is_float]
    rules = (output.rule for output in epilogue.outputs.values() if output.rule)
    culprits += [each.name for each in rules if not each.keeps_integers]
    culprits += epilogue.built_ins & {"pi"}
    for term in epilogue.terms():
        if isinstance(term, Number) and (term.value.real % 1 or term.value.real >= 2**63):
            culprits.append(str(term.value))
        elif isinstance(term, Call) and not term.function.keeps_integers:
            culprits.append(term.function.name)
    return culprits
