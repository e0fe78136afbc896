"""The matrix products in a graph: torch's own, and those of gemmary's layers."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch.fx import Node, map_arg

from gemmary.backend import nodes
from gemmary.backend.nodes import are_equal, value
from gemmary.backend.tables import PRODUCTS
from gemmary.bundle.records import Kernel
from gemmary.hardware.scales import block_text
from gemmary.integrations.torch_op import PRODUCT, flat_of, outline
from gemmary.linear_products import bias_of
from gemmary.runtime.packed import arrays_of
from gemmary.runtime.quantized import Quantized


class Product(NamedTuple):
    node: Node
    """Its result."""
    a: Any
    b: Any
    """Each is a node, or a `Quantized` whose arrays are nodes."""
    formula: str
    """Its result, in terms of `acc` and `terms`."""
    terms: Mapping[str, Any]
    fields: Mapping[str, Any]
    """What a manifest would say of its operands."""

    @property
    def is_torchs(self) -> bool:
        return self.node.target is not operator.getitem

    @property
    def operands(self) -> list[Node]:
        """All that it reads."""
        terms = [each for each in self.terms.values() if isinstance(each, Node)]
        return [*arrays_of(self.a), *arrays_of(self.b), *terms]


def product_at(node: Node, device: str) -> Product | None:
    """The one whose result is that node. A layer's counts only if it runs on that device."""
    if nodes.function(node) in PRODUCTS:
        return _torchs(node)
    if node.target is operator.getitem and node.args[0].target is PRODUCT:
        key = node.args[0].args[0]
        return _layers(node) if key.endswith(f" on {device}") and "\n" not in key else None
    return None


def _torchs(node: Node) -> Product:
    of_a, of_b, formula = PRODUCTS[nodes.function(node)]
    terms = nodes.arguments(node)
    a, b = terms.pop(of_a), terms.pop(of_b)
    terms.pop("out_dtype", None)
    # Then torch does not read what it would add, which may hold NaN.
    if terms.get("beta") == 0:
        formula, terms = "alpha * acc", {"alpha": terms["alpha"]}
    return Product(node, a, b, formula, terms, _fields(nodes.element(a), nodes.element(b), a, b))


def _layers(node: Node) -> Product | None:
    """A stock product with any bias, which is what a layer calls."""
    key, *arguments = node.args[0].args
    flat, call = flat_of(*arguments), outline(key, flat_of(*map_arg(arguments, value)))
    signature = call.signature
    if signature.indices or "out" in signature.blocks or None in call.shape:
        return None
    if (bias := bias_of(signature)) is None:
        return None
    given = flat.given()
    a, b = given.pop("a"), given.pop("b")
    are_plain = isinstance(a, Node | Quantized) and isinstance(b, Node | Quantized)
    if not are_plain or given.keys() - {bias} or len(call.specs["b"].shape) != 2:
        return None
    kernel = call.variant.kernels[0]
    fields = _fields(kernel.element, kernel.element_b, a, b) | _scales(kernel)
    terms = {"self": given[bias]} if given else {}
    return Product(node, a, b, "acc + self" if terms else "acc", terms, fields)


def _fields(element: str, element_b: str, a: Any, b: Any) -> dict[str, Any]:
    fields = {"element": element} | ({} if element_b == element else {"element_b": element_b})
    if isinstance(a, Node) and _is_column_major(a):
        fields["layout_a"] = "col"
    is_by_columns = isinstance(b, Quantized) or _is_column_major(b)
    return fields | {"layout_b": "col" if is_by_columns else "row"}


def _is_column_major(node: Node) -> bool:
    *_, down, along = value(node).stride()
    return are_equal(down, 1) and not are_equal(along, 1)


def _scales(kernel: Kernel) -> dict[str, Any]:
    scales = {"scale_a": kernel.scale_a, "scale_b": kernel.scale_b}
    return {
        field: {"block": block_text(scale.block), "element": scale.element}
        | ({"zero_point": True} if scale.zero_point else {})
        for field, scale in scales.items()
        if scale
    }
