"""The language's reductions, one row each. csrc_templates/epilogue/folds.cuh has their CUDA."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """How a reduction joins its terms."""

    name: str
    meaning: str
    numpy: Callable[[Any, Any], Any]
    """A function of the terms and the axis. If the rule gives an index, that of the winner."""
    torch: str
    of_nothing: str
    effort: int = 1
    """Its cost, as a multiple of a sum's."""
    summing_errors: int = 0
    """Bounds its error, as a multiple of a sum's."""
    words: int = 1
    """How many values a partial result has."""
    keeps_integers: bool = True
    gives_index: bool = False
    takes_complex: bool = False
    has_scalar_form: bool = False
    """Whether it can also reduce a whole matrix."""


def _logsumexp(terms: Any, axis: Any) -> Any:
    top = terms.max(axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(terms - shift).sum(axis)) + shift.squeeze(axis)


def _extreme(name: str, meaning: str, of_nothing: str) -> Rule:
    return Rule(name, meaning, getattr(np, name), f"a{name}", of_nothing, has_scalar_form=True)


def _index(name: str, meaning: str) -> Rule:
    return Rule(name, meaning, getattr(np, name), name, "-1", effort=3, words=2, gives_index=True)


RULES = {
    rule.name: rule
    for rule in (
        Rule(
            "sum",
            "The sum",
            np.sum,
            "sum",
            "0",
            summing_errors=1,
            takes_complex=True,
            has_scalar_form=True,
        ),
        _extreme("max", "The largest term", "the lowest value"),
        _extreme("min", "The smallest term", "the highest value"),
        Rule(
            "logsumexp",
            "The logarithm of the sum of exponentials, without overflow",
            _logsumexp,
            "logsumexp",
            "minus infinity",
            effort=3,
            summing_errors=4,
            words=2,
            keeps_integers=False,
        ),
        _index("argmax", "The index of the first NaN, or else of the first largest term"),
        _index("argmin", "The index of the first NaN, or else of the first smallest term"),
    )
}

REDUCTIONS = {
    prefix + rule.name: (shape, rule)
    for prefix, shape in (("row_", "per_row"), ("column_", "per_column"), ("", "scalar"))
    for rule in RULES.values()
    if prefix or rule.has_scalar_form
}
"""The shape that each leaves, and its rule."""
REDUCED_AXES: dict[str, Any] = {"per_row": -1, "per_column": -2, "scalar": (-2, -1)}
