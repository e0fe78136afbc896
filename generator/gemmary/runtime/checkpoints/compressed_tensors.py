"""compressed-tensors, whose config has a scheme for each group of layers."""

from typing import Any

from gemmary.errors import invalid, unsupported
from gemmary.runtime.arrays.namespace import cast, dtype_name, reinterpret
from gemmary.runtime.checkpoints.floats import E4M3, MX_GROUP, NV_GROUP, mxfp4, nvfp4
from gemmary.runtime.checkpoints.layer import (
    BYTES,
    FLOATS,
    INDICES,
    WORDS,
    Form,
    Layer,
    Reader,
    blocks_of,
    turned,
)
from gemmary.runtime.checkpoints.packing import unpacked, words_for
from gemmary.runtime.checkpoints.settings import (
    Block,
    Config,
    choice,
    depth,
    is_count,
    refuse_rotation,
    section,
    setting,
    square_block,
)

_ZERO_POINT = "weight_zero_point"


def read(layer: Layer, config: Config) -> Form:
    refuse_rotation(config, "transform_config")
    sparsity = section("sparsity_config", config.get("sparsity_config") or {})
    if (stored := setting(sparsity, "format", "dense")) != "dense":
        raise unsupported(f"sparsity_config has the format {stored}, and only dense is supported.")
    schemes = {}
    for name, group in section("config_groups", config.get("config_groups") or {}).items():
        if (weights := section(name, group).get("weights")) is not None:
            stored = group.get("format") or config.get("format")
            schemes[name] = {**section(f"{name}.weights", weights), "format": stored}
    if not schemes:
        raise invalid("config_groups has no scheme for weights.")
    return layer.read_any(_read_scheme, schemes)


def _read_scheme(layer: Layer, scheme: Config) -> Form:
    form = _FORMATS[choice(scheme, "format", _FORMATS)](layer, scheme)
    codes, block = form["codes"], form["block"]
    if "weight_shape" in layer:
        layout = tuple(turned(codes).shape)
        if (stated := _stated_shape(layer, codes)) != layout:
            raise invalid(f"weight_shape is {stated}, but the weight has shape {layout}.")
    if setting(scheme, "actorder") in (True, "group", "dynamic"):
        form["permutation"] = layer.permutation("weight_g_idx", codes, block)
    is_float = form["element"].startswith("e")
    if not choice(scheme, "symmetric", (True,) if is_float else (True, False), True):
        form["zero_points"] = _zero_points(layer, form)
    elif _ZERO_POINT in layer and cast(_zero_points(layer, form), "f32").any():
        # Older versions store the zeros.
        raise invalid(f"symmetric is true, but {_ZERO_POINT} is not all zero.")
    return form


def _packed_integers(layer: Layer, scheme: Config) -> Form:
    choice(scheme, "type", ("int",), "int")
    bits, words = choice(scheme, "num_bits", (4, 8)), layer.matrices("weight_packed", WORDS)
    if words_for(k := _stated_shape(layer, words)[-1], bits) != words.shape[-1]:
        need = f"{k} codes of {bits} bits need {words_for(k, bits)}"
        raise invalid(f"weight_packed has {words.shape[-1]} words in a row, but {need}.")
    return _scaled(layer, scheme, turned(_signed(words, bits)[..., :k]), f"s{bits}")


def _unpacked_codes(layer: Layer, scheme: Config) -> Form:
    kinds = {"int-quantized": ("int",), "float-quantized": ("float",)}
    kind = choice(scheme, "type", kinds.get(setting(scheme, "format"), ("int", "float")), "int")
    bits = choice(scheme, "num_bits", (4, 8) if kind == "int" else (8,))
    element, dtypes = (f"s{bits}", ("int8",)) if kind == "int" else ("e4m3", E4M3)
    return _scaled(layer, scheme, turned(layer.matrices("weight", dtypes)), element)


def _nvfp4(layer: Layer, scheme: Config) -> Form:
    form = nvfp4(layer, _fp4_bytes(layer, scheme, NV_GROUP))
    divisor = cast(layer.by_matrix("weight_global_scale", form["codes"]), "f32")
    if not (divisor > 0).all():
        raise invalid("weight_global_scale divides the weight, so it must be positive.")
    return {**form, "tensor_scale": 1 / divisor}


def _mxfp4(layer: Layer, scheme: Config) -> Form:
    return mxfp4(layer, _fp4_bytes(layer, scheme, MX_GROUP), "weight_scale")


_FORMATS: dict[str, Reader] = {
    "pack-quantized": _packed_integers,
    "int-quantized": _unpacked_codes,
    "float-quantized": _unpacked_codes,
    "naive-quantized": _unpacked_codes,
    "nvfp4-pack-quantized": _nvfp4,
    "mxfp4-pack-quantized": _mxfp4,
}


def _fp4_bytes(layer: Layer, scheme: Config, group_size: int) -> Any:
    for key, value in {"type": "float", "num_bits": 4, "group_size": group_size}.items():
        choice(scheme, key, (value,))
    return layer.matrices("weight_packed", BYTES)


def _scaled(layer: Layer, scheme: Config, codes: Any, element: str) -> Form:
    block = _block(scheme)
    scales = layer.by_blocks("weight_scale", FLOATS, codes, block)
    return {"codes": codes, "scales": scales, "element": element, "block": block}


def _block(scheme: Config) -> Block:
    size = setting(scheme, "group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    match choice(scheme, "strategy", ("tensor", "channel", "group", "block"), implied):
        case "group":
            return depth(scheme, "group_size"), 1
        case "block":
            return square_block(scheme, "block_structure")
        case "channel":
            return None, 1
        case _:
            return None, None


def _stated_shape(layer: Layer, like: Any) -> tuple[int, ...]:
    shape = tuple(layer.take("weight_shape", INDICES, (like.ndim,)).tolist())
    if not all(map(is_count, shape)):
        raise invalid(f"weight_shape is {shape}, but its sides must be positive.")
    return shape


def _zero_points(layer: Layer, form: Form) -> Any:
    """Those of packed codes are packed along N, except in older versions."""
    codes, block, element = form["codes"], form["block"], form["element"]
    if element.startswith("e"):
        return layer.by_blocks(_ZERO_POINT, E4M3 + FLOATS, codes, block)
    dtypes = ("int8", *WORDS) if "weight_packed" in layer else ("int8",)
    if dtype_name(layer.take(_ZERO_POINT, dtypes)) == "int8":
        return layer.by_blocks(_ZERO_POINT, dtypes, codes, block)
    (*batch, groups, n), bits = blocks_of(codes, block), int(element[1:])
    words = layer.take(_ZERO_POINT, WORDS, (*batch, words_for(n, bits), groups))
    return _signed(turned(words), bits)[..., :n]


def _signed(words: Any, bits: int) -> Any:
    """Fields are stored plus half their range. The bytes wrap round to two's complement."""
    return reinterpret(unpacked(words, bits) - 2 ** (bits - 1), "s8")
