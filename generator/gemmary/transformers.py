"""transformers' models on gemmary's layers. Importing it adds an `experts_implementation`."""

import os
from typing import Any

import torch
import transformers
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from gemmary.errors import invalid, unsupported
from gemmary.expert_modules import forward, is_experts, take_quantized
from gemmary.files import user_path
from gemmary.quantized_linear import become_quantized
from gemmary.saved_weights import SavedWeights
from gemmary.torch import swap_linear_layers

__all__ = ["from_pretrained"]

_HALVES = (torch.float16, torch.bfloat16)

ALL_EXPERTS_FUNCTIONS.register("gemmary", forward)


def from_pretrained(
    folder: str | os.PathLike[str], *, dtype: Any = None, runs_on: Any = "cuda"
) -> Any:
    """The model in a folder of `config.json` and safetensors, with its weights left quantised.

    It reads what `Quantized.from_checkpoint` does, and what `save_pretrained` wrote after
    `swap_linear_layers`. `dtype` is of the activations and the other weights. By default it is the
    checkpoint's if that has 16 bits, and otherwise bf16. `runs_on` is a `device` of `gemmary.load`,
    and the model is put there. Its linear layers and its experts run on gemmary's kernels.
    """
    if not ((path := user_path(folder)) / "config.json").is_file():
        raise invalid(f"{path} has no config.json. Pass the folder that a model was saved in.")
    config = transformers.AutoConfig.from_pretrained(path)
    quantization = vars(config).pop("quantization_config", None)
    dtype = dtype or (config.dtype if config.dtype in _HALVES else torch.bfloat16)
    place = "cpu" if str(runs_on).startswith("emulator") else runs_on or "cuda"
    kind, saved, weights = _class_of(config), SavedWeights(path, quantization, place), {}
    with torch.device("meta"):
        modules = dict(kind(config).named_modules())

    weight: Any
    for name, module in modules.items():
        if type(module) is torch.nn.Linear:
            weight = saved.take_linear(name)
        else:
            weight = is_experts(module) and saved.take_experts(name, len(module.down_proj))
        if weight:
            weights[name] = weight
            for own, each in module.named_parameters(name, recurse=False):
                if not own.endswith("bias"):
                    saved.tensors[own] = _placeholder(each, dtype)
    saved.check_none_is_left()

    model, report = kind.from_pretrained(
        None, config=config, state_dict=saved.tensors, dtype=dtype, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise invalid(f"{path} has no tensor for {missing[0]}.")
    for name, weight in weights.items():
        if is_experts(module := model.get_submodule(name)):
            take_quantized(name, module, weight)
        else:
            become_quantized(module, weight, runs_on)
    swap_linear_layers(model, runs_on)
    for module in filter(is_experts, model.modules()):
        module.runs_on, module.config._experts_implementation = runs_on, "gemmary"
    if (path / "generation_config.json").is_file():
        model.generation_config = transformers.GenerationConfig.from_pretrained(path)
    return model.to(place)


def _class_of(config: Any) -> Any:
    name, *_ = config.architectures or ["nothing"]
    if (kind := getattr(transformers, name, None)) is None:
        raise unsupported(
            f"config.json names {name} as its architecture, which transformers lacks."
        )
    return kind


def _placeholder(like: Any, dtype: Any) -> Any:
    """transformers would otherwise allocate and initialise the weight."""
    return torch.zeros((), dtype=dtype).expand(like.shape)
