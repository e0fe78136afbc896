"""Prints the language of bundle/expressions.py as C, in which every value is an `int64_t`."""

import ast
import re
from collections.abc import Mapping

from gemmary.bundle.expressions import FUNCTIONS, Expression, with_operand_prefix
from gemmary.errors import BundleError, shortened

_INFIX = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_COMPARISONS = {
    **{ast.Eq: "==", ast.NotEq: "!="},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_DIVISIONS = {ast.FloorDiv: "floor_div", ast.Mod: "remainder_of"}
# arithmetic.h has the others under their own names. These would be taken for the C library's.
_RENAMED = {"min": "least", "max": "most", "abs": "magnitude", "isqrt": "whole_root"}
# A C call has one batch axis, no interleaving, and a pointer of its own for each operand.
_FIXED_FACTS = {"offset": "0", "outer_stride": "0"}


class Scope:
    """What the names of an expression stand for in C."""

    def __init__(self, variables: Mapping[str, str], tensors: Mapping[str, str]) -> None:
        """An operand that is not among the `tensors` is absent."""
        self.variables, self._tensors = dict(variables), tensors

    def inner(self) -> "Scope":
        return Scope(self.variables, self._tensors)

    def value(self, expression: Expression) -> str:
        return _bare(self._value(_parse(expression)))

    def truth(self, expression: Expression) -> str:
        return _bare(self._truth(_parse(expression)))

    def _value(self, node: ast.expr) -> str:
        """It can be an operand of any operator."""
        match node:
            case ast.Constant(int(number)):
                return f"{number:d}"
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(ast.Name(operand), fact):
                return self._fact(operand.removeprefix("_"), fact)
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{self._value(operand)})"
            case ast.UnaryOp(ast.Not()) | ast.Compare():
                return self._truth(node)
            case ast.BinOp(left, operator, right) if type(operator) in _INFIX:
                return f"({self._value(left)} {_INFIX[type(operator)]} {self._value(right)})"
            case ast.BinOp(left, operator, right) if type(operator) in _DIVISIONS:
                return self._call(_DIVISIONS[type(operator)], [left, right])
            case ast.Call(ast.Name(function), arguments) if function in FUNCTIONS:
                return self._call(_RENAMED.get(function, function), arguments)
            case ast.IfExp(test, chosen, otherwise):
                return _chosen(self._truth(test), self._value(chosen), self._value(otherwise))
            # Python's `and` and `or` give one of their operands, where C's give 0 or 1.
            case ast.BoolOp(operator, [first, *rest]):
                holds = self._truth(first)
                later = self._value(ast.BoolOp(operator, rest) if rest[1:] else rest[0])
                if isinstance(operator, ast.And):
                    return _chosen(holds, later, "0")
                return _chosen(holds, self._value(first), later)
        raise BundleError(f"{shortened(ast.unparse(node))} is not an integer expression.")

    def _truth(self, node: ast.expr) -> str:
        """It is 0 or 1."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                test = self._truth(operand)
                return {"0": "1", "1": "0"}.get(test, f"(!{test})")
            case ast.BoolOp(operator, operands):
                return _joined(isinstance(operator, ast.And), list(map(self._truth, operands)))
            case ast.Compare(first, operators, rest):
                sides = list(map(self._value, (first, *rest)))
                signs = [_COMPARISONS[type(each)] for each in operators]
                pairs = zip(sides, signs, sides[1:], strict=False)
                return _joined(True, [f"({x} {sign} {y})" for x, sign, y in pairs])
        value = self._value(node)
        return f"{value != '0':d}" if value.isdecimal() else f"({value} != 0)"

    def _fact(self, operand: str, fact: str) -> str:
        if (tensor := self._tensors.get(operand)) is None:
            return "0"
        if fact in ("row_run", "column_run"):
            return f"({tensor}.buffer != 0)"
        return _FIXED_FACTS.get(fact, f"{tensor}.{fact}")

    def _call(self, function: str, arguments: list[ast.expr]) -> str:
        """One of over two arguments takes them in pairs."""
        first, *rest = (_bare(self._value(each)) for each in arguments)
        for each in rest:
            first = f"{function}({first}, {each})"
        return first if rest else f"{function}({first})"


def _parse(expression: Expression) -> ast.expr:
    return ast.parse(with_operand_prefix(expression, "_").strip(), mode="eval").body


def _chosen(test: str, chosen: str, otherwise: str) -> str:
    if test in ("0", "1") or chosen == otherwise:
        return otherwise if test == "0" else chosen
    return f"({test} ? {chosen} : {otherwise})"


def _joined(needs_all: bool, tests: list[str]) -> str:
    neutral, deciding = ("1", "0") if needs_all else ("0", "1")
    tests = [each for each in tests if each != neutral] or [neutral]
    if deciding in tests:
        return deciding
    return f"({(' && ' if needs_all else ' || ').join(tests)})" if tests[1:] else tests[0]


def _bare(term: str) -> str:
    """Without the brackets round it. Any term that starts with one ends with its partner."""
    return re.sub(r"^\((.*)\)$", r"\1", term)
