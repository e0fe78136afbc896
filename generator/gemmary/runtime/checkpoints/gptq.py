"""GPTQ, whose codes are packed along K, and whose zero points are packed along N."""

from typing import Any

from gemmary.errors import invalid, unsupported
from gemmary.runtime.checkpoints.layer import FLOATS, WORDS, Form, Layer, blocks_of, turned
from gemmary.runtime.checkpoints.packing import unpacked, words_for
from gemmary.runtime.checkpoints.settings import (
    Config,
    choice,
    group_block,
    refuse_rotation,
    section,
    setting,
    spelled_twice,
)

_OVERRIDABLE = ("bits", "group_size", "desc_act", "sym", "pack_dtype")
_ONE_IN_EACH_FIELD = {4: 0x11111111, 8: 0x01010101}


def read(layer: Layer, config: Config) -> Form:
    refuse_rotation(config, "rotation")
    if config.get("is_marlin_format"):
        raise unsupported("is_marlin_format is set, and Marlin's layout is not supported.")
    schemes = {"the default": config}
    for pattern, changes in section("dynamic", config.get("dynamic") or {}).items():
        # This sign marks the layers that are not quantised.
        if not str(pattern).startswith("-:"):
            changes = section(name := f"dynamic[{pattern!r}]", changes)
            schemes[name] = {**config, **{k: v for k, v in changes.items() if k in _OVERRIDABLE}}
    return layer.read_any(_read_scheme, schemes)


def _read_scheme(layer: Layer, config: Config) -> Form:
    version = spelled_twice(config, ("checkpoint_format", "format"), ("gptq", "gptq_v2"))
    bits, block = choice(config, "bits", (4, 8)), group_block(config)
    choice(config, "pack_dtype", WORDS, "int32")
    codes = turned(unpacked(turned(layer.matrices("qweight", WORDS)), bits))
    *rows, n = blocks_of(codes, block)

    words = layer.take("qzeros", WORDS, (*rows, words_for(n, bits)))
    if version == "gptq":
        words = _plus_one(words, bits, n, config)
    zero_points, middle = unpacked(words, bits)[..., :n], 2 ** (bits - 1)
    if setting(config, "sym") and (zero_points != middle).any():
        cause = f"read in the format {version}, qzeros has zero points other than {middle}"
        raise invalid(f"sym is true, but {cause}.")

    form = {"codes": codes, "element": f"u{bits}", "block": block, "zero_points": zero_points}
    form["scales"] = layer.take("scales", FLOATS, (*rows, n))
    is_reordered = setting(config, "desc_act")
    # With one group, the order of the rows cannot matter.
    if "g_idx" in layer or (is_reordered and rows[-1] > 1):
        form["permutation"] = layer.permutation("g_idx", codes, block)
        if is_reordered is False and form["permutation"] is not None:
            raise invalid("desc_act is false, but g_idx reorders the rows.")
    return form


def _plus_one(words: Any, bits: int, n: int, config: Config) -> Any:
    """Undoes the older format's subtraction.

    GPTQModel subtracts from whole words, so a zero point of 0 borrows from the next, and the carry
    here repays it. Only a field of all ones can carry, and other writers mean other things by that.
    """
    ones = 2**bits - 1
    if not _is_by_gptqmodel(config) and (unpacked(words, bits)[..., :n] == ones).any():
        raise unsupported(
            f"qzeros holds {ones}, which is ambiguous in the format gptq: it may be a zero point "
            f"of 0 or of {ones + 1}. It is read only if meta.quantizer names GPTQModel."
        )
    return words + _ONE_IN_EACH_FIELD[bits]


def _is_by_gptqmodel(config: Config) -> bool:
    named = section("meta", config.get("meta") or {}).get("quantizer")
    tools = named if isinstance(named, list | tuple) else [named]
    return any(str(tool).lower().partition(":")[0] == "gptqmodel" for tool in tools)
