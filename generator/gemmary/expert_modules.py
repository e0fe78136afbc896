"""transformers' modules of experts, on `gemmary.torch.experts`."""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, invalid, unsupported
from gemmary.experts import experts
from gemmary.integrations.traced_activation import Projection, biases_in
from gemmary.quantized_weight import QuantizedWeight
from gemmary.runtime.quantized import Quantized

ROLES = ("gate_up", "gate", "up", "down")
"""A module has the last, and either the first, the next two, or `up` alone."""
# An older compiler cannot pass a module to a function whose result is constant.
_outside_the_graph = (
    torch.compiler.assume_constant_result if torch.__version__ >= "2.13" else torch.compiler.disable
)


def is_experts(module: Any) -> bool:
    return hasattr(module, "_apply_gate") and hasattr(module, "is_transposed")


def forward(module: Any, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
    """An `experts_implementation`. transformers passes no device, so the CPU means the emulator."""
    runs_on = getattr(module, "runs_on", "cuda" if hidden_states.is_cuda else "emulator")
    *first, down = _weights_of(module)
    activation, inputs = _activation_of(module), {}
    if module.has_bias:
        bias = module.gate_up_proj_bias if module.has_gate else module.up_proj_bias
        inputs = {"down_bias": module.down_proj_bias, **biases_in(activation, bias)}
    operands = hidden_states, top_k_index, top_k_weights, first[0] if len(first) == 1 else (*first,)
    return experts(*operands, down, epilogue=activation, runs_on=runs_on, **inputs)


def take_quantized(name: str, module: Any, weights: Mapping[str, Quantized]) -> None:
    """Replaces a module's weights by those of some `ROLES`."""
    groups, hidden, inner = _weights_of(module)[-1].shape
    halves = ("gate", "up") if module.has_gate else ("up",)
    shapes = dict.fromkeys(halves, (groups, hidden, inner))
    if "gate_up" in weights:
        shapes = {"gate_up": (groups, hidden, 2 * inner)}
    shapes["down"] = groups, inner, hidden
    if (found := {role: each.shape for role, each in weights.items()}) != shapes:
        raise invalid(f"{name} has quantised weights of {found}, but needs {shapes}.")
    for role in ROLES:
        module._parameters.pop(f"{role}_proj", None)
    # transformers rearranges whatever has a parameter's name when it saves.
    held = {role: QuantizedWeight.of(weights[role]) for role in shapes}
    module.quantized = torch.nn.ModuleDict(held)


def _weights_of(module: Any) -> list[Any]:
    if hasattr(module, "quantized"):
        return [each.weight for each in module.quantized.values()]
    weights = module.gate_up_proj if module.has_gate else module.up_proj, module.down_proj
    return [each.mT if module.is_transposed else each for each in weights]


@_outside_the_graph  # type: ignore[untyped-decorator]
def _activation_of(module: Any) -> str:
    name = type(module).__name__
    if getattr(module, "has_post_expert_norm", False):
        raise unsupported(f"{name} normalises each expert's result, which gemmary cannot.")
    try:
        activate = module._apply_gate if module.has_gate else module.act_fn
        return str(activate(Projection(module.has_bias)))
    except (OperandError, TypeError) as error:
        raise unsupported(f"{name}'s activation cannot be an epilogue. {error}") from None
