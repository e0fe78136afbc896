"""Which of a region's values its kernel stores, and so where Inductor takes over."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import networkx
from torch._prims_common import is_contiguous_or_false
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from gemmary.backend import nodes
from gemmary.backend.nodes import are_equal, label, value
from gemmary.backend.refusal import Refusal
from gemmary.backend.region import Region
from gemmary.backend.sums import Frame
from gemmary.backend.tables import REDUCTIONS
from gemmary.epilogue.reductions import RULES
from gemmary.epilogue.tree import Output

_COUNTS = {"per_row": "{n}", "per_column": "m", "scalar": "m * {n}"}


class Result(NamedTuple):
    """What a kernel gives in place of a node."""

    node: Node
    output: Output
    element: str
    frame: Frame


def choose_results(region: Region, is_training: bool) -> tuple[list[Result], list[tuple[str, str]]]:
    """The results; and each function that reads them in Inductor's kernels, with any reason."""
    needed, read, reductions, left = [], [], [], []
    for user, reason in region.refusals.items():
        readers = nodes.readers(user) if nodes.is_view(user) else [user]
        if any(map(nodes.is_external, readers)):
            needed += region.operands(user)
        for reader in itertools.filterfalse(nodes.is_external, readers):
            read += region.operands(user)
            try:
                if reader is not user:
                    raise Refusal("a view moves the product's elements first")
                if user.target not in REDUCTIONS:
                    raise Refusal(reason)
                reductions.append(_reduction(region, user, is_training))
            except Refusal as refusal:
                left.append((label(reader), str(refusal)))
    # A norm, for one, reduces in the same kernel that uses the result.
    if left:
        left += [(label(each.node), "Inductor reads those values anyway") for each in reductions]
        reductions, needed = [], needed + _cheapest_cut(region, needed, read)
    stored = [node for node in region.values if node in needed]
    if not all(is_contiguous_or_false(value(node)) for node in stored):
        raise Refusal("a half of the product is wanted as a view of the whole")
    matrices = [
        Result(node, Output(region.values[node]), nodes.element(node), region.frames[node])
        for node in stored
    ]
    return [*matrices, *reductions], left


def _cheapest_cut(region: Region, needed: Sequence[Node], read: Sequence[Node]) -> list[Node]:
    """The nodes from which Inductor can compute all that are `read`, with the least traffic.

    Those that are `needed` are written anyway. Of equal cuts, it is the furthest from the product.
    """
    flow, roots = networkx.DiGraph(), [root.node for root in region.sums.roots.values()]
    for node in region.values:
        traffic = value(node).itemsize * (1 if node in needed else 2)
        # Edges with no capacity cannot be cut.
        flow.add_edge((node, "in"), node, capacity=traffic)
        sources = ["product"] if node in roots else region.operands(node)
        flow.add_edges_from((source, (node, "in")) for source in sources)
    flow.add_edges_from((node, "Inductor") for node in read)
    _, (ours, theirs) = networkx.minimum_cut(flow, "product", "Inductor")
    return [node for node in region.values if (node, "in") in ours and node in theirs]


def _reduction(region: Region, node: Node, is_training: bool) -> Result:
    rule, given = REDUCTIONS[node.target], nodes.arguments(node)
    terms = value(source := given["self"])
    gives_index = rule.startswith("arg")
    region.check_float(terms.dtype if gives_index else value(node).dtype)
    if not statically_known_true(terms.numel() > 0):
        raise Refusal("it may have nothing to reduce")
    if is_training and rule in ("max", "min"):
        raise Refusal("the backward pass looks for values that equal its result")
    shape = _shape_left(terms.shape, given)
    if shape != "per_row" and (len(region.sums.shape) > 2 or (gives_index and shape == "scalar")):
        raise Refusal("an epilogue cannot reduce along those axes")

    found = region.values[region.owners[source]]
    if rule == "mean":
        count = _COUNTS[shape].format(n="n" if len(region.sums.roots) == 1 else "(n / 2)")
        rule, found = "sum", region.formulas.apply(f"x * (1 / ({count}))", x=found)
    element = "s32" if gives_index else nodes.element(node)
    return Result(node, Output(found, shape, RULES[rule]), element, region.frames[source])


def _shape_left(sizes: Sequence[Any], given: Mapping[str, Any]) -> str:
    """`per_row`, `per_column` or `scalar`, for a reduction with those arguments."""
    named, last = given.get("dim"), len(sizes) - 1
    named = [named] if isinstance(named, int) else named or range(len(sizes))
    axes = {axis % len(sizes) for axis in named}
    if axes == {last}:
        return "per_row"
    if all(axis in axes or are_equal(sizes[axis], 1) for axis in range(last)):
        return "scalar" if last in axes else "per_column"
    raise Refusal("an epilogue cannot reduce along those axes")
