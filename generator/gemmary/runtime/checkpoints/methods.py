"""The reader for each `quant_method`."""

from collections.abc import Mapping
from typing import Any

from gemmary.runtime.checkpoints import awq, bitsandbytes, compressed_tensors, floats, gptq
from gemmary.runtime.checkpoints.layer import Form, Layer, Reader
from gemmary.runtime.checkpoints.settings import Config, choice, section

METHODS: dict[str, Reader] = {
    "awq": awq.read,
    "bitsandbytes": bitsandbytes.read,
    "compressed-tensors": compressed_tensors.read,
    "fp8": floats.read_fp8,
    "gptq": gptq.read,
    "modelopt": floats.read_modelopt,
    "mxfp4": floats.read_mxfp4,
}


def read_layer(tensors: Mapping[str, Any], config: Config) -> Form:
    """The arguments of a `Quantized` that holds one layer's weight as a B, which is K by N.

    `tensors` has its arrays by the last part of their names, and `config` is the model's
    `quantization_config`. The arrays stay in their library and on their device.
    """
    config = section("config", config)
    reader = METHODS[choice(config, "quant_method", METHODS)]
    return Layer(section("tensors", tensors)).read(reader, config)
