"""The usual other names for elements, layouts and architectures."""

import re
from collections.abc import Iterable
from functools import lru_cache

from gemmary.hardware.elements import ARRAY_ELEMENTS


@lru_cache(4096)
def squeeze(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


_ALIASES = {
    **{squeeze(array_name): name for array_name, name in ARRAY_ELEMENTS.items()},
    **{"fp16": "f16", "half": "f16", "fp32": "f32", "fp64": "f64", "double": "f64"},
    **{"i8": "s8", "i32": "s32", "int4": "s4", "uint4": "u4"},
    **{"rowmajor": "row", "column": "col", "colmajor": "col", "columnmajor": "col"},
    **{"conj": "conjugate", "chalf": "c32", "cfloat": "c64", "cdouble": "c128"},
    **{"float": "f32", "single": "f32", "bfloat": "bf16", "fp8e4m3": "e4m3", "fp8e5m2": "e5m2"},
    **{"sm90": "sm_90a", "90": "sm_90a"},
}


def recognise(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` spells, in any case and with any separators."""
    squeezed = squeeze(word)
    spellings = (squeezed, squeeze(_ALIASES.get(squeezed, squeezed)), f"sm{squeezed}")
    return next((name for name in known if squeeze(name) in spellings), None)
