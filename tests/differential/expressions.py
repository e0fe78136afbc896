"""Draws an epilogue's expressions from the table of functions, and writes them as people do."""

import ast
import re

from hypothesis import strategies as st

from gemmary.epilogue.functions import FUNCTIONS, MOST_WHOLE_EXPONENT, OPERATORS, whole_power
from gemmary.epilogue.tree import Call, Name, Number

EVERY_FUNCTION = [*FUNCTIONS.values(), *OPERATORS.values()]
COMPARISONS = [each for each in EVERY_FUNCTION if each.is_condition and not each.conditions]
ARITHMETIC = [OPERATORS[sign] for sign in "+-*"]
NUMBERS = {"integer": [1, 2, 3, 3000], "real": [1, 2, 0.3, 2.5], "complex": [1, 2, 0.3, 2j]}


@st.composite
def trees(draw, names, arithmetic, must_use=(), depth=3):
    """A tree over `names` that suits `integer`, `real` or `complex` arithmetic."""
    functions = [f for f in EVERY_FUNCTION if f.keeps_integers or arithmetic != "integer"]

    def call(function, *arguments):
        match function.name, arguments:
            case "**", (_, Number(int(exponent))) if exponent <= MOST_WHOLE_EXPONENT:
                function = whole_power(exponent)
        if arithmetic == "complex" and not function.of_complex:
            parts = st.sampled_from([FUNCTIONS[name] for name in ("real", "imag", "abs")])
            arguments = tuple(Call(draw(parts), (each,)) for each in arguments)
        return Call(function, arguments)

    def grow(depth, leaf=None):
        if depth == 0:
            leaves = [*map(Name, names), *map(Number, NUMBERS[arithmetic])]
            return leaf or draw(st.sampled_from(leaves))
        function = draw(st.sampled_from(ARITHMETIC) | st.sampled_from(functions))
        arguments = [grow(draw(st.integers(0, depth - 1))) for _ in range(function.arity - 1)]
        arguments.insert(draw(st.integers(0, len(arguments))), grow(depth - 1, leaf))
        for place in range(function.conditions):
            arguments[place] = call(draw(st.sampled_from(COMPARISONS)), arguments[place], grow(0))
        return call(function, *arguments)

    first, *others = [*map(Name, must_use)] or [None]
    tree = grow(draw(st.integers(0, depth)), first)
    for leaf in others:
        tree = call(draw(st.sampled_from(ARITHMETIC)), tree, grow(draw(st.integers(0, 1)), leaf))
    return tree


def names_in(tree):
    if isinstance(tree, Call):
        return {name for each in tree.arguments for name in names_in(each)}
    return {tree.name} if isinstance(tree, Name) else set()


@st.composite
def texts(draw, tree):
    """With only the parentheses that it needs, and spaced in one of several ways."""
    text = ast.unparse(ast.parse(_parenthesised(tree)))
    spaces = [" ", " ", "\n", "  # a note\n  "] + [""] * (not re.search("and |or |not ", text))
    return text.replace(" ", draw(st.sampled_from(spaces)), 9)


def _parenthesised(tree):
    if not isinstance(tree, Call):
        return tree.name if isinstance(tree, Name) else repr(tree.value)
    name, arguments = tree.function.name, list(map(_parenthesised, tree.arguments))
    if name in FUNCTIONS:
        return f"{name}({', '.join(arguments)})"
    sign = "-" if name == "negate" else f" {name} "
    return f"({sign.join(arguments if len(arguments) > 1 else ['', *arguments])})"
