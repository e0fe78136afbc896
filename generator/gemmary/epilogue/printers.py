"""Trees as CUDA, as MathML, and in the manifest's own language."""

import ast
from collections.abc import Mapping

from gemmary.epilogue.functions import ATOM, OPERATORS
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.epilogue.tree import Call, Expression, Name, Number, Output
from gemmary.epilogue.types import Typing

_GREEK = {"alpha": "&alpha;", "beta": "&beta;", "pi": "&pi;"}
_PREFIXES = {"negate": "-", "not": "not "}
_REDUCTION_NAMES = {reduction: name for name, reduction in REDUCTIONS.items()}


def cuda_name(name: str) -> str:
    """A value's name in CUDA, with a suffix that keeps it from C++'s keywords and our names."""
    return f"{name}_value"


def to_cuda(expression: Expression, typing: Typing, element: str = "") -> str:
    """Prints a tree. If it is an integer, it is converted to any `element` that is given."""
    own = typing.element_of(expression)
    wanted = element if element and typing.is_integer(expression) else own
    match expression:
        case Number(complex() as value):
            return f"Complex<Real>{{0, Real({value.imag!r})}}"
        case Number(value):
            return f"{wanted}({value if typing.is_integer(expression) else float(value.real)!r})"
        case Name(name):
            text = cuda_name(name)
        case Call(function, arguments):
            operand = typing.operand_element(expression)
            text = function.cuda.format(*(to_cuda(each, typing, operand) for each in arguments))
            # A remainder may be narrower than what it is computed from.
            if typing.takes_integers(expression) and not function.is_condition:
                own = operand
    return text if own == wanted else f"{wanted}({text})"


def to_mathml(expression: Expression, must_bind: int = 0) -> str:
    """Typesets a tree, in parentheses if its precedence is below `must_bind`."""
    binds = ATOM
    match expression:
        case Number(complex() as value):
            body = f"<mn>{value.imag:g}</mn><mi>i</mi>"
        case Number(value):
            body = f"<mn>{value}</mn>"
        case Name(name):
            body = f"<mi>{_GREEK.get(name, name)}</mi>"
        case Call(function, arguments):
            binds = function.binds
            body = function.mathml.format(*map(to_mathml, arguments, function.operands_bind))
    if binds < must_bind:
        body = f"<mo>(</mo>{body}<mo>)</mo>"
    return f"<mrow>{body}</mrow>"


def to_formula(
    let: Mapping[str, Expression], d: Expression | None, outputs: Mapping[str, Output]
) -> str:
    """An epilogue as `parse_formula` reads it."""
    lines = [(name, _bracketed(tree)) for name, tree in (*let.items(), ("d", d)) if tree]
    for name, each in outputs.items():
        reduction = _REDUCTION_NAMES[each.shape, each.rule] if each.rule else ""
        lines.append((name, f"{reduction}({_bracketed(each.value)})"))
    # Python's own printer keeps only the parentheses that are needed.
    return "; ".join(f"{name} = {ast.unparse(ast.parse(text))}" for name, text in lines)


def _bracketed(expression: Expression) -> str:
    match expression:
        case Number(value):
            return repr(value)
        case Name(name):
            return name
        case Call(function, arguments):
            name, texts = function.name, list(map(_bracketed, arguments))
    if name in _PREFIXES:
        return f"({_PREFIXES[name]}{texts[0]})"
    return f"({f' {name} '.join(texts)})" if name in OPERATORS else f"{name}({', '.join(texts)})"
