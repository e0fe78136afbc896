"""What an epilogue reads besides its sums, and whether a node's tensor can be that."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from gemmary.backend import nodes
from gemmary.backend.nodes import are_equal, label, value
from gemmary.backend.refusal import Refusal
from gemmary.backend.tables import POINTWISE


class Input(NamedTuple):
    node: Any
    """Or a number."""
    shape: str
    element: str


def shape_as_input(node: Node, of_d: Sequence[Any]) -> str:
    """That of a tensor that broadcasts with some reshaping of D, or nothing if it has none."""
    m, n, own = math.prod(of_d[:-1]), of_d[-1], value(node).shape
    # One token's residual is a matrix too, so that it needs no operation of its own.
    if len(own) > 1 and are_equal(math.prod(own[:-1]), m):
        return "matrix" if are_equal(own[-1], n) else "per_row" if are_equal(own[-1], 1) else ""
    if are_equal(math.prod(own), 1):
        return "scalar"
    return "per_column" if are_equal((math.prod(own), own[-1]), (n, n)) else ""


def as_input(node: Node, of_d: Sequence[Any], device: Any) -> Input:
    """It raises a `Refusal` unless a kernel on that device could read the tensor where it is."""
    tensor = value(node)
    if not (shape := shape_as_input(node, of_d)):
        raise Refusal(f"its operand of shape {tuple(tensor.shape)} is broadcast only in part")
    if not nodes.element(node) or tensor.is_complex() or tensor.device != device:
        raise Refusal(f"it has an operand of {tensor.dtype} on {tensor.device}")
    if shape == "matrix" and not _has_even_rows(tensor):
        raise Refusal("its other operand is not row-major")
    return Input(node, shape, nodes.element(node))


def _has_even_rows(tensor: torch.Tensor) -> bool:
    axes = zip(tensor.shape[:-1], tensor.stride(), strict=False)
    rows = [(size, stride) for size, stride in axes if not are_equal(size, 1)]
    pairs = itertools.pairwise(rows)
    return are_equal(tensor.stride(-1), 1) and all(
        are_equal(outer, size * inner) for (_, outer), (size, inner) in pairs
    )


def is_in_memory(node: Node) -> bool:
    """Whether its tensor is stored whatever an epilogue does, other than as the graph's result."""
    source = nodes.viewed(node)
    others = (each for each in nodes.readers(source) if each.op != "output")
    return any(map(nodes.is_external, (source, *others)))


def is_needed_elsewhere(node: Node, downstream: Collection[Node]) -> bool:
    """Whether a kernel that does not wait for some product computes it anyway."""

    def is_passed(each: Node) -> bool:
        return each not in downstream

    def is_a_kernel(each: Node) -> bool:
        return not nodes.is_view(each) and nodes.function(each) not in POINTWISE

    source = nodes.viewed(node)
    return any(map(is_a_kernel, nodes.reached([source], is_passed) - {source}))


def check_stored(node: Node, downstream: Collection[Node]) -> None:
    """Refuses a matrix that Inductor would otherwise compute in passing, as it does dropout's."""
    if not (is_in_memory(node) or is_needed_elsewhere(node, downstream)):
        source = label(nodes.viewed(node))
        raise Refusal(f"Inductor would need a kernel just to store its operand, from {source}")
