"""Which of an epilogue's values are integers, which are real and which are complex."""

from collections.abc import Mapping

from gemmary.epilogue.names import BUILT_INS
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number, Output
from gemmary.hardware.elements import ELEMENTS

_S32_LIMIT, _S64_LIMIT = 2**31, 2**63


class Typing:
    """The element in which each of an epilogue's expressions is computed.

    Every integer has a bound on its magnitude. One that could overflow 64 bits is real instead,
    unless it comes from an s64 input: that has no room to spare, and wraps round as in NumPy.
    """

    def __init__(self, epilogue: Epilogue, elements: Mapping[str, str], arithmetic: str) -> None:
        """`elements` are those of its sums and its inputs."""
        self.arithmetic, self._declared = ELEMENTS[arithmetic], epilogue.declared_elements
        self._complex: set[str] = set()
        counts = (name for name in epilogue.built_ins & BUILT_INS.keys() if BUILT_INS[name].cuda)
        self._bounds = dict.fromkeys(counts, _S32_LIMIT - 1)
        for name, element in elements.items():
            self.declare(name, element)
        for name, expression in epilogue.let.items():
            self.define(name, expression)

    def declare(self, name: str, element: str) -> None:
        """Adds an input."""
        given = ELEMENTS[element]
        if given.part:
            self._complex.add(name)
        elif not given.is_float:
            self._bounds[name] = int(max(-given.lowest, given.highest))

    def define(self, name: str, expression: Expression) -> None:
        """Adds a named expression."""
        if self.is_complex(expression):
            self._complex.add(name)
        elif (bound := self._bound(expression)) is not None:
            self._bounds[name] = bound

    def is_complex(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return isinstance(value, complex)
            case Name(name):
                return name in self._complex
            case Call(function, arguments):
                return function.of_complex == "complex" and any(map(self.is_complex, arguments))

    def is_integer(self, expression: Expression) -> bool:
        return self._bound(expression) is not None

    def element_of(self, expression: Expression) -> str:
        if (bound := self._bound(expression)) is not None:
            return "s32" if bound < _S32_LIMIT else "s64"
        return self.arithmetic.name if self.is_complex(expression) else self.arithmetic.real

    def takes_integers(self, call: Call) -> bool:
        """Whether it is computed exactly. Otherwise its integer arguments become real first."""
        return all(map(self.is_integer, (call, *call.arguments)))

    def operand_element(self, call: Call) -> str:
        """What its integer arguments are converted to."""
        if self.takes_integers(call):
            return max(map(self.element_of, (call, *call.arguments)))
        return self.arithmetic.real

    def reduces_integers(self, name: str, output: Output) -> bool:
        """Whether a reduction is exact: it is of integers, and its result is one."""
        declared = self._declared.get(name)
        gives_integer = declared is not None and not ELEMENTS[declared].is_float
        return (
            output.rule is not None
            and output.rule.keeps_integers
            and (gives_integer or output.rule.gives_index)
            and self.is_integer(output.value)
        )

    def term_element(self, name: str, output: Output) -> str:
        """The element in which an output takes each of its values."""
        if self.reduces_integers(name, output):
            return "s64"
        is_converted = output.rule and self.is_integer(output.value)
        return self.arithmetic.real if is_converted else self.element_of(output.value)

    def _bound(self, expression: Expression) -> int | None:
        """The largest magnitude of an integer, or None for any other value."""
        match expression:
            case Number(value):
                return value if isinstance(value, int) and value < _S64_LIMIT else None
            case Name(name):
                return self._bounds.get(name)
            case Call(function, arguments):
                if function.is_condition:
                    return 1
                bounds = [bound for bound in map(self._bound, arguments) if bound is not None]
                if function.bound is None or len(bounds) < len(arguments):
                    return None
                if (bound := function.bound(*bounds)) < _S64_LIMIT:
                    return bound
                return _S64_LIMIT if _S64_LIMIT in bounds else None
