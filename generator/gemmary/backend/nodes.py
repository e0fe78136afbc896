"""Facts about the nodes of a graph that Inductor is about to compile, and small changes to it.

Nothing here adds a guard, so each fact holds for every size that the graph takes.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch._inductor import lowering
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from gemmary.backend.tables import PRODUCTS, aten
from gemmary.integrations.torch_dtypes import DTYPE_ELEMENTS

NARROW_FLOATS = torch.float16, torch.bfloat16

_RESHAPES = aten.view.default, aten._unsafe_view.default, aten.reshape.default
_ELEMENTS = DTYPE_ELEMENTS | {torch.bool: "u8"}


def value(node: Node) -> Any:
    """Its fake tensor, or its symbolic number."""
    return node.meta.get("val")


def is_tensor(argument: Any) -> bool:
    return isinstance(argument, Node) and torch.is_tensor(value(argument))


def element(node: Node) -> str:
    """That of the array in which a kernel would find its tensor, or nothing if there is none."""
    return _ELEMENTS.get(value(node).dtype, "")


def are_equal(one: Any, other: Any) -> bool:
    """Of two sizes, or of two shapes."""
    return bool(statically_known_true(sym_eq(one, other)))


def function(node: Node) -> Any:
    """What it calls, whichever overload that is."""
    return getattr(node.target, "overloadpacket", node.target)


def label(node: Node) -> str:
    """Such as `mm`."""
    if node.target is operator.getitem:
        return label(node.args[0])
    return str(getattr(function(node), "__name__", node.name))


def arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    schema = node.target._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False)) | node.kwargs
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def is_reshape(node: Node) -> bool:
    return node.target in _RESHAPES


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return is_reshape(node) or getattr(node.target, "is_view", False)


def is_external(node: Node) -> bool:
    """Whether Inductor writes no kernel for it, so that what it takes and gives is in memory."""
    if node.target is operator.getitem:
        return is_external(node.args[0])
    return (
        not isinstance(node.target, torch._ops.OpOverload)
        or function(node) in PRODUCTS
        or node.target in lowering.fallbacks
        or node.target in lowering.needs_realized_inputs
        or node.target not in lowering.lowerings
    )


def readers(node: Node) -> list[Node]:
    """What uses its tensor, or any view of that."""
    return [each for user in node.users for each in (readers(user) if is_view(user) else [user])]


def viewed(node: Node) -> Node:
    """The node whose tensor it is a view of, or else itself."""
    return viewed(node.args[0]) if is_view(node) else node


def reached(starts: Iterable[Node], is_passed: Callable[[Node], bool] = bool) -> set[Node]:
    """Those nodes, and all that is computed from them through nodes that are passed."""
    found = set(waiting := list(starts))
    while waiting:
        new = [user for user in waiting.pop().users if user not in found and is_passed(user)]
        found.update(new)
        waiting += new
    return found


def call(graph: torch.fx.Graph, target: Any, *given: Any) -> Node:
    """A new node, with its value."""
    node = graph.call_function(target, given)
    with torch._guards.detect_fake_mode([value(each) for each in node.all_input_nodes]):
        node.meta["val"] = target(*map_arg(given, value))
    return node


def reshape(node: Node, sizes: Sequence[Any]) -> Node:
    return call(node.graph, aten.reshape.default, node, list(sizes))


def size_of(node: Node, axis: int) -> Any:
    """One of its sizes, as an argument for a new node."""
    size = value(node).shape[axis]
    return size if isinstance(size, int) else call(node.graph, aten.sym_size.int, node, axis)


def erase_unused(nodes: Iterable[Node]) -> None:
    """Erases each that nothing uses, and then whatever only it used."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if not (node._erased or node.users or node.is_impure()):
            waiting += node.all_input_nodes
            node.graph.erase_node(node)
