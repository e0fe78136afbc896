"""A graph's calls at the sizes that it was traced with, and the kernels that they may need."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from gemmary.backend.nodes import element, value
from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.flat import Flat, Traced
from gemmary.integrations.torch_op import flat_of
from gemmary.preparing import Preparation
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.call import Call
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.operands.arguments import read_arguments

# An m that has no bound is prepared up to this. A larger one may still wait for a kernel.
_MOST_ROWS = 8192
# For a size that depends on data.
_UNKNOWN_SIZE = 256


def example_call(key: str, flat: Flat) -> Call:
    """Of a call whose arrays are nodes. It raises what the real call would."""
    numbers = [1 if isinstance(each, Node) else each for each in flat.numbers]
    sides = [_example(value(each)) if isinstance(each, Node) else each for each in flat.sides]
    tensors = [_Example(each) for each in flat.arrays]
    given = Flat(tensors, numbers, sides, flat.legend).given()
    return find_any_dispatcher(key).first(check_call, read_arguments(given, Traced(_spec_of))[0])


def preparation_for(launches: Iterable[Node]) -> Preparation:
    preparation, seen = Preparation(), set()
    for node in launches:
        key, flat = node.args[0], flat_of(*node.args[1:5])
        tensors = [value(each) for each in flat.arrays]
        if (facts := repr((key, flat.legend, [(x.shape, x.stride()) for x in tensors]))) in seen:
            continue
        seen.add(facts)
        call = example_call(key, flat)
        shapes = dict(zip(call.specs, (each.shape for each in tensors), strict=True))
        rows: Any = math.prod(shapes["a"][:-1])
        preparation.add(call)
        if any(map(_is_symbolic, shapes["b"])):
            preparation.add_any_size(call)
        elif _is_symbolic(rows) and call.shape.m is not None:
            bound = rows.node.shape_env.bound_sympy(rows.node.expr).upper
            preparation.add_up_to(call, int(min(bound, _MOST_ROWS)))
    return preparation


class _Example:
    """A node's tensor, with plain numbers for its sizes."""

    def __init__(self, node: Node) -> None:
        self.node, self.shape = node, tuple(map(_example, value(node).shape))


def _spec_of(name: str, example: _Example) -> ArraySpec:
    tensor = value(example.node)
    strides = tuple(map(_example, tensor.stride()))
    misalignment = _example(tensor.storage_offset()) * tensor.itemsize % 16
    ordinal = tensor.device.index if tensor.is_cuda else HOST
    return ArraySpec(element(example.node), example.shape, strides, misalignment, ordinal)


def _is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and bool(size.node.expr.free_symbols)


def _example(size: Any) -> int:
    if isinstance(size, int):
        return size
    expression, known = size.node.expr, size.node.shape_env.backed_var_to_val
    values = {symbol: known.get(symbol, _UNKNOWN_SIZE) for symbol in expression.free_symbols}
    return int(expression.subs(values))
