"""fp8, MXFP4 and ModelOpt's NVFP4, whose codes are floats and are stored N by K."""

from typing import Any

from gemmary.errors import invalid, unsupported
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.runtime.arrays.namespace import dtype_name
from gemmary.runtime.checkpoints.layer import BYTES, FLOATS, Form, Layer, turned
from gemmary.runtime.checkpoints.packing import E8M0, powers_of_two, unpacked
from gemmary.runtime.checkpoints.settings import (
    Block,
    Config,
    choice,
    section,
    setting,
    square_block,
)

E4M3 = (ELEMENTS["e4m3"].array_name,)
MX_GROUP, NV_GROUP = 32, 16
_FP8_FORMATS = {"e4m3": E4M3, "e5m2": (ELEMENTS["e5m2"].array_name,)}


def read_fp8(layer: Layer, config: Config) -> Form:
    """In spite of its name, `weight_scale_inv` multiplies."""
    if "weight_scale_semantics" in config:
        cause = "weight_scale_semantics marks GPTQModel's fp8, whose scales divide"
        raise unsupported(f"{cause}. That is not supported.")
    weight = layer.matrices("weight", _FP8_FORMATS[choice(config, "fmt", _FP8_FORMATS, "e4m3")])
    block: Block = (None, None)
    name = "weight_scale_inv"
    if config.get("weight_block_size") is not None:
        block = square_block(config, "weight_block_size")
    elif name not in layer:
        name = "weight_scale"
    dtypes = FLOATS + E8M0 if setting(config, "scale_fmt") == "ue8m0" else FLOATS
    scales = layer.by_blocks(name, dtypes, turned(weight), block)
    return _fp8(weight, powers_of_two(scales) if dtype_name(scales) in E8M0 else scales, block)


def read_modelopt(layer: Layer, config: Config) -> Form:
    config = section("quantization", config.get("quantization", config))
    if choice(config, "quant_algo", ("nvfp4", "w4a16_nvfp4", "fp8")) == "fp8":
        weight, block = layer.matrices("weight", E4M3), (None, None)
        return _fp8(weight, layer.by_blocks("weight_scale", FLOATS, turned(weight), block), block)
    choice(config, "group_size", (NV_GROUP,), NV_GROUP)
    form = nvfp4(layer, layer.matrices("weight", BYTES))
    return {**form, "tensor_scale": layer.by_matrix("weight_scale_2", form["codes"])}


def read_mxfp4(layer: Layer, config: Config) -> Form:
    """gpt-oss names a weight's tensors by one stem, as in `down_proj_blocks`."""
    names = sorted(name for name in layer.unread if str(name).endswith("blocks"))
    if len(names) > 1:
        raise invalid(f"The layer has {' and '.join(names)}. Pass one weight's tensors at a time.")
    name = names[0] if names else "blocks"
    layer.unread -= {each for each in layer.unread if str(each).endswith("_bias")}
    blocks = layer.matrices(name, BYTES)
    *lines, count, octets = shape = tuple(blocks.shape)
    if not lines or 2 * octets != MX_GROUP:
        raise invalid(f"{name} has shape {shape}, but must end in (N, K / 32, 16).")
    return mxfp4(layer, blocks.reshape(*lines, count * octets), name[: -len("blocks")] + "scales")


def mxfp4(layer: Layer, packed: Any, scales_name: str) -> Form:
    codes, block = turned(unpacked(packed, 4)), (MX_GROUP, 1)
    scales = powers_of_two(layer.by_blocks(scales_name, E8M0, codes, block))
    return {"codes": codes, "scales": scales, "element": "e2m1", "block": block}


def nvfp4(layer: Layer, packed: Any) -> Form:
    """All but the scale of the whole tensor, on which the dialects differ."""
    codes, block = turned(unpacked(packed, 4)), (NV_GROUP, 1)
    scales = layer.by_blocks("weight_scale", E4M3, codes, block)
    return {"codes": codes, "scales": scales, "element": "e2m1", "block": block}


def _fp8(weight: Any, scales: Any, block: Block) -> Form:
    element = ARRAY_ELEMENTS[dtype_name(weight)]
    return {"codes": turned(weight), "scales": scales, "element": element, "block": block}
