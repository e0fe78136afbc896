"""bitsandbytes' four-bit codes, whose blocks run through the flattened weight."""

import json
import math
from typing import Any

from gemmary.errors import invalid, unsupported
from gemmary.hardware.scales import BLOCK_UNIT, count_blocks
from gemmary.runtime.arrays.namespace import cast, module_of, reinterpret
from gemmary.runtime.checkpoints.layer import BYTES, FLOATS, Form, Layer, turned
from gemmary.runtime.checkpoints.packing import interleaved
from gemmary.runtime.checkpoints.settings import Config, choice, depth, is_count, section, setting

_F32 = ("float32",)
# Sharded training needs the bytes to pass for floats.
_STORAGE_BYTES = {"uint8": 1, "int8": 1, **dict(zip(FLOATS, (2, 2, 4), strict=True))}


def read(layer: Layer, config: Config) -> Form:
    """Its fp4 differs from nf4 only in its levels, which are in the file."""
    if config.get("load_in_8bit") or config.get("_load_in_8bit"):
        raise unsupported("load_in_8bit is set, and only bitsandbytes' four bits are supported.")
    state = _state(layer, choice(config, "bnb_4bit_quant_type", ("nf4", "fp4"), "fp4"))
    *lines, k = shape = tuple(state["shape"])
    count, size = math.prod(shape), depth(state, "blocksize")
    # A block that straddles two rows is cut into pieces that do not.
    if (piece := math.gcd(k, size)) % BLOCK_UNIT:
        cause = f"K is {k}, so bitsandbytes' blocks of {size} straddle rows"
        raise unsupported(f"{cause}. That is supported only if K is a multiple of {BLOCK_UNIT}.")

    storage = choice(config, "bnb_4bit_quant_storage", _STORAGE_BYTES, "uint8")
    stored = layer.take("weight", (storage,), (count // 2 // _STORAGE_BYTES[storage], 1))
    octets = reinterpret(stored.reshape(-1), "u8")
    if setting(config, "bnb_4bit_use_double_quant"):
        absmax = _nested_absmax(layer, state, count_blocks(count, size))
    else:
        absmax = layer.take("weight.absmax", _F32, (count_blocks(count, size),))
    scales = _repeated(absmax, size // piece, count // piece)
    return {
        "codes": turned(interleaved(octets >> 4, octets & 15).reshape(shape)),
        "scales": turned(scales.reshape(*lines, k // piece)),
        "element": "nf4",
        "block": (piece, 1),
        "levels": layer.take("weight.quant_map", _F32, (16,)),
    }


def _state(layer: Layer, kind: str) -> Config:
    """The weight's own settings, which are JSON in a tensor's bytes."""
    name = f"weight.quant_state.bitsandbytes__{kind}"
    text = bytes(layer.take(name, BYTES).reshape(-1).tolist())
    try:
        parsed = json.loads(text)
    except ValueError:
        raise invalid(f"{name} does not hold JSON.") from None
    state = section(name, parsed)
    choice(state, "quant_type", (kind,))
    shape = state.get("shape")
    if not isinstance(shape, list) or len(shape) < 2 or not all(map(is_count, shape)):
        raise invalid(f"{name} has the shape {shape!r}, which is not a matrix's.")
    return state


def _nested_absmax(layer: Layer, state: Config, count: int) -> Any:
    """Scales that are themselves quantised, to bytes, about their mean."""
    codes = layer.take("weight.absmax", BYTES, (count,))
    size, offset = depth(state, "nested_blocksize"), state.get("nested_offset")
    if not isinstance(offset, int | float):
        raise invalid(f"nested_offset is {offset!r}, but must be a number.")
    levels = layer.take("weight.nested_quant_map", _F32, (256,))
    scales = layer.take("weight.nested_absmax", _F32, (count_blocks(count, size),))
    return levels[cast(codes, "s32")] * _repeated(scales, size, count) + offset


def _repeated(values: Any, times: int, length: int) -> Any:
    """Each value that many times, up to that length."""
    wide = module_of(values).broadcast_to(values[:, None], (values.shape[0], min(times, length)))
    return wide.reshape(-1)[:length]
