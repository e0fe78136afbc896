"""Checkpoints that each format's own library packs. A test is skipped without its library."""

from types import SimpleNamespace

import pytest

from gemmary import Quantized
from gemmary.errors import OperandError

torch = pytest.importorskip("torch")
K, N = 256, 64


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_read(tensors, config, weight, roundings=0):
    """Where a library multiplies in another order, each side's roundings in f32 are allowed."""
    values = Quantized.from_checkpoint(tensors, config).dequantize()
    torch.testing.assert_close(values.to(weight.dtype), weight.mT, rtol=roundings * 2**-24, atol=0)


def on_a_grid(bits, groups, lowest=0):
    """A linear layer that these scales and zero points represent exactly."""
    shape = N, int(groups.max()) + 1
    scales, zeros = 2.0 ** torch.randint(-6, 0, shape), torch.randint(lowest, 2**bits, shape)
    zeros[1] = lowest
    linear = torch.nn.Linear(K, N, bias=False).requires_grad_(False)
    linear.weight.copy_((torch.randint(2**bits, (N, K)) - zeros[:, groups]) * scales[:, groups])
    return linear, scales, zeros.float()


def gptq_config(bits, **others):
    return {"quant_method": "gptq", "bits": bits, "group_size": 32, "desc_act": True, **others}


