"""torch's linear layer, a layer of experts and a language model's loss, on gemmary's kernels."""

from typing import Any

import torch

from gemmary import preparing
from gemmary.api import load
from gemmary.cross_entropy import linear_cross_entropy
from gemmary.errors import OperandError, Status
from gemmary.experts import experts
from gemmary.integrations import torch_op  # noqa: F401 (An exported program needs its op.)
from gemmary.library import Library
from gemmary.linear import Linear
from gemmary.linear_products import LinearProduct, linear_products
from gemmary.loading import Location
from gemmary.package import check_package
from gemmary.quantized_linear import quantize_layers

__all__ = ["Linear", "experts", "linear_cross_entropy", "prepare", "swap_linear_layers"]


def swap_linear_layers(
    model: torch.nn.Module,
    runs_on: Any = "cuda",
    *,
    library: Library | Location | None = None,
    quantize: Any = None,
) -> int:
    """Turns each `torch.nn.Linear` in `model` into ours, in place, and returns how many.

    Parameters, hooks and state dicts stay as they were. Subclasses are left alone. With a
    `library`, or a file to load one from, the layers run on its plain and biased products.

    With `quantize`, which is an element or a mapping of `gemmary.quantize`'s keywords, each weight
    is replaced by a `Quantized`, in layers that were swapped before too. Those weights are no
    longer trained, though gradients still pass through them.
    """
    if quantize is not None:
        if library is not None:
            message = "Quantised layers do not run on a library. Leave out library or quantize."
            raise OperandError(Status.NOT_SUPPORTED, message)
        # A pruned layer's weight is no parameter, but is worked out on each call.
        layers = [
            layer
            for layer in model.modules()
            if type(layer) in (torch.nn.Linear, Linear) and "weight" in layer._parameters
        ]
        quantize_layers(layers, quantize, runs_on)
        _keep_calling_layers(model)
        # It would look at its first layer's weights, to see whether it can use a nested tensor.
        for module in model.modules():
            if isinstance(module, torch.nn.TransformerEncoder):
                module.use_nested_tensor = False
        return len(layers)
    layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    products = {}
    if library is not None:
        check_package("library", library)
        loaded = library if isinstance(library, Library) else load(library, device=runs_on)
        for has_bias in sorted({layer.bias is not None for layer in layers}):
            products[has_bias] = _products_in(loaded, has_bias)
    for layer in layers:
        layer.__class__, layer.runs_on = Linear, runs_on
        layer._products = products.get(layer.bias is not None)
    _keep_calling_layers(model)
    return len(layers)


def _keep_calling_layers(model: torch.nn.Module) -> None:
    """torch's encoders would otherwise read their layers' weights themselves, in inference."""
    for module in model.modules():
        if isinstance(module, torch.nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0


def _products_in(library: Library, has_bias: bool) -> dict[str, LinearProduct]:
    if not (found := linear_products(library, has_bias)):
        kind, formula = ("biased", "acc + bias") if has_bias else ("plain", "acc")
        remedy = f"Add an operation with `d: {formula}`, or with the default epilogue"
        message = f"The model needs a {kind} product, and the library has none. {remedy}."
        raise OperandError(Status.NOT_SUPPORTED, message)
    return found


def prepare(model: torch.nn.Module, max_m: int) -> None:
    """Compiles and loads all that the model's gemmary layers need for 1 to `max_m` tokens.

    Call it once the model is on its device and has its dtype, and under autocast if the model will
    run under that. It covers the forward pass.
    """

    def example(layer: Linear) -> tuple[Any, dict[str, Any]]:
        function, given = layer._call(layer._example())
        return layer._dispatcher(function), given

    layers = (layer for layer in model.modules() if isinstance(layer, Linear))
    preparing.prepare(map(example, layers), max_m)
