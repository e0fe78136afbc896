"""The tensors of a saved model, and the quantised weights among them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from gemmary.errors import OperandError, invalid, unsupported
from gemmary.expert_modules import ROLES
from gemmary.hardware.scales import block_argument
from gemmary.quantized_weight import FORMAT, weight_in
from gemmary.runtime.quantized import Quantized, as_weight

_EXPERTS_LAYERS = {
    "gate": ("gate_proj", "w1"),
    "up": ("up_proj", "w3"),
    "down": ("down_proj", "w2"),
}


class SavedWeights:
    """A checkpoint, from whose `tensors` the quantised weights are taken, onto a device."""

    def __init__(self, folder: Path, quantization: Any, place: Any) -> None:
        self.tensors, self._quantization, self._place = _tensors_in(folder), quantization, place

    def take_linear(self, name: str) -> Quantized | None:
        return self._take(f"{name}.", self.tensors)

    def take_experts(self, name: str, count: int) -> dict[str, Quantized]:
        """By role. Most checkpoints have a layer for each expert, and gpt-oss has one for all."""
        older = name.replace(".mlp.", ".block_sparse_moe.")
        keys = [key for key in self.tensors if key.startswith((f"{name}.", f"{older}."))]
        name, found = older if keys and keys[0].startswith(older) else name, {}
        for role in ROLES:
            for prefix in (f"{name}.quantized.{role}.", f"{name}.{role}_proj_"):
                if weight := self._take(prefix, keys):
                    found[role] = weight
            for layer in _EXPERTS_LAYERS.get(role, ()):
                each = [self._take(f"{name}.{i}.{layer}.", keys) for i in range(count)]
                if any(each):
                    found[role] = _stacked(f"{name}.*.{layer}", each)
        return found

    def check_none_is_left(self) -> None:
        for key, each in self.tensors.items():
            # A model's own integers are positions and masks.
            if not _is_plain(each) and each.dtype not in (torch.int64, torch.bool):
                raise unsupported(f"{key} is quantised, but belongs to no linear layer or expert.")

    def _take(self, prefix: str, keys: Iterable[str]) -> Quantized | None:
        own = {key.removeprefix(prefix): key for key in keys if key.startswith(prefix)}
        own.pop("bias", None)
        if not own or (own.keys() == {"weight"} and _is_plain(self.tensors[own["weight"]])):
            return None
        tensors = {last: self.tensors.pop(key).to(self._place) for last, key in own.items()}
        try:
            if FORMAT in tensors:
                return weight_in(tensors)
            if self._quantization is None:
                raise invalid("It is quantised, but config.json has no quantization_config.")
            return Quantized.from_checkpoint(tensors, self._quantization)
        except OperandError as error:
            raise OperandError(error.status, f"{prefix[:-1]}: {error}") from None


def _tensors_in(folder: Path) -> dict[str, Any]:
    """They are mapped, and take no memory until they are read."""
    index, names = folder / "model.safetensors.index.json", {"model.safetensors"}
    if index.is_file():
        names = {*json.loads(index.read_bytes())["weight_map"].values()}
    if absent := sorted(name for name in names if not (folder / name).is_file()):
        raise invalid(f"{folder} has no {absent[0]}.")
    return {key: each for name in sorted(names) for key, each in load_file(folder / name).items()}


def _is_plain(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.itemsize > 1)


def _stacked(name: str, weights: list[Any]) -> Quantized:
    first = weights[0]
    if len({each and (each._blocking, *each._arrays) for each in weights}) > 1:
        raise unsupported(f"{name}: The experts are not all quantised alike.")
    plain = {"element": first.element, "block": block_argument(first._blocking.block)}
    for array in first._arrays:
        parts = [getattr(each, array) for each in weights]
        if array not in ("permutation", "levels"):
            plain[array] = torch.stack(parts)
        elif all(torch.equal(each, parts[0]) for each in parts):
            plain[array] = parts[0]
        else:
            raise unsupported(
                f"{name}: The experts differ in their {array}, which they must share."
            )
    return as_weight(plain)