@pytest.mark.parametrize("bits", [4, 8])
def test_auto_gptq(bits):
    library = pytest.importorskip("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    groups, layer = (torch.randperm(K) // 32).int(), library.QuantLinear(bits, 32, K, N, False)
    linear, scales, zeros = on_a_grid(bits, groups, lowest=1)
    layer.pack(linear, scales, zeros, groups)
    assert_read(layer.state_dict(), gptq_config(bits), linear.weight)
    layer.pack(*on_a_grid(bits, groups), groups)
    with pytest.raises(OperandError, match="ambiguous"):
        Quantized.from_checkpoint(layer.state_dict(), gptq_config(bits))


@pytest.mark.parametrize("bits", [4, 8])
def test_gptqmodel(bits):
    utilities = pytest.importorskip("gptqmodel.utils.model")
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig

    options = {"bits": bits, "group_size": 32, "sym": False, "desc_act": True}
    groups = (torch.randperm(K) // 32).int()
    layer = TorchLinear(**options, in_features=K, out_features=N, bias=False)
    linear, scales, zeros = on_a_grid(bits, groups)
    layer.pack_original(linear, scales, zeros, groups)
    assert_read(
        layer.state_dict(), QuantizeConfig(**options, format="gptq_v2").to_dict(), linear.weight
    )
    config = QuantizeConfig(**options, meta={"quantizer": ["gptqmodel:7.7.0"]})
    utilities.convert_gptq_v2_to_v1_format_module(layer, config)
    assert_read(layer.state_dict(), config.to_dict(), linear.weight)


def test_autoawq():
    library = pytest.importorskip("awq.modules.linear.gemm")
    config = pytest.importorskip("transformers").AwqConfig(group_size=32).to_dict()
    linear, scales, zeros = on_a_grid(4, torch.arange(K) // 32)
    layer = library.WQLinear_GEMM.from_linear(linear, 4, 32, scales=scales.T, zeros=zeros.T)
    assert_read(layer.state_dict(), config, linear.weight)


GROUPS, CHANNELS = {"strategy": "group", "group_size": 32}, {"strategy": "channel"}
BLOCKS, FP4 = {"strategy": "block", "block_structure": [32, 128]}, {"type": "float", "num_bits": 4}


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        *[
            ("pack", {**strategy, "num_bits": bits, "symmetric": symmetric})
            for strategy in (GROUPS, CHANNELS)
            for bits in (4, 8)
            for symmetric in (True, False)
        ],
        *[
            (stored, {**strategy, "type": kind})
            for stored, kind in [("int", "int"), ("float", "float"), ("naive", "float")]
            for strategy in ({"strategy": "tensor"}, CHANNELS, GROUPS, BLOCKS)
        ],
        ("int", {**CHANNELS, "symmetric": False}),
        ("nvfp4-pack", {**FP4, "strategy": "tensor_group", "group_size": 16}),
        ("mxfp4-pack", {**FP4, **GROUPS}),
    ],
    ids=str,
)
def test_compressed_tensors(stored, options):
    library = pytest.importorskip("compressed_tensors", minversion="0.21")
    weights = library.quantization.QuantizationArgs(**options)
    scheme = library.quantization.QuantizationScheme(targets=["Linear"], weights=weights)
    config = library.QuantizationConfig(config_groups={"a": scheme}, format=f"{stored}-quantized")
    shape = {"tensor": (1,), "channel": (N, 1), "block": (2, 2)}.get(options["strategy"])
    # Powers of two keep the library's arithmetic exact, even in bf16.
    scales = 2.0 ** torch.randint(-5, 0, shape or (N, K // weights.group_size))
    tensors = {"weight": torch.randn(N, K), "weight_scale": scales}
    if not weights.symmetric:
        tensors["weight_zero_point"] = torch.randint(-8, 8, scales.shape, dtype=torch.int8)
    if stored == "nvfp4-pack":
        tensors["weight_global_scale"] = torch.tensor([0.25])
    compressor = library.BaseCompressor.get_value_from_registry(config.format)
    tensors = compressor.compress(tensors, scheme)
    weight = compressor.decompress(tensors, scheme)["weight"].float()
    assert_read(tensors, config.model_dump(), weight)


@pytest.mark.parametrize("storage", [torch.uint8, torch.bfloat16], ids=str)
@pytest.mark.parametrize("k", [K, 96])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_bitsandbytes(kind, nested, k, storage):
    library = pytest.importorskip("bitsandbytes.functional")
    config = pytest.importorskip("transformers").BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type=kind,
        bnb_4bit_use_double_quant=nested,
        bnb_4bit_quant_storage=storage,
    )
    packed, state = library.quantize_4bit(
        torch.randn(5 * N, k), compress_statistics=nested, quant_type=kind, quant_storage=storage
    )
    tensors = {f"weight.{name}": each for name, each in state.as_dict(packed=True).items()}
    weight = library.dequantize_4bit(packed, state)
    assert_read({"weight": packed, **tensors}, config.to_dict(), weight)


def test_modelopt():
    library = pytest.importorskip("modelopt.torch.quantization.qtensor")
    packed, scales, whole = library.NVFP4QTensor.quantize(torch.randn(N, K), 16)
    weight = packed.dequantize(scale=scales, double_scale=whole, block_sizes={-1: 16})
    tensors = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": whole}
    assert_read(tensors, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, weight, roundings=3)


@pytest.mark.slow
def test_transformers_mxfp4():
    transformers = pytest.importorskip("transformers", minversion="5")
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.randint(256, (3, N, K // 32, 16), dtype=torch.uint8)
    scales = torch.randint(110, 140, blocks.shape[:-1], dtype=torch.uint8)
    weight = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT
    tensors = {"down_proj_blocks": blocks, "down_proj_scales": scales}
    assert_read(tensors, transformers.Mxfp4Config().to_dict(), weight)


@pytest.mark.slow
@pytest.mark.parametrize("scale_fmt", ["float", "ue8m0"])
@pytest.mark.parametrize("block", [(32, 128), None], ids=str)
def test_transformers_fp8(block, scale_fmt):
    transformers = pytest.importorskip("transformers", minversion="5")
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = transformers.FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale_fmt)
    owner = SimpleNamespace(quantization_config=config)
    tensors = Fp8Quantize(owner).convert({"weight": torch.randn(N, K)})
    assert_read(tensors, config.to_dict(), Fp8Dequantize(owner).convert(tensors)["weight"])
