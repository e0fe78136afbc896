"""Loads a quantised checkpoint as a model of transformers', on gemmary's layers."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from gemmary.errors import OperandError, invalid, unsupported
from gemmary.files import user_path
from gemmary.quantized_linear import FORMAT, become_quantized, weight_in
from gemmary.runtime.quantized import Quantized
from gemmary.torch import swap_linear_layers

__all__ = ["from_pretrained"]

_HALVES = (torch.float16, torch.bfloat16)


def from_pretrained(
    folder: str | os.PathLike[str], *, dtype: Any = None, runs_on: Any = "cuda"
) -> Any:
    """The model in a folder of `config.json` and safetensors, with its weights left quantised.

    It reads what `Quantized.from_checkpoint` does, and what `save_pretrained` wrote after
    `swap_linear_layers`. `dtype` is of the activations and the other weights. By default it is the
    checkpoint's if that has 16 bits, and otherwise bf16. `runs_on` is a `device` of `gemmary.load`,
    and the model is put there.
    """
    if not ((path := user_path(folder)) / "config.json").is_file():
        raise invalid(f"{path} has no config.json. Pass the folder that a model was saved in.")
    config = transformers.AutoConfig.from_pretrained(path)
    quantization = vars(config).pop("quantization_config", None)
    dtype = dtype or (config.dtype if config.dtype in _HALVES else torch.bfloat16)
    place = "cpu" if str(runs_on).startswith("emulator") else runs_on or "cuda"
    kind, state, weights = _class_of(config), _tensors_in(path), {}

    for name, layer in _linear_layers(kind, config):
        own = {key.removeprefix(f"{name}."): key for key in state if key.startswith(f"{name}.")}
        own.pop("bias", None)
        if own and not (own.keys() == {"weight"} and _is_plain(state[own["weight"]])):
            tensors = {last: state.pop(key).to(place) for last, key in own.items()}
            weights[name] = _weight(name, tensors, quantization)
            # transformers would otherwise allocate and initialise it.
            state[f"{name}.weight"] = torch.zeros((), dtype=dtype).expand(layer.weight.shape)

    if stray := [key for key, each in state.items() if _holds_codes(each)]:
        raise unsupported(f"{stray[0]} is quantised, but belongs to no linear layer.")
    model, report = kind.from_pretrained(
        None, config=config, state_dict=state, dtype=dtype, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise invalid(f"{path} has no tensor for {missing[0]}.")
    for name, weight in weights.items():
        become_quantized(model.get_submodule(name), weight, runs_on)
    swap_linear_layers(model, runs_on)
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


def _tensors_in(folder: Path) -> dict[str, Any]:
    """They are mapped, and take no memory until they are read."""
    index, names = folder / "model.safetensors.index.json", {"model.safetensors"}
    if index.is_file():
        names = {*json.loads(index.read_bytes())["weight_map"].values()}
    if absent := sorted(name for name in names if not (folder / name).is_file()):
        raise invalid(f"{folder} has no {absent[0]}.")
    return {key: each for name in sorted(names) for key, each in load_file(folder / name).items()}


def _linear_layers(kind: Any, config: Any) -> Iterator[tuple[str, Any]]:
    with torch.device("meta"):
        modules = kind(config).named_modules()
    return ((name, each) for name, each in modules if type(each) is torch.nn.Linear)


def _is_plain(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.itemsize > 1)


def _holds_codes(tensor: Any) -> bool:
    # A model's own integers are positions and masks.
    return not _is_plain(tensor) and tensor.dtype not in (torch.int64, torch.bool)


def _weight(name: str, tensors: dict[str, Any], quantization: Any) -> Quantized:
    try:
        if FORMAT in tensors:
            return weight_in(tensors)
        if quantization is None:
            raise invalid("It is quantised, but config.json has no quantization_config.")
        return Quantized.from_checkpoint(tensors, quantization)
    except OperandError as error:
        raise OperandError(error.status, f"{name}: {error}") from None
