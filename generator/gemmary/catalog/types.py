"""The types of an epilogue's values, which follow from the variant."""

from gemmary.bundle.records import Variant
from gemmary.catalog.pairings import SUM_NAMES
from gemmary.catalog.rejection import Rejection, require
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number
from gemmary.hardware.elements import ELEMENTS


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
    typing, d = Typing(variant, epilogue), ELEMENTS[variant.output]

    def default(name: str) -> str:
        output = epilogue.outputs[name]
        if output.rule or typing.is_complex(output.value):
            element = passed_as(typing.element_of(output.value))
            return d.name if d.part and not output.rule else element
        return d.real

    return {
        name: epilogue.declared_elements.get(name) or default(name) for name in epilogue.outputs
    }


class Typing:
    """Which of an epilogue's expressions are complex."""

    def __init__(self, variant: Variant, epilogue: Epilogue) -> None:
        self._arithmetic = ELEMENTS[arithmetic_element(variant)]
        inputs = input_elements(variant, epilogue)
        self._complex = {name for name, element in inputs.items() if ELEMENTS[element].part}
        if self._arithmetic.part:
            self._complex.update(SUM_NAMES)
        for name, expression in epilogue.let.items():
            if self.is_complex(expression):
                self._complex.add(name)

    def is_complex(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return isinstance(value, complex)
            case Name(name):
                return name in self._complex
            case Call(function, arguments):
                return function.of_complex == "complex" and any(map(self.is_complex, arguments))

    def element_of(self, expression: Expression) -> str:
        return self._arithmetic.name if self.is_complex(expression) else self._arithmetic.real


def check_types(variant: Variant, epilogue: Epilogue) -> None:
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
    if arithmetic_element(variant) == "s64":
        _check_integer_arithmetic(epilogue, input_elements(variant, epilogue))


def _check_complex_arithmetic(variant: Variant, epilogue: Epilogue) -> None:
    typing, remedy = Typing(variant, epilogue), "Take its real, imag or abs first"
    for term in epilogue.terms():
        if isinstance(term, Call) and not term.function.of_complex:
            rule = f"`{term.function.name}` takes real numbers, and is given a complex one"
            require(not any(map(typing.is_complex, term.arguments)), "epilogue", rule, remedy)
    for name, element in output_elements(variant, epilogue).items():
        if typing.is_complex((output := epilogue.outputs[name]).value):
            rule = f"`{name}` is complex, so it has no {output.rule}"
            require(output.rule in ("", "sum"), "epilogue", rule, remedy)
            rule = f"`{name}` is complex, and {element} is not"
            require(ELEMENTS[element].part, "epilogue", rule, remedy)
    if typing.is_complex(epilogue.d):
        rule = f"`d` is complex, and {variant.output} is not"
        remedy = f"Try output: {variant.accumulator}, or take its real, imag or abs"
        require(ELEMENTS[variant.output].part, "output", rule, remedy)


def _check_integer_arithmetic(epilogue: Epilogue, inputs: dict[str, str]) -> None:
    culprits = [name for name, element in inputs.items() if ELEMENTS[element].is_float]
    for term in epilogue.terms():
        if isinstance(term, Number) and (term.value.real % 1 or term.value.real >= 2**31):
            culprits.append(str(term.value))
        elif isinstance(term, Call) and not term.function.keeps_integers:
            culprits.append(term.function.name)
    if culprits:
        rule = f"an s32 output is computed exactly, but `{culprits[0]}` gives no s32 integer"
        raise Rejection("epilogue", rule, "Set output: f32")
