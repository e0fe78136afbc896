"""What would be slower on gemmary's kernels than on torch's."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from gemmary.backend.fusion import Fusion
from gemmary.backend.nodes import NARROW_FLOATS, value
from gemmary.backend.products import Product
from gemmary.backend.refusal import Refusal
from gemmary.hardware.costs import costs_of
from gemmary.hardware.elements import ELEMENTS
from gemmary.loading import device_opener
from gemmary.runtime.devices.device import HOST, DeviceProperties

_TIMED_TARGET = "sm_90a"
# The smallest sides on which `math: split` has been seen to win.
_LEAST_SPLIT_SIDE = 1024
# The cost model is no more accurate than this, and fewer launches also spare the host.
_MARGIN = 1.03


def takes_halves(graph: torch.fx.Graph, device: str) -> bool:
    """Whether one of Dynamo's graphs has 16-bit floats on a GPU that gemmary would run them on."""
    values = (node.meta.get("example_value") for node in graph.nodes)
    places = {x.device for x in values if torch.is_tensor(x) and x.dtype in NARROW_FLOATS}
    return any(x.type == "cuda" and _TIMED_TARGET in _card(device, x).targets for x in places)


def fields_for_speed(product: Product, device: str) -> dict[str, Any]:
    """What else its operation should say. It raises a `Refusal` if cuBLAS is known to be faster."""
    card = _card(device, value(product.node).device)
    if _TIMED_TARGET not in card.targets:
        raise Refusal(f"gemmary's kernels were not chosen by timing on {card.name}")
    if product.fields["element"] != "f32":
        return {}
    if torch.backends.cuda.matmul.fp32_precision == "tf32":
        raise Refusal("gemmary is not known to make a model faster in tf32")
    sides = *value(product.node).shape[-2:], value(product.a).shape[-1]
    if not all(statically_known_true(side >= _LEAST_SPLIT_SIDE) for side in sides):
        raise Refusal(f"cuBLAS is faster in f32 if a side may be under {_LEAST_SPLIT_SIDE}")
    return {"math": "split"}


def check_pays(fusion: Fusion, bare: Sequence[Fusion]) -> None:
    """Refuses one that the cost model finds slower than its bare products and Inductor's kernel."""
    card, (m, n, _, batch, *_) = fusion.example.device.properties, fusion.example.problem
    costs, declaration = costs_of(card.name), fusion.declaration
    inputs = () if fusion.is_bare else declaration.inputs.values()
    moved = [each.element for each in inputs if each.shape == "matrix"]
    matrices = {x.node: x.element for x in declaration.results.values() if not x.output.rule}
    cycles = sum(map(_cycles, bare))
    # Otherwise that kernel runs either way, and reads the sums in place of the results.
    if not (fusion.left or fusion.is_bare):
        sums = {
            each.node: each.element for one in bare for each in one.declaration.results.values()
        }
        moved += (sums | matrices).values()
        cycles += costs.launch_cycles + costs.full_card_cycles
    elif fusion.is_read_later:
        # As a residual stream is, which that kernel would have to store too.
        moved += matrices.values()
    elif moved:
        # Nothing would be spared, and an epilogue's matrices take shared memory from the stages.
        raise Refusal("Inductor's kernel runs anyway, and reads a matrix faster than an epilogue")
    traffic = sum(ELEMENTS[each].size for each in moved) * m * n * math.prod(batch)
    cycles += traffic / (costs.memory_bytes_per_cycle * card.multiprocessors)
    if _cycles(fusion) > _MARGIN * cycles:
        raise Refusal("by the cost model, Inductor's kernel is faster than such an epilogue")


def _card(device: str, place: torch.device) -> DeviceProperties:
    return device_opener(device)(place.index if place.type == "cuda" else HOST).properties


def _cycles(fusion: Fusion) -> float:
    call = fusion.example
    return float(call.candidates.estimates(call.problem.m)[1].min()) if call.candidates else 0
