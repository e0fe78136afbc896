"""`einsum`'s subscripts, read as NumPy reads them. torch.compile reads this as Python."""

import string
from collections.abc import Sequence

from gemmary.errors import invalid, unsupported, wrong_type

_ELLIPSIS = "..."
_ONLY_PRODUCTS = "gemmary.einsum computes only products of two operands"

Labels = list[str]
"""One for each axis. Those in an ellipsis are numbered from its end."""


def read_subscripts(subscripts: str, ranks: Sequence[int]) -> tuple[Labels, Labels, Labels]:
    """The labels of two operands that have so many axes, and those of the result."""
    if not isinstance(subscripts, str):
        kind = type(subscripts).__name__
        raise wrong_type(f"The subscripts are a {kind}. Pass text, such as 'ik,kj->ij'.")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        counts = f"name {len(terms)} operands, but the call has {len(ranks)}"
        raise invalid(f"The subscripts {subscripts!r} {counts}.")
    if len(terms) != 2:
        remedy = "Contract them two at a time" if len(terms) > 2 else "Use your array library's"
        raise unsupported(f"{_ONLY_PRODUCTS}, and {subscripts!r} has {len(terms)}. {remedy}.")

    of_a, of_b = (_of_operand(term, rank) for term, rank in zip(terms, ranks, strict=True))
    both = of_a + of_b
    unnamed = _numbered(len({label for label in both if label.isdigit()}))
    if arrow:
        return of_a, of_b, _of_result(output, unnamed, both)
    return of_a, of_b, unnamed + sorted([x for x in both if x.isalpha() and both.count(x) == 1])


def _of_operand(term: str, rank: int) -> Labels:
    before, has_ellipsis, after = _split(term)
    letters = before + after
    for label in letters:
        if letters.count(label) > 1:
            what = f"{term!r} repeats {label}, which takes a diagonal or a trace"
            raise unsupported(f"{_ONLY_PRODUCTS}, and {what}. Take that first.")
    if rank < len(letters) or (rank > len(letters) and not has_ellipsis):
        raise invalid(f"{term!r} names {len(letters)} axes, but its operand has {rank}.")
    return before + _numbered(rank - len(letters)) + after


def _of_result(term: str, unnamed: Labels, known: Labels) -> Labels:
    before, has_ellipsis, after = _split(term)
    letters = before + after
    for label in letters:
        if label not in known:
            raise invalid(f"The result {term!r} has {label}, which neither operand has.")
        if letters.count(label) > 1:
            raise invalid(f"The result {term!r} has {label} twice.")
    if unnamed and not has_ellipsis:
        raise invalid(f"The operands' ellipses stand for axes, so the result {term!r} needs one.")
    return before + unnamed + after


def _split(term: str) -> tuple[Labels, bool, Labels]:
    """The letters before any ellipsis, whether there is one, and those after it."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    for each in before + after:
        if each not in string.ascii_letters:
            raise invalid(f"{term!r} has {each!r}. Use letters, and at most one {_ELLIPSIS}.")
    return [*before], bool(ellipsis), [*after]


def _numbered(count: int) -> Labels:
    return [str(number) for number in range(count, 0, -1)]
