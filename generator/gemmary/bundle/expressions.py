"""The integer expressions in which a bundle describes its launches.

They are a subset of Python: whole numbers, names, `+ - * // %`, comparisons, `and`, `or`,
`not`, `x if c else y` and the functions below. `a.row_stride` is a fact about the operand `a`.
An operand's name appears only before a dot, so it cannot clash with any other.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache

from gemmary.hardware.coords import ceil_div, round_up

Expression = str


@lru_cache(4096)
def divisor_shift(divisor: int) -> int:
    """With `divisor_multiplier`, what lets a kernel divide by multiplying."""
    return (divisor - 1).bit_length()


@lru_cache(4096)
def divisor_multiplier(divisor: int) -> int:
    return (((1 << divisor_shift(divisor)) - divisor) << 32) // divisor + 1


FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "isqrt": math.isqrt,
    "ceil_div": ceil_div,
    "round_up": round_up,
    "divisor_shift": divisor_shift,
    "divisor_multiplier": divisor_multiplier,
}

VARIABLES = {
    **dict.fromkeys("mnk", "A side of the problem. K is in the units that store its elements"),
    "depth": "K, in elements",
    "outer": "The extent of the first of a launch's two batch axes",
    "inner": "The extent of the second",
    "slices": "How many slices K is cut into, or 0 for as many shares as the card has room for",
    "row_tiles": "How many tiles a kernel that fits them to m cuts it into, or 0 for the fewest",
    "multiprocessors": "How many the card has",
    "resident_clusters": "How many of the product's clusters the card holds at once",
    "workspace": "The buffer of scratch memory",
    "reserved": "How many of its first bytes are in other use",
}

RIGHT_HALF = "acc_right"
"""The operand that is the second of B's arrays, if it has two. No input may have this name."""

FACTS = {
    "buffer": "The array that holds it. An absent operand has none, and its other facts are 0",
    "offset": "Bytes from that array's address",
    **dict.fromkeys(("row_stride", "column_stride", "outer_stride", "inner_stride"), "In elements"),
    "row_run": "How many rows are interleaved, or 1",
    "column_run": "How many columns are interleaved, or 1",
    "row_alignment": "Each row is contiguous and starts on a multiple of this, to 16. Otherwise 0",
    "column_alignment": "The same for each column",
    "flipped": "Whether its conjugate is meant; or, if it is real, its negative",
}

OWN_FACTS = {
    "element_size": "In bytes, which matters only for indices",
    "height": "The rows of an operand that is read or written by index, whatever the problem's are",
    "width": "Its columns",
}
"""Those that the catalog usually knows without asking."""

_FACT = re.compile(rf"\b(_?[A-Za-z]\w*)\.({'|'.join(FACTS | OWN_FACTS)})\b", re.ASCII)
_ARITHMETIC = re.compile(r"[\w+\-*/%<>=!(), ]+", re.ASCII)


def companion(operand: str, array: str) -> str:
    """The operand that is one of the arrays beside another's codes. No input has such a name."""
    return f"_{operand}_{array}"


def checked(expression: Expression) -> Expression:
    """The expression, or a ValueError if it has anything that the language does not."""
    if not _ARITHMETIC.fullmatch(_FACT.sub("0", expression)):
        raise ValueError(f"{expression} is not an integer expression")
    return expression


def operands_in(text: str) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _FACT.findall(text)))


def with_operand_prefix(text: str, prefix: str) -> str:
    """For a language in which operands and variables share one set of names."""
    return _FACT.sub(rf"{prefix}\1.\2", text)
