"""Trees as CUDA and as MathML."""

from gemmary.epilogue.functions import ATOM
from gemmary.epilogue.tree import Call, Expression, Name, Number
from gemmary.epilogue.types import Typing

_GREEK = {"alpha": "&alpha;", "beta": "&beta;", "pi": "&pi;"}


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
