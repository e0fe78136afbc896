"""What `alpha` and `beta` mean beyond their values, as in BLAS.

A zero one makes any product that it is a factor of zero, whatever the other factors hold.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gemmary.epilogue.functions import FUNCTIONS, OPERATORS
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name, Number

_PLAIN_SCALES = {"alpha": 1, "beta": 0}
_SCALE_OF = {"acc": "alpha", "c": "beta"}
_ZERO = Number(0)


def guarded(epilogue: Epilogue, skipped: Collection[str] = ()) -> Epilogue:
    """Makes a zero `alpha` or `beta` zero its products, by a `where` round each other factor.

    The names in `skipped` need no guard against their own scale.
    """
    scales = _Scales(epilogue)

    def guard(factor: Expression, by: frozenset[str]) -> Expression:
        if isinstance(factor, Number) or (isinstance(factor, Name) and factor.name in by):
            return factor
        if isinstance(factor, Name) and factor.name in skipped:
            by -= {_SCALE_OF[factor.name]}
        tree = rewrite(factor)
        for name in sorted(by):
            is_zero = Call(OPERATORS["=="], (Name(name), _ZERO))
            tree = Call(FUNCTIONS["where"], (is_zero, _ZERO, tree))
        return tree

    def rewrite(tree: Expression) -> Expression:
        if not isinstance(tree, Call):
            return tree
        return Call(tree.function, tuple(map(guard, tree.arguments, scales.multiplying(tree))))

    return replace(
        epilogue,
        let={name: rewrite(tree) for name, tree in epilogue.let.items()},
        d=epilogue.d and rewrite(epilogue.d),
        outputs={name: replace(o, value=rewrite(o.value)) for name, o in epilogue.outputs.items()},
    )


def skippable(epilogue: Epilogue) -> frozenset[str]:
    """The operands that a kernel need not read or compute when their scale is zero.

    They are `acc` if `alpha` scales every use of it, and likewise `c` with `beta`. Taking these for
    zero costs less than a `where`.
    """
    scales = _Scales(epilogue)

    def needs(name: str, tree: Expression) -> bool:
        if not isinstance(tree, Call):
            return tree == Name(name)
        pairs = zip(tree.arguments, scales.multiplying(tree), strict=True)
        return any(needs(name, argument) for argument, by in pairs if _SCALE_OF[name] not in by)

    return frozenset(
        name
        for name, scale in _SCALE_OF.items()
        if scale in epilogue.inputs
        and name in {*epilogue.inputs, *epilogue.built_ins}
        and not any(needs(name, tree) for tree in epilogue.trees)
    )


def plain_when(epilogue: Epilogue) -> Mapping[str, int] | None:
    """The values of its scalars that make D just `acc`, if there are any."""
    if epilogue.d is None or epilogue.outputs or epilogue.inputs.keys() - {*_PLAIN_SCALES, "c"}:
        return None
    known: dict[str, Expression] = {name: Number(value) for name, value in _PLAIN_SCALES.items()}
    scales = _Scales(epilogue)

    def simplified(tree: Expression) -> Expression | None:
        """The one name or number that the tree comes to, or else None."""
        if not isinstance(tree, Call):
            return known.get(tree.name, tree) if isinstance(tree, Name) else tree
        if "beta" in scales.of(tree):
            return _ZERO
        match tree.function.name, [simplified(each) for each in tree.arguments]:
            case ("*", [Number(1), kept] | [kept, Number(1)]) | ("+", [Number(0), kept]):
                return kept
            case "+" | "-", [kept, Number(0)]:
                return kept
        return None

    for name, tree in epilogue.let.items():
        known[name] = simplified(tree) or Name(name)
    if simplified(epilogue.d) != Name("acc"):
        return None
    return {name: value for name, value in _PLAIN_SCALES.items() if name in epilogue.inputs}


class _Scales:
    """Which of `alpha` and `beta` are factors of each of an epilogue's expressions."""

    def __init__(self, epilogue: Epilogue) -> None:
        self._named = {name: frozenset([name]) for name in _PLAIN_SCALES}
        for name, tree in epilogue.let.items():
            self._named[name] = self.of(tree)

    def of(self, tree: Expression) -> frozenset[str]:
        match tree:
            case Name(name):
                return self._named.get(name, frozenset())
            case Call(function, (left, right)) if function.name == "*":
                return self.of(left) | self.of(right)
            case Call(function, (first, *_)) if function.name in ("negate", "/"):
                return self.of(first)
        return frozenset()

    def multiplying(self, call: Call) -> list[frozenset[str]]:
        """The scales that multiply each of the call's arguments."""
        if call.function.name == "*":
            return [self.of(other) for other in reversed(call.arguments)]
        return [frozenset()] * len(call.arguments)
