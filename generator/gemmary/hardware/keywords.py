"""The values that a call may give a variant's fields, in a manifest's spellings or as dtypes."""

from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise

MATHS = ("native", "tf32", "split", "3m", "fast_accum", "xor_popc", "and_popc")


def variant_value(field: str, value: object) -> str:
    """gemmary's own word for `value`. One that it does not know comes back as text."""
    # NumPy's and JAX's scalar types are classes. Python's `float` says nothing of its width.
    if isinstance(value, type) and value.__module__ != "builtins":
        value = value.__name__
    known = LAYOUTS if field.startswith("layout") else MATHS if field == "math" else ELEMENTS
    word = str(value).removeprefix("torch.")
    return word if word in known else recognise(word, known) or word
