"""Gives each of a graph's products to an operation, with as much of what follows as pays."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch._inductor.pattern_matcher import is_mutation_op, stable_topological_sort
from torch.fx import Node

from gemmary.backend import nodes
from gemmary.backend.declaration import declare
from gemmary.backend.fusion import Fusion
from gemmary.backend.launch import LAUNCH
from gemmary.backend.names import module_of
from gemmary.backend.nodes import are_equal, label, value
from gemmary.backend.operations import Operations
from gemmary.backend.products import Product, product_at
from gemmary.backend.refusal import Refusal
from gemmary.backend.region import Region
from gemmary.backend.report import Report, Use
from gemmary.backend.results import choose_results
from gemmary.backend.speed import check_pays, fields_for_speed
from gemmary.backend.sums import Sums, alone, can_absorb, following, paired, ways_to_start
from gemmary.backend.tables import OTHER_PRODUCTS
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.torch_op import PRODUCT

# How many nodes an epilogue may take. Each is tried if the one before gave too much.
_LENGTHS = 48, 24, 12, 6, 3, 1, 0
# Besides D. A gated layer's backward pass has this many.
_MOST_MATRICES = 3
# How many products ahead a sibling may be.
_SIBLINGS = 3


class Setting(NamedTuple):
    """What a rewriting needs to know, besides the graph."""

    operations: Operations
    device: str
    kind: str
    """`inference`, `forward` or `backward`."""
    has_speed: bool
    derives: bool
    """Otherwise the operations are a library's, which its user wants to run."""


class Rewriting:
    def __init__(self, graph: torch.fx.Graph, setting: Setting, report: Report) -> None:
        self._graph, self._setting, self._report = graph, setting, report
        # Nodes may change places only while nothing has been overwritten.
        self._movable = set(itertools.takewhile(lambda x: not is_mutation_op(x), graph.nodes))
        self._waiting = {x: following(x) for x in graph.nodes if product_at(x, setting.device)}
        """The products that are not yet done, in order, and what their epilogues could take."""
        self._last_before = {node: each for each, its in self._waiting.items() for node in its}
        self._bare = {x for x in self._waiting if not can_absorb(x)}

    def run(self) -> None:
        for node in self._graph.nodes:
            if nodes.function(node) in OTHER_PRODUCTS:
                self._report.add_left(label(node), module_of(node), "gemmary has no rule for it")
        while self._waiting:
            followers = self._waiting.pop(node := next(iter(self._waiting)))
            met = [each for each, its in self._waiting.items() if not followers.isdisjoint(its)]
            try:
                self._take(self._product(node), met)
            except Refusal as refusal:
                self._report.add_left(label(node), module_of(node), str(refusal))
        for node in self._graph.nodes:
            if node.target is PRODUCT:
                node.target = LAUNCH
        stable_topological_sort(self._graph)
        self._graph.eliminate_dead_code()

    def _product(self, node: Node) -> Product:
        """As it stands now that earlier ones may have replaced its operands."""
        product = product_at(node, self._setting.device)
        assert product
        return product

    def _take(self, product: Product, met: Sequence[Node]) -> None:
        """Puts in the first fusion that is not refused. What follows has `met` later products."""
        fields = self._fields(product)
        fusion, refusals = self._first_fusion(product, met, fields)
        fusion.splice()
        done = [each.node for each in fusion.sums.products]
        self._waiting = {x: its for x, its in self._waiting.items() if not (x in done or x._erased)}
        purpose = "_weight_gradient" if "layout_a" in fields else "_input_gradient"
        use = Use(
            fusion.declaration.epilogue.formula,
            purpose if self._setting.kind == "backward" else "",
            [*map(module_of, done)],
            [("what follows", refusals[0])] if refusals else [*fusion.left],
        )
        self._report.add_taken(fusion.match.dispatcher, use)

    def _fields(self, product: Product) -> dict[str, Any]:
        """Its operation's, but for the epilogue. It raises a `Refusal` if it can have none."""
        result, device = value(product.node), self._setting.device
        if not (element := product.fields["element"]) or ELEMENTS[element].part:
            raise Refusal(f"it is in {result.dtype}")
        if not _can_read(device, result.device):
            raise Refusal(f"its tensors are on {result.device}, and the device is {device}")
        if any(are_equal(value(x).numel(), 0) for x in product.operands if nodes.is_tensor(x)):
            raise Refusal("it is empty")
        if product.node not in self._movable:
            raise Refusal("it comes after a tensor is overwritten")
        if not (self._setting.has_speed and self._setting.derives and product.is_torchs):
            return {**product.fields}
        return {**product.fields, **fields_for_speed(product, device)}

    def _first_fusion(
        self, product: Product, met: Sequence[Node], fields: Mapping[str, Any]
    ) -> tuple[Fusion, list[str]]:
        """The first fusion that is not refused, and why those before it were."""
        if fusion := self._with_sibling(product, fields):
            return fusion, []
        refusals: list[str] = []
        for sums, length in self._attempts(product, met):
            try:
                return self._paying_fusion(sums, length, fields), refusals
            except Refusal as refusal:
                refusals.append(str(refusal))
        raise Refusal(refusals[0])

    def _with_sibling(self, product: Product, fields: Mapping[str, Any]) -> Fusion | None:
        """One launch for two products, such as of keys and values, that have nothing to absorb."""
        near = itertools.islice(self._waiting, _SIBLINGS)
        later = (self._product(x) for x in near if x in self._bare and x in self._movable)
        if product.node in self._bare and (both := paired(product, later)):
            with suppress(Refusal):
                return self._paying_fusion(both, 0, fields)
        return None

    def _attempts(self, product: Product, met: Sequence[Node]) -> Iterator[tuple[Sums, int]]:
        keeps_roundings = torch._inductor.config.emulate_precision_casts
        later = (self._product(each) for each in met if each in self._movable)
        for sums in ways_to_start(product, later):
            lengths = (0,) if keeps_roundings else _LENGTHS
            # Two sums are worth nothing unless the epilogue goes on to join them.
            yield from ((sums, each) for each in lengths if len(sums.roots) == 1 or each > 6)

    def _fusion(self, sums: Sums, length: int, fields: Mapping[str, Any]) -> Fusion:
        def is_claimed(node: Node) -> bool:
            last = self._last_before.get(node)
            return last in self._waiting and all(last is not each.node for each in sums.products)

        region = Region(sums, self._movable, is_claimed, length)
        results, left = choose_results(region, self._setting.kind != "inference")
        declaration = declare(region, results, fields)
        if declaration.epilogue.matrices > _MOST_MATRICES:
            raise Refusal("an epilogue would read and write too many matrices to keep up")
        return Fusion(sums, declaration, self._setting.operations.find(declaration), left)

    def _paying_fusion(self, sums: Sums, length: int, fields: Mapping[str, Any]) -> Fusion:
        fusion = self._fusion(sums, length, fields)
        if not self._setting.has_speed or (fusion.is_bare and len(sums.products) == 1):
            return fusion
        try:
            bare = [self._fusion(alone(each), 0, fields) for each in sums.products]
        except Refusal:
            # A library need not have them.
            return fusion
        check_pays(fusion, bare)
        return fusion


def _can_read(device: str, place: torch.device) -> bool:
    if device.startswith("emulator"):
        return bool(place.type == "cpu")
    return device in (place.type, str(place))
