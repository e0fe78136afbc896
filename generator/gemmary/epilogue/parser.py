"""Python syntax to trees. Nothing is evaluated."""

import ast
from collections.abc import Collection

from gemmary.epilogue.functions import FUNCTIONS, OPERATORS
from gemmary.epilogue.tree import Call, Expression, Name, Number
from gemmary.errors import suggest
from gemmary.hardware.elements import ELEMENTS

MOST_CHARACTERS = 2000
MOST_DEPTH = 64
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_GRAMMAR = f"Use numbers, names, {' '.join(_SIGNS.values())} and {', '.join(FUNCTIONS)}"


class ExpressionError(Exception):
    def __init__(self, rule: str, remedy: str) -> None:
        super().__init__(rule, remedy)
        self.rule, self.remedy = rule, remedy


def parse(text: str, names: Collection[str]) -> Expression:
    """The tree of `text`, which may use `names`."""
    text = " ".join(text.split())
    if len(text) > MOST_CHARACTERS:
        raise ExpressionError(f"it is over {MOST_CHARACTERS} characters", "Name parts in let")
    try:
        syntax = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        remedy = _GRAMMAR
        if text.count("(") > text.count(")"):
            remedy = "Close the parenthesis; inside {...}, quote an expression that has commas"
        raise ExpressionError(f"`{text}` is not an expression", remedy) from error
    return _Reader(text, names).read(syntax, depth=0)


class _Reader:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self._text, self._names = text, names

    def read(self, node: ast.expr, depth: int) -> Expression:
        if depth > MOST_DEPTH:
            raise self._error(node, f"nests more than {MOST_DEPTH} deep", "Name parts in let")
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if abs(value) > ELEMENTS["f64"].highest:
                    raise self._error(node, "is too large for any element", "Use a finite number")
                return Number(value)
            case ast.Name(id=name) if name in self._names:
                return Name(name)
            case ast.Name(id=name):
                remedy = f"{suggest(name, self._names)}, or declare it under inputs"
                raise self._error(node, "is not a known value", remedy)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand, depth + 1)
            case ast.UnaryOp(op=ast.USub()):
                function, operands = OPERATORS["negate"], [node.operand]
            case ast.BinOp() if type(node.op) in _SIGNS:
                function, operands = OPERATORS[_SIGNS[type(node.op)]], [node.left, node.right]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                self._check_call(node, name)
                function, operands = FUNCTIONS[name], node.args
            case _:
                raise self._error(node, "is not part of the epilogue language", _GRAMMAR)
        return Call(function, tuple(self.read(operand, depth + 1) for operand in operands))

    def _check_call(self, node: ast.Call, name: str) -> None:
        if name in self._names:
            raise self._error(node.func, "is a value here, not a function", "Rename the value")
        if name not in FUNCTIONS:
            raise self._error(node.func, "is not a known function", suggest(name, FUNCTIONS))
        if len(node.args) != (arity := FUNCTIONS[name].arity):
            raise self._error(node, f"has {len(node.args)} arguments", f"Give {name} {arity}")

    def _error(self, node: ast.expr, rule: str, remedy: str) -> ExpressionError:
        culprit = ast.get_source_segment(self._text, node)
        return ExpressionError(f"`{culprit}` (character {node.col_offset + 1}) {rule}", remedy)
