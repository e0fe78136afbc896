"""The usual other names for elements, layouts and architectures."""

import re
from collections.abc import Iterable

from gemmary.hardware.elements import ARRAY_ELEMENTS


def _squeeze(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


_ALIASES = {
    **{_squeeze(array_name): name for array_name, name in ARRAY_ELEMENTS.items()},
    **{"fp16": "f16", "half": "f16", "fp32": "f32", "fp64": "f64", "double": "f64"},
    **{"i8": "s8", "i32": "s32", "int4": "s4", "uint4": "u4"},
    **{"rowmajor": "row", "column": "col", "colmajor": "col", "columnmajor": "col"},
    **{"conj": "conjugate", "chalf": "c32", "cfloat": "c64", "cdouble": "c128"},
    **{"sm90": "sm_90a", "90": "sm_90a"},
}


def recognise(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` spells, in any case and with any separators."""
    squeezed = _squeeze(word)
    spellings = (squeezed, _squeeze(_ALIASES.get(squeezed, squeezed)), f"sm{squeezed}")
    return next((name for name in known if _squeeze(name) in spellings), None)
