"""A linear layer whose weight is quantised."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from gemmary.api import function_for
from gemmary.errors import OperandError, Status, invalid
from gemmary.hardware.scales import COMPANIONS, block_argument, block_text, parse_block
from gemmary.linear import Linear, is_autocasting
from gemmary.quantizing import quantize
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.quantized import Quantized, as_weight, assembled

FORMAT = "format"
"""In a state dict, the codes' element and block, as the bytes of a text."""
PLAIN_NAMES = (CODES, *COMPANIONS, FORMAT)


class QuantizedLinear(Linear):
    """A `Linear` whose `weight` is a `Quantized`, of `in_features` by `out_features`.

    Its buffers hold that weight's own layout, and its state dict and its pickle the plain form.
    """

    _blocking: Blocking
    _stored: tuple[str, ...]
    """The weight's arrays, each of which is a buffer with an underscore before its name."""
    _functions: dict[object, str]

    @property
    def weight(self) -> Quantized:
        buffers = self._buffers
        return assembled(self._blocking, {name: buffers[f"_{name}"] for name in self._stored})

    def forward(self, input: Any) -> Any:
        return self._forward_by_views(input)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, format={_format_of(self._blocking)}"

    def _call(self, x: Any) -> tuple[str, dict[str, Any]]:
        if is_autocasting() and torch.is_autocast_enabled(place := "cuda" if x.is_cuda else "cpu"):
            x = x.to(torch.get_autocast_dtype(place))
        given, epilogue, bias = {"a": x, "b": self.weight}, "linear_combination", self.bias
        if bias is not None:
            given["bias"], epilogue = bias, "acc + bias"
        if torch.compiler.is_dynamo_compiling():
            return function_for(epilogue, given), given
        # Declaring the operation takes longer than calling it.
        if (key := (x.dtype, None if bias is None else bias.dtype)) not in self._functions:
            self._functions[key] = function_for(epilogue, given)
        return self._functions[key], given

    def _example(self) -> Any:
        return self._like.new_empty(2, self.in_features)

    def _hold(self, weight: Quantized) -> None:
        for name in getattr(self, "_stored", ()):
            del self._buffers[f"_{name}"]
        self._blocking, self._stored, self._functions = weight._blocking, tuple(weight._arrays), {}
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
        tensors = {name: state.pop(prefix + name) for name in PLAIN_NAMES if prefix + name in state}
        if absent := [prefix + name for name in (CODES, "scales", FORMAT) if name not in tensors]:
            missing += absent
        else:
            try:
                self._load(weight_in({n: t.to(self._like.device) for n, t in tensors.items()}))
            except OperandError as error:
                errors.append(f"{prefix}{CODES}: {error}")
        super()._load_from_state_dict(state, prefix, *rest)

    def _load(self, weight: Quantized) -> None:
        """In place if it can, since a CUDA graph may hold the addresses."""
        _check_fit(self, weight)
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
        own = {"_buffers": buffers, "_stored": (), "_functions": {}, "_blocking": self.weight}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._hold(state["_blocking"])


def become_quantized(layer: Any, weight: Quantized, runs_on: Any) -> None:
    """Turns a `torch.nn.Linear` into a `QuantizedLinear`, in place, and lets its old weight go."""
    _check_fit(layer, weight)
    dtype = layer._parameters.pop("weight").dtype
    layer.__class__, layer.runs_on, layer._products = QuantizedLinear, runs_on, None
    # It follows the model to another dtype or device, as the weight would have.
    like = weight._arrays[CODES].new_empty(0, dtype=dtype)
    layer.register_buffer("_like", like, persistent=False)
    layer._hold(weight)


def quantize_layers(layers: Iterable[Any], how: Any, runs_on: Any) -> None:
    """`how` is an element, or the keywords of `quantize`. Layers that share a weight still do."""
    keywords = dict(how) if isinstance(how, Mapping) else {"element": how}
    if "element" not in keywords or keywords.keys() - {"element", "block", "zero_point"}:
        raise invalid(f"quantize is {how}. It takes an element, and may add block and zero_point.")
    by_weight: dict[int, list[Any]] = {}
    for layer in layers:
        by_weight.setdefault(id(layer.weight), []).append(layer)
    for sharers in by_weight.values():
        weight = quantize(sharers[0].weight.T, **keywords, device=runs_on)
        for layer in sharers:
            become_quantized(layer, weight, runs_on)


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


def _check_fit(layer: Any, weight: Quantized) -> None:
    if weight.shape != (sides := (layer.in_features, layer.out_features)):
        raise invalid(f"The weight has shape {weight.shape}, but the layer's must be {sides}.")
    if weight._blocking.layout != "col":
        message = f"Blocks of {weight.block} are an activation's. A weight's are such as (128, 1)."
        raise OperandError(Status.INVALID_LAYOUT, message)
