"""Checkpoints that are packed here, from each format's description."""

import enum
import json
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from gemmary import Quantized
from gemmary.errors import OperandError, Status

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
GPTQMODEL = {"quantizer": ["optimum:1.24.0", "gptqmodel:2.2.0"]}
K, N = 96, 24


class Checkpoint(NamedTuple):
    tensors: dict
    config: dict
    weight: np.ndarray
    """N by K."""
    element: str
    block: tuple


def drawn(low, high, *shape):
    return np.random.default_rng([high - low, *shape]).integers(low, high, shape)


def drawn_scales(shape, dtype):
    return (drawn(1, 16, *shape) / 8).astype(dtype)


def counts(k, block):
    return -(-N // block[1]), -(-k // block[0])


def spread(values, k, block):
    """From one for each block, stored N by K, to one for each weight."""
    return np.float32(values)[..., np.arange(N)[:, None] // block[1], np.arange(k) // block[0]]


def words(fields, bits, order=None):
    """Packs the last axis."""
    each = 32 // bits
    packed = np.zeros((*fields.shape[:-1], -(-fields.shape[-1] // each)), np.uint32)
    for index in range(fields.shape[-1]):
        place = order.index(index % each) if order else index % each
        packed[..., index // each] |= fields[..., index].astype(np.uint32) << (bits * place)
    return packed.view(np.int32)


def nibbles(codes):
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).astype(np.uint8)


def gptq(bits=4, size=32, version="gptq", shuffled=False, sym=False, lowest=1, **config):
    block = (K if size == -1 else size, 1)
    codes, scales = drawn(0, 2**bits, N, K), drawn_scales(counts(K, block), np.float16)
    zeros = drawn(lowest, 2**bits, *scales.shape)
    zeros[1] = lowest
    if sym:
        zeros[:] = 2 ** (bits - 1)
    groups = np.arange(K) // block[0]
    if shuffled:
        groups = np.random.default_rng(0).permutation(groups)
    qzeros = words(zeros.T, bits)
    if version == "gptq":
        qzeros = qzeros - words(np.ones_like(zeros.T), bits)
    tensors = {"qweight": words(codes, bits).T, "qzeros": qzeros, "scales": scales.T}
    tensors["g_idx"] = np.int32(groups)
    config |= {"quant_method": "gptq", "bits": bits, "group_size": size, "sym": sym}
    config |= {"checkpoint_format": version, "desc_act": shuffled}
    weight = (codes - zeros[:, groups]) * scales[:, groups]
    return Checkpoint(tensors, config, weight, f"u{bits}", block)


def awq(size=32):
    block, order = (K if size == -1 else size, 1), [0, 2, 4, 6, 1, 3, 5, 7]
    codes, zeros = drawn(0, 16, N, K), drawn(0, 16, *counts(K, block))
    scales = drawn_scales(zeros.shape, np.float16)
    tensors = {"qweight": words(codes.T, 4, order), "qzeros": words(zeros.T, 4, order)}
    config = {"quant_method": "awq", "bits": 4, "group_size": size, "version": "GEMM"}
    weight = (codes - spread(zeros, K, block)) * spread(scales, K, block)
    return Checkpoint({**tensors, "scales": scales.T}, config, weight, "u4", block)


def compressed_config(stored, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": stored, "config_groups": groups}


def compressed(stored, strategy, bits=8, symmetric=True, shuffled=False, k=K, batch=()):
    block = {"tensor": (k, N), "channel": (k, 1), "group": (32, 1), "block": (64, 16)}[strategy]
    half, shape = 2 ** (bits - 1), (*batch, *counts(k, block))
    is_float = stored == "float"
    codes = drawn(-half, half, *batch, N, k).astype(np.float32).astype(E4M3 if is_float else "i1")
    scales, zeros = drawn_scales(shape, BF16), drawn(-half, half, *shape) * (not symmetric)
    tensors = {"weight": codes, "weight_scale": scales[0] if strategy == "tensor" else scales}
    if not symmetric:
        tensors["weight_zero_point"] = np.int8(zeros)
    if stored == "pack":
        tensors["weight_packed"] = words(np.int64(tensors.pop("weight")) + half, bits)
        tensors["weight_shape"] = np.array(codes.shape)
        if not symmetric:
            tensors["weight_zero_point"] = words(zeros.mT + half, bits).mT
    scheme = {"type": "float" if is_float else "int", "num_bits": bits, "strategy": strategy}
    scheme |= {"symmetric": symmetric, "actorder": "group" if shuffled else "weight"}
    scheme |= {"group": {"group_size": 32}, "block": {"block_structure": [16, 64]}}.get(
        strategy, {}
    )
    places = np.random.default_rng(0).permutation(k) if shuffled else np.arange(k)
    if shuffled:
        tensors["weight_g_idx"] = np.int32(places // 32)
    zeros, scales = (spread(each, k, block)[..., places] for each in (zeros, scales))
    config = compressed_config(f"{stored}-quantized", **scheme)
    element = "e4m3" if is_float else f"s{bits}"
    return Checkpoint(tensors, config, (np.float32(codes) - zeros) * scales, element, block)


def fp8(block=(64, 16), name="weight_scale_inv", element="e4m3", batch=(), **config):
    codes = np.float32(drawn(-99, 99, *batch, N, K)).astype(E4M3 if element == "e4m3" else E5M2)
    config = {"quant_method": "fp8", "fmt": element, **config}
    config["weight_block_size"] = block and [block[1], block[0]]
    sides = block or (K, N)
    scales = stored = drawn_scales((*batch, *counts(K, sides)), np.float32)
    if config.get("scale_fmt") == "ue8m0":
        stored = np.uint8(drawn(120, 130, *scales.shape))
        scales = 2.0 ** (stored - 127.0)
    tensors = {"weight": codes, name: stored if block else stored.reshape(batch)}
    return Checkpoint(tensors, config, np.float32(codes) * spread(scales, K, sides), element, sides)


def mxfp4(stem="", batch=(3,)):
    codes, exponents = drawn(0, 16, *batch, N, K), drawn(110, 140, *batch, N, K // 32)
    weight = E2M1[codes] * spread(2.0 ** (exponents - 127), K, (32, 1))
    if stem is None:
        tensors = {"weight_packed": nibbles(codes), "weight_scale": np.uint8(exponents)}
        config = compressed_config("mxfp4-pack-quantized", type="float", num_bits=4, group_size=32)
    else:
        tensors = {f"{stem}blocks": nibbles(codes).reshape(*exponents.shape, 16)}
        tensors |= {f"{stem}scales": np.uint8(exponents), "down_proj_bias": np.ones(N)}
        config = {"quant_method": "mxfp4"}
    return Checkpoint(tensors, config, weight, "e2m1", (32, 1))


def nvfp4(dialect, batch=()):
    codes, scales = drawn(0, 16, *batch, N, K), drawn_scales((*batch, N, K // 16), E4M3)
    whole = np.asarray(2.0 ** drawn(1, 9, *batch), np.float32)
    if dialect == "modelopt":
        tensors = {"weight": nibbles(codes), "weight_scale_2": whole}
        config = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    else:
        tensors = {"weight_packed": nibbles(codes), "weight_global_scale": 1 / whole[..., None]}
        config = compressed_config("nvfp4-pack-quantized", type="float", num_bits=4, group_size=16)
    weight = E2M1[codes] * spread(scales, K, (16, 1)) * whole[..., None, None]
    return Checkpoint({**tensors, "weight_scale": scales}, config, weight, "e2m1", (16, 1))


def as_bytes(state):
    return np.uint8(list(json.dumps(state).encode()))


def bitsandbytes(k=128, piece=64, kind="nf4", nested=False, storage="uint8"):
    codes, levels = drawn(0, 16, N * k), np.float32(drawn(-64, 64, 16) / 64)
    absmax = drawn_scales([-(-N * k // 64)], np.float32)
    state = {"quant_type": kind, "blocksize": 64, "dtype": "bfloat16", "shape": [N, k]}
    octets = np.uint8(16 * codes[0::2] + codes[1::2])
    tensors = {"weight": octets.view(storage)[:, None], "weight.absmax": absmax}
    if nested:
        inner, table = drawn(0, 256, absmax.size), np.float32(drawn(-99, 99, 256) / 128)
        outer = drawn_scales([-(-absmax.size // 32)], np.float32)
        absmax = table[inner] * outer[np.arange(absmax.size) // 32] + 2.5
        state |= {"nested_blocksize": 32, "nested_offset": 2.5, "nested_dtype": "float32"}
        tensors |= {"weight.absmax": np.uint8(inner), "weight.nested_absmax": outer}
        tensors["weight.nested_quant_map"] = table
    tensors["weight.quant_map"] = levels
    tensors[f"weight.quant_state.bitsandbytes__{kind}"] = as_bytes(state)
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": kind}
    config |= {"bnb_4bit_use_double_quant": nested, "bnb_4bit_quant_storage": storage}
    weight = (levels[codes] * absmax[np.arange(N * k) // 64]).reshape(N, k)
    return Checkpoint(tensors, config, weight, "nf4", (piece, 1))


def changed(make, tensors=None, scheme=None, **config):
    """A function in `tensors` changes that one, and None removes it."""

    def made():
        checkpoint = make()
        for name, change in (tensors or {}).items():
            old = checkpoint.tensors.pop(name, None)
            if change is not None:
                checkpoint.tensors[name] = change(old) if callable(change) else change
        if scheme:
            checkpoint.config["config_groups"]["group_0"]["weights"].update(scheme)
        checkpoint.config.update(config)
        return checkpoint

    return made


def groups_of(*schemes):
    return {
        f"group_{index}": {"format": "pack-quantized", "weights": scheme}
        for index, scheme in enumerate(schemes)
    }


def in_torch(array):
    torch = pytest.importorskip("torch")
    octets = torch.tensor(np.frombuffer(array.tobytes(), np.uint8))
    return octets.view(getattr(torch, array.dtype.name)).reshape(array.shape)


@pytest.fixture(params=["numpy", "torch"])
def read(request):
    def from_checkpoint(checkpoint):
        convert = in_torch if request.param == "torch" else np.asarray
        tensors = {name: convert(each) for name, each in checkpoint.tensors.items()}
        weight = Quantized.from_checkpoint(tensors, checkpoint.config)
        assert type(weight.codes).__module__ == request.param
        return weight

    return from_checkpoint


Words = enum.Enum("Words", {"AWQ": "awq", "GEMM": "gemm"}, type=str)
packed = partial(compressed, "pack", "group", 4)
whole_fp8 = partial(fp8, None, "weight_scale")
modelopt = partial(nvfp4, "modelopt")
BY_32, BY_48, BY_40 = ({"num_bits": 4, "group_size": size} for size in (32, 48, 40))
ONE = np.ones(1, np.float32)

READ = {
    **{
        f"{version} {bits} bits in {size}": partial(gptq, bits, size, version)
        for version in ("gptq", "gptq_v2")
        for bits in (4, 8)
        for size in (32, 64, -1)
    },
    "gptq symmetric": partial(gptq, sym=True),
    "gptq reordered": partial(gptq, shuffled=True),
    "gptq reordered with a partial group": partial(gptq, size=64, shuffled=True),
    "gptq without g_idx or a format": changed(gptq, {"g_idx": None}, checkpoint_format=None),
    "gptq_v2 with zeros of 0": partial(gptq, version="gptq_v2", lowest=0),
    "gptq_v2 as format": changed(
        partial(gptq, version="gptq_v2"), checkpoint_format=None, format="gptq_v2"
    ),
    "GPTQModel's borrows": partial(gptq, lowest=0, meta=GPTQMODEL),
    "GPTQModel's borrows in bytes": partial(gptq, 8, lowest=0, meta={"quantizer": "gptqmodel:1"}),
    "gptq overridden here": changed(partial(gptq, 8), bits=4, dynamic={"+:.*mlp": {"bits": 8}}),
    "gptq overridden elsewhere": partial(gptq, dynamic={"a": {"bits": 3}, "b": {}, "-:c": False}),
    "awq": awq,
    "awq by channel": partial(awq, -1),
    "awq with enums": changed(awq, quant_method=Words.AWQ, version=Words.GEMM, format=Words.GEMM),
    "awq with a bias": changed(awq, {"bias": ONE, "input_scale": ONE, "k_scale": ONE}),
    **{
        f"packed {bits} bits by {strategy}, symmetric {symmetric}": partial(
            compressed, "pack", strategy, bits, symmetric
        )
        for bits in (4, 8)
        for strategy in ("group", "channel")
        for symmetric in (True, False)
    },
    "packed reordered": partial(packed, False, True),
    "packed with a partial word": partial(compressed, "pack", "channel", 4, k=91),
    "packed experts": partial(packed, False, batch=(2,)),
    "packed with stored zeros": changed(packed, {"weight_zero_point": np.zeros((N, 3), "i1")}),
    "packed among other schemes": changed(
        packed,
        format="mixed-precision",
        config_groups=groups_of(BY_48, None, BY_32, {**BY_32, "num_bits": 8}, BY_32),
    ),
    "packed with dense sparsity": changed(
        packed, sparsity_config={"format": "dense"}, transform_config={}
    ),
    **{
        f"{stored} by {strategy}": partial(compressed, stored, strategy)
        for stored in ("int", "float", "naive")
        for strategy in ("tensor", "channel", "group", "block")
    },
    "int asymmetric": partial(compressed, "int", "channel", symmetric=False),
    "int of 4 bits": partial(compressed, "int", "group", 4),
    "fp8 with partial blocks": fp8,
    "fp8 in one block": partial(fp8, (128, 128)),
    "fp8 experts": partial(fp8, batch=(3,)),
    "fp8 e5m2": partial(fp8, element="e5m2"),
    "fp8 with exponents": partial(fp8, scale_fmt="ue8m0"),
    "fp8 by tensor": whole_fp8,
    "fp8 by tensor in transformers": partial(fp8, None),
    "fp8 by expert": partial(whole_fp8, batch=(3,)),
    "modelopt fp8": changed(whole_fp8, quant_method="modelopt", quant_algo="FP8"),
    "mxfp4": mxfp4,
    "mxfp4 with a stem": partial(mxfp4, "down_proj_"),
    "mxfp4 with a dotted stem": partial(mxfp4, "mlp1_weight.", ()),
    "mxfp4 compressed": partial(mxfp4, None, ()),
    "nvfp4 modelopt": modelopt,
    "nvfp4 modelopt experts": partial(modelopt, (3,)),
    "nvfp4 compressed": partial(nvfp4, "compressed"),
    "nf4": bitsandbytes,
    "nf4 nested": partial(bitsandbytes, nested=True),
    "nf4 across rows": partial(bitsandbytes, 96, 32, nested=True),
    "nf4 stored as floats": partial(bitsandbytes, storage="bfloat16"),
    "bitsandbytes fp4": partial(bitsandbytes, kind="fp4"),
}


@pytest.mark.parametrize("make", READ.values(), ids=READ)
def test_a_checkpoint_is_read_exactly(read, make):
    weight = read(checkpoint := make())
    assert (weight.element, weight.block) == (checkpoint.element, checkpoint.block)
    assert weight._blocking.layout == "col"
    np.testing.assert_array_equal(np.asarray(weight.dequantize()), checkpoint.weight.mT)


def test_groups_in_order_need_no_permutation(read):
    assert read(changed(gptq, desc_act=True)()).permutation is None


def test_every_e8m0_scale_is_exact(read):
    tensors = {
        "blocks": np.zeros((256, 1, 16), "u1"),
        "scales": np.arange(256, dtype="u1")[:, None],
    }
    scales = read(mxfp4()._replace(tensors=tensors)).scales
    assert str(scales.dtype).endswith("bfloat16")
    wanted = [*(2.0**power for power in range(-127, 128)), np.nan]
    np.testing.assert_array_equal([float(each) for each in scales[0]], wanted)


STATE = "weight.quant_state.bitsandbytes__nf4"
UNSUPPORTED = {
    "quant_method is 'hqq'": changed(gptq, quant_method="hqq"),
    "bits is 2": changed(gptq, bits=2),
    "bits is 3": changed(gptq, bits=3),
    "checkpoint_format is 'marlin'": changed(gptq, checkpoint_format="marlin"),
    "format is 'bitblas'": changed(gptq, format="bitblas"),
    "is_marlin_format": changed(gptq, is_marlin_format=True),
    "pack_dtype is 'int16'": changed(gptq, pack_dtype="int16"),
    "sets rotation": changed(gptq, rotation="hadamard"),
    "15, which is ambiguous": partial(gptq, lowest=0),
    "255, which is ambiguous": partial(gptq, 8, lowest=0, meta={"quantizer": ["optimum:1"]}),
    "g_idx must put 32 rows": changed(gptq, {"g_idx": lambda groups: groups // 2}),
    "has lora_A, which": changed(gptq, {"lora_A": ONE}),
    **{
        f"version is '{version}'": changed(awq, version=version)
        for version in ("gemv", "gemv_fast", "marlin", "exllama")
    },
    "backend is llm-awq": changed(awq, backend="llm-awq"),
    "bits is 8": changed(awq, bits=8),
    "zero_point is False": changed(awq, zero_point=False),
    "has g_idx, which": changed(awq, {"g_idx": np.arange(K)}),
    "format is 'marlin-24'": changed(packed, format="marlin-24"),
    "format is 'dense'": changed(packed, format="dense"),
    "sparse-24-bitmask": changed(packed, sparsity_config={"format": "sparse-24-bitmask"}),
    "sets transform_config": changed(packed, transform_config={"config_groups": {"u": {}}}),
    "num_bits is 3": changed(packed, scheme={"num_bits": 3}),
    "type is 'float'": changed(packed, scheme={"type": "float"}),
    "strategy is 'tensor_group'": changed(packed, scheme={"strategy": "tensor_group"}),
    "has weight_g_idx": changed(partial(packed, shuffled=True), scheme={"actorder": None}),
    "symmetric is False": partial(compressed, "float", "channel", symmetric=False),
    "group_size is 32": changed(partial(nvfp4, "compressed"), scheme={"group_size": 32}),
    "scales divide": changed(fp8, weight_scale_semantics="inverse"),
    "has weight_scale, which": changed(partial(fp8, None), {"weight_scale": ONE}),
    "quant_algo is 'w4a8_awq'": changed(modelopt, quant_algo="W4A8_AWQ"),
    "has pre_quant_scale": changed(modelopt, {"pre_quant_scale": ONE}),
    "load_in_8bit": changed(bitsandbytes, load_in_8bit=True),
    "K is 72, so .* straddle rows": partial(bitsandbytes, 72),
}
INVALID = {
    "no quant_method": changed(gptq, quant_method=None),
    "no qzeros": changed(gptq, {"qzeros": None}),
    "no g_idx": changed(gptq, {"g_idx": None}, desc_act=True),
    r"qzeros has shape \(3, 3\), .* \(2, 6\)": changed(gptq, bits=8),
    r"qzeros has shape \(3, 3\), .* \(6, 3\)": changed(gptq, group_size=16),
    "group_size is 1,": changed(gptq, group_size=1),
    "group_size is '32'": changed(gptq, group_size="32"),
    r"scales has shape \(24, 3\)": changed(gptq, {"scales": np.transpose}),
    "qweight has shape .* a matrix": changed(gptq, {"qweight": np.ravel}),
    "sym is true": changed(partial(gptq, sym=True), checkpoint_format="gptq_v2"),
    "desc_act is false": changed(partial(gptq, shuffled=True), desc_act=False),
    "is gptq, but format is gptq_v2": changed(gptq, format="gptq_v2"),
    r"As dynamic\['a'\]: qzeros": changed(gptq, group_size=16, dynamic={"a": {"bits": 8}}),
    r"scales has shape \(3, 24\), .* \(2, 24\)": changed(awq, group_size=64),
    "no scheme for weights": changed(packed, config_groups={}),
    "No scheme .* As group_1": changed(packed, config_groups=groups_of(BY_48, BY_48)),
    "fits group_0 and group_1": changed(packed, config_groups=groups_of(BY_32, BY_40)),
    "96 codes of 8 bits need 24": changed(packed, scheme={"num_bits": 8}),
    r"weight_shape is \(8, 96\)": changed(packed, {"weight_shape": np.array([8, K])}),
    "no weight_zero_point": changed(packed, scheme={"symmetric": False}),
    "symmetric is true": changed(partial(packed, False), scheme={"symmetric": True}),
    "no weight_g_idx": changed(packed, scheme={"actorder": "group"}),
    "must be positive": changed(partial(nvfp4, "compressed"), {"weight_global_scale": 0 * ONE}),
    "weight_scale_inv has shape": changed(fp8, weight_block_size=[64, 16]),
    r"weight_block_size is \[128\]": changed(fp8, weight_block_size=[128]),
    "no weight_scale_2": changed(modelopt, {"weight_scale_2": None}),
    "one weight's tensors": changed(mxfp4, {"up_blocks": ONE}),
    "must end in": changed(mxfp4, {"blocks": lambda blocks: blocks.reshape(3, N, 48)}),
    "no .*bitsandbytes__fp4": changed(bitsandbytes, bnb_4bit_quant_type="fp4"),
    "does not hold JSON": changed(bitsandbytes, {STATE: np.uint8([255, 0, 1])}),
    "not a matrix's": changed(bitsandbytes, {STATE: as_bytes({"quant_type": "nf4"})}),
    "weight has shape": changed(bitsandbytes, {"weight": lambda octets: octets.reshape(N, -1)}),
}
WRONG_TYPE = {
    "qweight holds int64": changed(gptq, {"qweight": np.int64}),
    "scales holds int32": changed(awq, {"scales": np.int32}),
    "group_0 is a list": changed(packed, config_groups={"group_0": ["Linear"]}),
    "weight holds float32": changed(fp8, {"weight": np.float32}),
    "weight holds float8_e5m2": changed(partial(fp8, element="e5m2"), fmt="e4m3"),
    "weight_scale_inv holds uint8": changed(partial(fp8, scale_fmt="ue8m0"), scale_fmt=None),
    "weight_scale holds uint8": changed(modelopt, {"weight_scale": lambda each: each.view("u1")}),
    "absmax holds float32": changed(bitsandbytes, bnb_4bit_use_double_quant=True),
    "from -8 to 7": changed(partial(compressed, "int", "group"), scheme={"num_bits": 4}),
}
REFUSED = {
    cause: (status, make)
    for status, cases in {
        Status.NOT_SUPPORTED: UNSUPPORTED,
        Status.INVALID_PROBLEM: INVALID,
        Status.INVALID_DATA_TYPE: WRONG_TYPE,
    }.items()
    for cause, make in cases.items()
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(read, cause):
    status, make = REFUSED[cause]
    with pytest.raises(OperandError, match=cause) as refusal:
        read(make())
    assert refusal.value.status is status


def test_tensors_are_arrays_of_one_library():
    tensors, config, *_ = awq()
    with pytest.raises(OperandError, match=r"scales is in torch on cpu, but qweight is in numpy"):
        Quantized.from_checkpoint({**tensors, "scales": in_torch(tensors["scales"])}, config)
    with pytest.raises(OperandError, match="scales is a list"):
        Quantized.from_checkpoint({**tensors, "scales": [1.0]}, config)
    with pytest.raises(OperandError, match="config is a NoneType"):
        Quantized.from_checkpoint(tensors, None)
