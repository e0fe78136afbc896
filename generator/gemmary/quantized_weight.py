"""A torch module that holds a `Quantized`."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, Status, invalid
from gemmary.hardware.scales import COMPANIONS, block_argument, block_text, parse_block
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.quantized import Quantized, as_weight, assembled

FORMAT = "format"
"""In a state dict, the codes' element and block, as the bytes of a text."""
_PLAIN_NAMES = (CODES, *COMPANIONS, FORMAT)


class QuantizedWeight(torch.nn.Module):  # type: ignore[misc]
    """Its buffers hold its `weight`'s own layout, and its state dict and pickle the plain form."""

    _blocking: Blocking
    _stored: tuple[str, ...]
    """The weight's arrays, each of which is a buffer with an underscore before its name."""

    @classmethod
    def of(cls, weight: Quantized) -> "QuantizedWeight":
        module = cls()
        module._hold(weight)
        return module

    @property
    def weight(self) -> Quantized:
        buffers = self._buffers
        return assembled(self._blocking, {name: buffers[f"_{name}"] for name in self._stored})

    def extra_repr(self) -> str:
        sides = super().extra_repr() or f"shape={self._blocking.shape}"
        return f"{sides}, format={_format_of(self._blocking)}"

    def _hold(self, weight: Quantized) -> None:
        for name in getattr(self, "_stored", ()):
            del self._buffers[f"_{name}"]
        self._blocking, self._stored = weight._blocking, tuple(weight._arrays)
        for name, array in weight._arrays.items():
            self.register_buffer(f"_{name}", array, persistent=False)

    def _apply(self, function: Callable[[Any], Any], recurse: bool = True) -> Any:
        """`half` and `to` would round the scales, which they leave alone while those are bytes."""
        dtypes = {f"_{name}": array.dtype for name, array in self.weight._arrays.items()}
        self._buffers.update({name: self._buffers[name].view(torch.uint8) for name in dtypes})
        try:
            return super()._apply(function, recurse)
        finally:
            self._buffers.update({name: self._buffers[name].view(t) for name, t in dtypes.items()})

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        weight = self.weight
        for name in self._stored:
            destination[prefix + name] = getattr(weight, name).contiguous()
        text = _format_of(self._blocking).encode()
        destination[prefix + FORMAT] = torch.tensor([*text], dtype=torch.uint8, device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        *_, missing, _, errors = rest
        tensors = {
            name: state.pop(prefix + name) for name in _PLAIN_NAMES if prefix + name in state
        }
        if absent := [prefix + name for name in (CODES, "scales", FORMAT) if name not in tensors]:
            missing += absent
        else:
            try:
                self._load(weight_in({n: t.to(self._codes.device) for n, t in tensors.items()}))
            except OperandError as error:
                errors.append(f"{prefix}{CODES}: {error}")
        super()._load_from_state_dict(state, prefix, *rest)

    def _load(self, weight: Quantized) -> None:
        """In place if it can, since a CUDA graph may hold the addresses."""
        check_fit(weight, self._blocking.shape)
        old, new = self.weight._arrays, weight._arrays
        dtypes = [{name: each.dtype for name, each in arrays.items()} for arrays in (old, new)]
        if weight._blocking == self._blocking and dtypes[0] == dtypes[1]:
            for name, array in new.items():
                old[name].copy_(array)
        else:
            self._hold(assembled(weight._blocking, {n: a.clone() for n, a in new.items()}))

    def __getstate__(self) -> dict[str, Any]:
        private = {f"_{name}" for name in self._stored}
        buffers = {name: each for name, each in self._buffers.items() if name not in private}
        own = {"_buffers": buffers, "_stored": (), "_blocking": self.weight}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._hold(state["_blocking"])


def weight_in(tensors: Mapping[str, Any]) -> Quantized:
    """From one layer's entries in a state dict."""
    arrays = dict(tensors)
    try:
        element, block = bytes(arrays.pop(FORMAT).tolist()).decode().split()
        sides = block_argument(parse_block(block))
    except (TypeError, ValueError):
        raise invalid(f"{FORMAT} is not an element and a block.") from None
    return as_weight({**arrays, "element": element, "block": sides})


def _format_of(blocking: Blocking) -> str:
    return f"{blocking.element} {block_text(blocking.block)}"


def check_fit(weight: Quantized, shape: tuple[int, ...]) -> None:
    if weight.shape != shape:
        raise invalid(f"The weight has shape {weight.shape}, but the layer's must be {shape}.")
    if weight._blocking.layout != "col":
        message = f"Blocks of {weight.block} are an activation's. A weight's are such as (128, 1)."
        raise OperandError(Status.INVALID_LAYOUT, message)
