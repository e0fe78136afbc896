"""The ways in which an epilogue could start: from one product, from its halves, or from two."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torch.fx import Node

from gemmary.backend import nodes
from gemmary.backend.nodes import are_equal, value
from gemmary.backend.products import Product
from gemmary.backend.tables import POINTWISE, REDUCTIONS, aten, prims
from gemmary.epilogue.names import HALVES, NEIGHBOURS, WHOLE
from gemmary.runtime.packed import arrays_of

_SLICES = aten.slice, aten.split, aten.split_with_sizes
_COPIES = aten.clone, prims.convert_element_type

Frame = Sequence[Any] | None
"""The sizes that reshape D to some node's shape, or None if it has D's."""


class Root(NamedTuple):
    """A node that is one of the sums, with any terms that its product adds."""

    node: Node
    formula: str
    terms: Mapping[str, Any]
    frame: Frame = None


class Sums(NamedTuple):
    products: tuple[Product, ...]
    b: Any
    roots: Mapping[str, Root]
    """By the epilogue's name for each sum."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """D's."""
        (root, *_), product = self.roots.values(), self.products[0]
        return *value(product.node).shape[:-1], value(root.node).shape[-1]


def following(product: Node) -> set[Node]:
    """The nodes that its epilogue could take, at best."""
    whole = value(product)

    def keeps_shape(node: Node) -> bool:
        return (
            (nodes.is_reshape(node) or nodes.function(node) in POINTWISE)
            and are_equal(value(node).shape[-1:], whole.shape[-1:])
            and are_equal(value(node).numel(), whole.numel())
        )

    return nodes.reached([product], keeps_shape)


def can_absorb(node: Node) -> bool:
    """Whether an epilogue could take any use of a product's node, or of a reshaping of that."""
    columns = value(node).shape[-1:]
    return any(
        can_absorb(user) and are_equal(value(user).shape[-1:], columns)
        if nodes.is_reshape(user)
        else nodes.function(user) in (*POINTWISE, *_SLICES) or user.target in REDUCTIONS
        for user in node.users
    )


def ways_to_start(product: Product, met: Iterable[Product]) -> Iterator[Sums]:
    """The best first. Some later products are `met` by what follows this one."""
    if both := paired(product, met):
        yield both
    if roots := _halves(product):
        yield Sums((product,), product.b, roots)
    yield alone(product)


def paired(product: Product, later: Iterable[Product]) -> Sums | None:
    """It and the first later one of the same A and the same shape, as one product's halves."""
    if other := next((each for each in later if _can_pair(product, each)), None):
        roots = dict(zip(HALVES, map(_root, (product, other)), strict=True))
        return Sums((product, other), (product.b, other.b), roots)
    return None


def alone(product: Product) -> Sums:
    return Sums((product,), product.b, {WHOLE[0]: _root(product)})


def _root(product: Product) -> Root:
    return Root(product.node, product.formula, product.terms)


def _can_pair(one: Product, other: Product) -> bool:
    return (
        one.fields == other.fields
        and all(map(_are_same, arrays_of(one.a), arrays_of(other.a)))
        and are_equal(value(one.node).shape, value(other.node).shape)
        and nodes.reached([one.node, other.node]).isdisjoint([*one.operands, *other.operands])
    )


def _are_same(one: Node, other: Node) -> bool:
    """Each layer reshapes its input for itself, and under autocast casts it too."""
    return one is other or (
        one.target is other.target
        and (nodes.is_reshape(one) or nodes.function(one) in _COPIES)
        and value(one).dtype == value(other).dtype
        and are_equal(value(one).shape, value(other).shape)
        and _are_same(one.args[0], other.args[0])
    )


def _halves(product: Product) -> dict[str, Root]:
    """If all that uses it is its two halves, or its even and its odd columns."""
    whole, n = product.node, value(product.node).shape[-1]
    while len(whole.users) == 1 and nodes.is_reshape(user := next(iter(whole.users))):
        whole = user
    slices = [user for user in whole.users if nodes.function(user) in _SLICES]
    parts = [part for each in slices for part in ([each] if nodes.is_tensor(each) else each.users)]
    if not (isinstance(n, int) and len(parts) == 2 and len(slices) == len(whole.users)):
        return {}
    *rows, columns = value(whole).shape
    if not are_equal((columns, n % 2), (n, 0)):
        return {}
    frame = None if whole is product.node else [*whole.args[1][:-1], n // 2]
    for names, spans in (
        (HALVES, [(0, n // 2, 1), (n // 2, n, 1)]),
        (NEIGHBOURS, [(0, n, 2), (1, n, 2)]),
    ):
        roots = {
            name: Root(part, product.formula, _sliced(product, span), frame)
            for name, span in zip(names, spans, strict=True)
            for part in parts
            if are_equal(value(part).shape, (*rows, n // 2))
            and are_equal((value(part).storage_offset(), value(part).stride(-1)), span[::2])
        }
        if len(roots) == 2:
            return roots
    return {}


def _sliced(product: Product, span: tuple[int, int, int]) -> dict[str, Any]:
    """Its terms, for some of its columns."""
    columns = value(product.node).shape[-1:]
    with product.node.graph.inserting_before(product.node):
        return {
            name: nodes.call(term.graph, aten.slice.Tensor, term, -1, *span)
            if nodes.is_tensor(term) and are_equal(value(term).shape[-1:], columns)
            else term
            for name, term in product.terms.items()
        }
