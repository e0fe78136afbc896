"""A tape that is written one of the tables' formulas at a time, and that knows their idioms."""

import math
import re
from collections.abc import Mapping
from functools import cache

from gemmary.backend.tables import IDIOMS
from gemmary.epilogue.functions import MOST_WHOLE_EXPONENT, Function, whole_power
from gemmary.epilogue.names import SUM_NAMES
from gemmary.epilogue.parser import parse
from gemmary.epilogue.tape import Tape, trace
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number
from gemmary.epilogue.types import Typing

Bindings = Mapping[str, Expression]


@cache
def terms_of(formula: str) -> frozenset[str]:
    """Its names, other than functions'."""
    return frozenset(re.findall(r"\b[a-z_]+\b(?!\()", formula)) - {"and", "or", "not"}


@cache
def _parsed(formula: str) -> Expression:
    return parse(formula, terms_of(formula), terms_of(formula))


class Formulas:
    def __init__(self, sum_element: str, arithmetic: str) -> None:
        blank = Epilogue({}, {}, {}, None, {}, "", ())
        self.typing = Typing(blank, dict.fromkeys(SUM_NAMES, sum_element), arithmetic)
        self.tape = Tape(blank, self.typing)

    def apply(self, formula: str, /, **terms: Expression) -> Expression:
        return trace(_parsed(formula), terms, self._record)

    def number(self, number: float) -> Expression:
        """The language has no negative numbers, only negations."""
        number = int(number) if isinstance(number, bool) else number
        is_negative = math.copysign(1, number) < 0
        return self.apply("-x", x=Number(-number)) if is_negative else Number(number)

    def as_condition(self, value: Expression) -> Expression:
        step = self.tape.step_of(value)
        return value if step and step.function.is_condition else self.apply("x != 0", x=value)

    def _record(self, function: Function, arguments: tuple[Expression, ...]) -> Expression:
        count = function.conditions
        arguments = (*map(self.as_condition, arguments[:count]), *arguments[count:])
        match function.name, arguments:
            case "**", (base, Number(exponent)) if exponent in range(MOST_WHOLE_EXPONENT + 1):
                whole = int(exponent.real)
                function, arguments = whole_power(whole), (base, Number(whole))
        value = self.tape.record(function, arguments)
        for idiom, shorter in IDIOMS.items():
            if (bound := self._match(_parsed(idiom), value, {})) is not None:
                # Multiplying by 1.0 is how an integer is made real.
                if self.typing.is_integer(found := self.apply(shorter, **bound)):
                    return found if self.typing.is_integer(value) else value
                return found
        return value

    def _match(self, pattern: Expression, value: Expression, bound: Bindings) -> Bindings | None:
        """The values of the pattern's names that make it that value, if there are any."""
        match pattern, self.tape.step_of(value) or value:
            case Name(name), _:
                return {**bound, name: value} if bound.get(name, value) == value else None
            case Number(wanted), Number(found):
                return bound if math.isclose(wanted.real, found.real, rel_tol=1e-14) else None
            case Call(wanted_call, parts), Call(call, given) if wanted_call.name == call.name:
                for order in (given, given[::-1]) if call.name in ("+", "*") else (given,):
                    more: Bindings | None = bound
                    for part, each in zip(parts, order, strict=True):
                        more = None if more is None else self._match(part, each, more)
                    if more is not None:
                        return more
        return None
