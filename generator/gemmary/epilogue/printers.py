"""Trees as CUDA and as MathML."""

from gemmary.epilogue.functions import ATOM
from gemmary.epilogue.tree import Call, Expression, Name, Number

_GREEK = {"alpha": "&alpha;", "beta": "&beta;"}


def cuda_name(name: str) -> str:
    """A value's name in CUDA, with a suffix that keeps it from C++'s keywords and our names."""
    return f"{name}_value"


def to_cuda(expression: Expression) -> str:
    match expression:
        case Number(complex() as value):
            return f"Complex<Real>{{0, Real({value.imag!r})}}"
        case Number(value):
            return f"Real({float(value.real)!r})"
        case Name(name):
            return cuda_name(name)
        case Call(function, arguments):
            return function.cuda.format(*map(to_cuda, arguments))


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
