"""Python syntax to trees. Nothing is evaluated."""

import ast
from collections.abc import Collection, Mapping, Sequence

from gemmary.epilogue.functions import FUNCTIONS, MOST_WHOLE_EXPONENT, OPERATORS, whole_power
from gemmary.epilogue.names import BUILT_INS, SUM_NAMES
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number, Output
from gemmary.errors import suggest
from gemmary.hardware.elements import ELEMENTS

MAX_CHARACTERS = 2000
MAX_DEPTH = 64
REMEDY_FOR_UNKNOWN = "declare it under inputs"
_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negate",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
# What people write out of habit.
_INSTEAD: dict[type[ast.AST], str] = {
    ast.BitAnd: "Use `and`",
    ast.BitOr: "Use `or`",
    ast.Invert: "Use `not`",
    ast.BitXor: "Use `**` for a power",
    ast.IfExp: "Use where(condition, x, y)",
}
_GRAMMAR = (
    "Use numbers, names, + - * / // % **, one comparison at a time, and, or, not, and the "
    f"functions {', '.join(FUNCTIONS)}"
)


class ExpressionError(Exception):
    def __init__(self, rule: str, remedy: str) -> None:
        super().__init__(rule, remedy)
        self.rule, self.remedy = rule, remedy


def parse(text: str, names: Collection[str], conditions: Collection[str] = ()) -> Expression:
    """The tree of `text`, which may use `names`. Some of those may be `conditions`."""
    text, syntax = _syntax(text)
    return _Reader(text, names, conditions).read(syntax, depth=0)


def parse_output(text: str, names: Collection[str], conditions: Collection[str]) -> Output:
    """Parses an output: an expression, as for `parse`, or a reduction of one."""
    text, syntax = _syntax(text)
    reader = _Reader(text, names, conditions)
    match syntax:
        case ast.Call(ast.Name(name), [value], []) if name in REDUCTIONS and name not in names:
            return Output(reader.read(value, depth=1), *REDUCTIONS[name])
    return Output(reader.read(syntax, depth=0))


def parse_formula(
    formula: str, inputs: Mapping[str, str], outputs: Collection[str], conjugates: Sequence[str]
) -> Epilogue:
    """Rebuilds an epilogue from the formula in a bundle, which has already been checked."""
    names = [*SUM_NAMES, *BUILT_INS, *inputs]
    lines = [line.split(" = ", 1) for line in formula.split("; ")]
    first_output = len(lines) - len(outputs)
    trees: dict[str, Expression] = {}
    conditions: list[str] = []
    for name, text in lines[:first_output]:
        trees[name] = parse(text, [*names, *trees], conditions)
        if is_condition(trees[name], conditions):
            conditions.append(name)
    d = trees.pop("d", None)
    parsed = {
        n: parse_output(text, [*names, *trees], conditions) for n, text in lines[first_output:]
    }
    return Epilogue(inputs, {}, trees, d, parsed, formula, tuple(conjugates))


def is_condition(expression: Expression, conditions: Collection[str]) -> bool:
    if isinstance(expression, Name):
        return expression.name in conditions
    return isinstance(expression, Call) and expression.function.is_condition


def on_one_line(text: str) -> str:
    """An expression without its comments, each of which ends with its own line."""
    return " ".join(word for line in text.splitlines() for word in line.partition("#")[0].split())


def _syntax(text: str) -> tuple[str, ast.expr]:
    text = on_one_line(text)
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"it is over {MAX_CHARACTERS} characters", "Name parts in let")
    try:
        syntax = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        remedy = _GRAMMAR
        if text.count("(") > text.count(")"):
            remedy = "Close the parenthesis; inside {...}, quote an expression that has commas"
        raise ExpressionError(f"`{text}` is not an expression", remedy) from error
    return text, syntax


class _Reader:
    def __init__(self, text: str, names: Collection[str], conditions: Collection[str]) -> None:
        self._text, self._names, self._conditions = text, names, conditions

    def read(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise self._error(node, f"nests more than {MAX_DEPTH} deep", "Name parts in let")
        match node:
            case ast.Constant(value=int() | float() | complex() as value) if not isinstance(
                value, bool
            ):
                if abs(value) > ELEMENTS["f64"].highest:
                    raise self._error(node, "is too large for any element", "Use a finite number")
                return Number(value)
            case ast.Name(id=name) if name in self._names:
                return Name(name)
            case ast.Name(id=name):
                remedy = f"{suggest(name, self._names)}, or {REMEDY_FOR_UNKNOWN}"
                raise self._error(node, "is not a known value", remedy)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand, depth + 1)
            case ast.UnaryOp() if type(node.op) in _SIGNS:
                function, operands = OPERATORS[_SIGNS[type(node.op)]], [node.operand]
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent)) as written) if (
                exponent <= MOST_WHOLE_EXPONENT
            ):
                function, operands = whole_power(exponent), [base, written]
            case ast.BinOp() if type(node.op) in _SIGNS:
                function, operands = OPERATORS[_SIGNS[type(node.op)]], [node.left, node.right]
            case ast.Compare(left, [sign], [right]) if type(sign) in _SIGNS:
                function, operands = OPERATORS[_SIGNS[type(sign)]], [left, right]
            case ast.BoolOp(sign, [first, *others]):
                rest = ast.BoolOp(sign, others) if len(others) > 1 else others[0]
                function = OPERATORS[_SIGNS[type(sign)]]
                operands = [first, ast.copy_location(rest, others[0])]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                self._check_call(node, name)
                function, operands = FUNCTIONS[name], node.args
            case _:
                remedy = _INSTEAD.get(type(getattr(node, "op", node)), _GRAMMAR)
                raise self._error(node, "is not part of the epilogue language", remedy)
        arguments = [self.read(operand, depth + 1) for operand in operands]
        if len(arguments) < function.arity and function.last_default is not None:
            arguments.append(Number(function.last_default))
        for operand, argument in zip(operands[: function.conditions], arguments, strict=False):
            if not is_condition(argument, self._conditions):
                remedy = "Compare it, as in `x > 0`"
                raise self._error(operand, "is a number, not a condition", remedy)
        return Call(function, tuple(arguments))

    def _check_call(self, node: ast.Call, name: str) -> None:
        if name in self._names:
            raise self._error(node.func, "is a value here, not a function", "Rename the value")
        if name in REDUCTIONS and (name not in FUNCTIONS or len(node.args) == 1):
            remedy = "Make it the whole of an entry under outputs, with one argument"
            raise self._error(node, "is a reduction, not a value of one element", remedy)
        if name not in FUNCTIONS:
            remedy = suggest(name, {**FUNCTIONS, **REDUCTIONS})
            raise self._error(node.func, "is not a known function", remedy)
        arity, default = FUNCTIONS[name].arity, FUNCTIONS[name].last_default
        required = arity if default is None else arity - 1
        if not required <= len(node.args) <= arity:
            raise self._error(node, f"has {len(node.args)} arguments", f"Give {name} {arity}")

    def _error(self, node: ast.expr, rule: str, remedy: str) -> ExpressionError:
        culprit = ast.get_source_segment(self._text, node)
        return ExpressionError(f"`{culprit}` (character {node.col_offset + 1}) {rule}", remedy)
