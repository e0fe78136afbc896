"""One way to run a product and some of what follows it, which can then be put in the graph."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from gemmary.backend import nodes
from gemmary.backend.declaration import Declaration
from gemmary.backend.examples import example_call
from gemmary.backend.inputs import Input
from gemmary.backend.launch import LAUNCH
from gemmary.backend.matching import Match
from gemmary.backend.nodes import are_equal, value
from gemmary.backend.refusal import Refusal
from gemmary.backend.results import Result
from gemmary.backend.sums import Sums
from gemmary.backend.tables import prims
from gemmary.errors import OperandError
from gemmary.integrations.flat import flatten
from gemmary.integrations.torch_op import arguments_of
from gemmary.runtime.packed import arrays_of


class Fusion:
    def __init__(
        self, sums: Sums, declaration: Declaration, match: Match, left: Sequence[tuple[str, str]]
    ) -> None:
        """It raises a `Refusal` if the operation would refuse the call."""
        self.sums, self.declaration, self.match, self.left = sums, declaration, match, left
        product = sums.products[0]
        with product.node.graph.inserting_before(product.node):
            inputs = {match.names[n]: _argument(x, sums) for n, x in declaration.inputs.items()}
        given = {"a": product.a, "b": sums.b, **inputs, **match.options}
        self._flat = flatten(given, nodes.is_tensor, "torch")
        try:
            self.example = example_call(match.dispatcher.name, self._flat)
        except OperandError as error:
            raise Refusal(str(error).rstrip(".")) from None

    @property
    def is_bare(self) -> bool:
        """Whether it gives only what its products did."""
        results = self.declaration.results.values()
        return {each.node for each in results} == {each.node for each in self.sums.products}

    @property
    def is_read_later(self) -> bool:
        """Whether some of what follows was left for a later product's epilogue."""
        return not all(reason for _, reason in self.left)

    def splice(self) -> None:
        """Its nodes may stand before their operands, so the graph must be sorted afterwards."""
        product, (dispatcher, names, _) = self.sums.products[0].node, self.match
        graph, order = product.graph, [*self.example.results]
        results = {names[name]: each for name, each in self.declaration.results.items()}
        arguments = [dispatcher.name, *arguments_of(self._flat)]
        if any(map(_is_mask, [*self._flat.arrays, *(each.node for each in results.values())])):
            arguments.append([_is_mask(results[name].node) for name in order])
        with graph.inserting_before(product):
            launch = nodes.call(graph, LAUNCH, *arguments)
            launch.meta = product.meta | launch.meta
            for name, result in results.items():
                stored = nodes.call(graph, operator.getitem, launch, order.index(name))
                result.node.replace_all_uses_with(_as_it_was(stored, result))
        nodes.erase_unused(each.node for each in results.values())


def _is_mask(node: Node) -> bool:
    return bool(value(node).dtype == torch.bool)


def _argument(read: Input, sums: Sums) -> Node:
    """An input, in the shape that the operation takes."""
    node, shape, _ = read
    if not nodes.is_tensor(node):
        return node
    *rows, n = sums.shape
    wanted = {"scalar": (), "per_column": (n,), "per_row": (*rows,), "matrix": (*rows, n)}[shape]
    if are_equal(value(node).shape, wanted):
        return node
    if shape in ("scalar", "per_column"):
        return nodes.reshape(node, [-1] * len(wanted))
    a = arrays_of(sums.products[0].a)[0]
    sizes = [nodes.size_of(a, axis) for axis in range(len(rows))]
    return nodes.reshape(node, sizes + [nodes.size_of(node, -1)] * (shape == "matrix"))


def _as_it_was(stored: Node, result: Result) -> Node:
    """A result, with the shape and the type of the node that it stands for."""
    old = value(result.node)
    if not are_equal(value(stored).shape, old.shape):
        stored = nodes.reshape(stored, _sizes(stored, result))
    if value(stored).dtype == old.dtype:
        return stored
    # An index is s32.
    return nodes.call(stored.graph, prims.convert_element_type.default, stored, old.dtype)


def _sizes(stored: Node, result: Result) -> list[Any]:
    shape, frame = value(result.node).shape, result.frame
    if result.output.shape in ("per_column", "scalar"):
        return [1 if are_equal(size, 1) else -1 for size in shape]
    if frame is None:
        frame = [*(nodes.size_of(stored, axis) for axis in range(value(stored).dim())), 1]
    return [*frame] if result.output.shape == "matrix" else [*frame[:-1], 1][: len(shape)]
