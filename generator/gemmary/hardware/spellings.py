"""The common names of elements, layouts and architectures, and how a word is matched to them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from gemmary.errors import suggest
from gemmary.hardware.architectures import ARCHITECTURES

# An architecture's best-known card comes first.
_NAMES = {
    "f16": "fp16, float16, half",
    "bf16": "bfloat16, bfloat",
    "f32": "fp32, float32, float, single",
    "f64": "fp64, float64, double",
    "e4m3": "fp8, float8, fp8_e4m3, float8_e4m3fn",
    "e5m2": "fp8, float8, fp8_e5m2, float8_e5m2",
    "s8": "int8, i8",
    "u8": "uint8",
    "s32": "int32, i32",
    "s64": "int64, i64, long",
    "s4": "int4, i4",
    "u4": "uint4",
    "e2m1": "fp4, float4, fp4_e2m1, float4_e2m1fn",
    "b1": "binary, int1, uint1",
    "c32": "complex32, chalf, complex",
    "c64": "complex64, cfloat, complex",
    "c128": "complex128, cdouble, complex",
    "row": "row_major",
    "col": "column, col_major, column_major",
    "conjugate": "conj",
    "sm_70": "V100, V100S, Titan V, Volta",
    "sm_75": "T4, RTX 2060, RTX 2070, RTX 2080, Titan RTX, Turing",
    "sm_80": "A100, A30, A800, Ampere",
    "sm_86": "RTX 3090, RTX 3080, RTX 3070, RTX 3060, RTX 3050, A2, A10, A10G, A16, A40,"
    " RTX A2000, RTX A4000, RTX A5000, RTX A6000, Ampere",
    "sm_87": "Jetson Orin, Jetson AGX Orin, Jetson Orin NX, Jetson Orin Nano, Ampere",
    "sm_89": "RTX 4090, RTX 4080, RTX 4070, RTX 4060, RTX 4050, L4, L40, L40S,"
    " RTX 4000 Ada, RTX 5000 Ada, RTX 6000 Ada, Ada, Ada Lovelace",
    "sm_90a": "H100, H200, GH200, H800, H20, Hopper",
    "sm_100": "B200, GB200, Blackwell",
    "sm_103": "B300, GB300, Blackwell",
    "sm_110": "Jetson Thor, Jetson T4000, Jetson T5000, Blackwell",
    "sm_120": "RTX 5090, RTX 5080, RTX 5070, RTX 5060, RTX 5050, RTX PRO 6000, Blackwell",
    "sm_121": "DGX Spark, GB10, Blackwell",
}
COMMON_NAMES = {ours: names.split(", ") for ours, names in _NAMES.items()}
"""What people call each of gemmary's own words."""

# Said alone, fp8 is the format of weights and activations.
_USUAL_MEANINGS = {"fp8": "e4m3", "float8": "e4m3"}
# The words of a card's full name, as nvidia-smi prints it, that never change its architecture.
_TRIMMINGS = re.compile(
    r"\b(nvidia|geforce|tesla|pcie|nvl|sxm\d?|\d+ ?gb|hbm\de?|ti|super|laptop gpu|generation)\b"
    r"|\bblackwell .* edition$"
)


@lru_cache(4096)
def squeeze(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def _index() -> dict[str, list[str]]:
    meanings: dict[str, list[str]] = {}
    for ours, names in COMMON_NAMES.items():
        # People leave out a card's family, as in "4090" and "Orin".
        spellings = [*names, *(re.sub(r"^(RTX|Jetson) ", "", name) for name in names)]
        if arch := ARCHITECTURES.get(ours):
            spellings += [f"sm{arch.capability}", str(arch.capability), str(arch.capability / 10)]
        for spelling in dict.fromkeys(map(squeeze, spellings)):
            meanings.setdefault(spelling, []).append(ours)
    return meanings


MEANINGS = _index()
"""From a squeezed common name to the words of gemmary's that it may stand for."""


# Every call that names a dtype looks its name up here.
@lru_cache(4096)
def _spellings(word: str) -> frozenset[str]:
    """Each of gemmary's words that `word` could stand for, squeezed."""
    squeezed, bare = squeeze(word), squeeze(_TRIMMINGS.sub("", word.lower()))
    usual = _USUAL_MEANINGS.get(squeezed)
    common = [usual] if usual else MEANINGS.get(bare, [])
    return frozenset([squeezed, f"sm{squeezed}", *map(squeeze, common)])


def _meanings(word: str, known: Iterable[str]) -> list[str]:
    spellings = _spellings(word)
    return [name for name in known if squeeze(name) in spellings]


def recognise(word: str, known: Iterable[str]) -> str | None:
    """The one known word that `word` spells or names, in any case and with any separators."""
    found = _meanings(word, known)
    return found[0] if len(found) == 1 else None


def remedy_for(word: str, known: Iterable[str]) -> str:
    """What to write instead of a word that was not recognised."""
    known = list(known)
    if several := _meanings(word, known):
        return f"It may mean {', '.join(several)}, so name one of them"
    # The architecture with the nearest name may be one that the user's card cannot run.
    if known == list(ARCHITECTURES):
        return f"Use one of {', '.join(known)}, or a card's name, such as A100 or RTX 4090"
    return suggest(word, known)
