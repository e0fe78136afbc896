"""All that follows a product and that an epilogue could compute, as values on a tape."""

import math
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch.fx import Node

from gemmary.backend import nodes
from gemmary.backend.formulas import Formulas, terms_of
from gemmary.backend.inputs import (
    Input,
    as_input,
    check_stored,
    is_in_memory,
    is_needed_elsewhere,
    shape_as_input,
)
from gemmary.backend.nodes import NARROW_FLOATS, are_equal, label, value
from gemmary.backend.refusal import Refusal
from gemmary.backend.sums import Frame, Sums
from gemmary.backend.tables import POINTWISE, aten
from gemmary.epilogue.tree import Expression, Name
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.adapter import element_of

_CONSTANTS = {aten.full: "fill_value", aten.scalar_tensor: "s"}
_FLOATS = {"f32": (torch.float32, *NARROW_FLOATS), "f64": (torch.float64,)}
# How far back an operand's own arithmetic is followed.
_DEPTH = 24

Operand = Callable[[Any], Expression]


class Region:
    """Its nodes are those of D's size, and do not include their reshapings."""

    def __init__(
        self, sums: Sums, movable: Container[Node], is_claimed: Callable[[Node], bool], length: int
    ) -> None:
        """It takes up to `length` nodes. One that is claimed is for a later product's epilogue."""
        self.sums, self._shape, product = sums, sums.shape, sums.products[0]
        self._device = value(product.node).device
        self._arithmetic = "f64" if product.fields["element"] == "f64" else "f32"
        is_whole = not value(product.node).is_floating_point()
        self.formulas = Formulas("s32" if is_whole else self._arithmetic, self._arithmetic)
        self._downstream = nodes.reached(each.node for each in sums.products)
        self.values: dict[Node, Expression] = {}
        self.owners: dict[Node, Node] = {}
        """The node that each is a reshaping of, or else itself."""
        self.frames: dict[Node, Frame] = {}
        self.inputs: dict[str, Input] = {}
        self.refusals: dict[Node, str] = {}
        """Why each node that uses the region is not in it, or nothing if it is claimed."""
        self._beside: dict[Node, Expression] = {}

        for name, (node, formula, terms, frame) in sums.roots.items():
            bound = {term: self._outside(each, is_stored=True) for term, each in terms.items()}
            self.values[node] = self.formulas.apply(formula, acc=Name(name), **bound)
            self.owners[node], self.frames[node] = node, frame
        waiting = [user for node in self.values for user in node.users]
        for node in waiting:
            if node in self.owners:
                continue
            try:
                if nodes.is_reshape(node) and shape_as_input(node, self._shape) == "matrix":
                    self.owners[node], self.frames[node] = self.owners[node.args[0]], node.args[1]
                elif is_claimed(node):
                    raise Refusal("")
                else:
                    self._take(
                        node, node in movable and len(self.values) < len(sums.roots) + length
                    )
            except Refusal as refusal:
                self.refusals[node] = str(refusal)
            else:
                self.refusals.pop(node, None)
                waiting += node.users

    def operands(self, node: Node) -> list[Node]:
        """The region's nodes that one of them is computed from."""
        return [self.owners[each] for each in node.all_input_nodes if each in self.owners]

    def check_float(self, dtype: Any) -> None:
        """Refuses a type that the epilogue's arithmetic cannot stand in for."""
        if dtype not in _FLOATS[self._arithmetic]:
            raise Refusal(f"it is in {dtype}, and the epilogue computes in {self._arithmetic}")

    def _take(self, node: Node, has_room: bool) -> None:
        if nodes.function(node) not in POINTWISE:
            raise Refusal("an epilogue has no such function")
        if not has_room:
            raise Refusal("the epilogue can be no longer")
        inside = [each for each in node.all_input_nodes if each in self._downstream]
        if late := [each for each in inside if each not in self.owners]:
            raise Refusal(f"it also needs the result of {label(late[0])}")
        if not all(are_equal(value(each).shape, value(node).shape) for each in inside):
            raise Refusal("it broadcasts the product")
        if not is_contiguous_or_false(value(node)):
            raise Refusal("its result is not row-major")

        def operand(each: Any) -> Expression:
            is_inside = isinstance(each, Node) and each in self.owners
            return self.values[self.owners[each]] if is_inside else self._outside(each)

        self.values[node] = self._pointwise(node, operand)
        self.owners[node], self.frames[node] = node, self.frames[inside[0]]

    def _pointwise(self, node: Node, operand: Operand) -> Expression:
        formula, dtype = POINTWISE[nodes.function(node)], value(node).dtype
        if dtype != torch.bool:
            self.check_float(dtype)
        given, schema = nodes.arguments(node), node.target._schema.arguments
        terms = dict(zip("xyz", (given[x.name] for x in schema if not x.kwarg_only), strict=False))
        for name in (each.name for each in schema if each.kwarg_only):
            if name in terms_of(formula):
                terms[name] = given[name]
            elif given[name] is not None and name != "memory_format":
                raise Refusal(f"an epilogue has no such function with a {name}")
        if dtype == torch.bool:
            terms = _as_compared(terms)

        formulas = self.formulas
        bound = {name: operand(each) for name, each in terms.items() if name in terms_of(formula)}
        found = formulas.apply(formula, **bound)
        if dtype == torch.bool:
            return formulas.as_condition(found)
        # torch's float would not wrap round.
        is_wide = formulas.typing.element_of(found) == "s64"
        return formulas.apply("x * 1.0", x=found) if is_wide else found

    def _outside(self, given: Any, is_stored: bool = False, depth: int = 0) -> Expression:
        """An operand that does not follow from the product: a number, an input, or made of such."""
        if not isinstance(given, Node):
            if not isinstance(given, int | float):
                raise Refusal(f"it has the operand {given}")
            # The language has no word for infinity.
            if not math.isfinite(given):
                return self._declare(Input(given, "scalar", self._arithmetic))
            return self.formulas.number(given)
        if given not in self._beside:
            found = None
            with suppress(Refusal):
                found = self._computed(given, is_stored, depth + 1) if depth < _DEPTH else None
            self._beside[given] = found or self._read(given, is_stored)
        return self._beside[given]

    def _computed(self, node: Node, is_stored: bool, depth: int) -> Expression | None:
        """Its value, if computing that in the epilogue is better than reading it."""
        function = nodes.function(node)
        if function in _CONSTANTS:
            return self._outside(nodes.arguments(node)[_CONSTANTS[function]])
        if function is aten.expand or (
            nodes.is_reshape(node)
            and shape_as_input(node, self._shape) == shape_as_input(node.args[0], self._shape) != ""
        ):
            return self._outside(node.args[0], is_stored, depth)
        if function not in POINTWISE or not nodes.is_tensor(node):
            return None
        if shape_as_input(node, self._shape) == "matrix" and is_in_memory(node) and not is_stored:
            return None
        found = self._pointwise(node, lambda each: self._outside(each, depth=depth))
        reads_more = len(self.formulas.tape.behind([found]) & self.inputs.keys()) > 1
        return None if reads_more and is_needed_elsewhere(node, self._downstream) else found

    def _read(self, node: Node, is_stored: bool) -> Expression:
        if isinstance(value(node), torch.SymInt):
            read = Input(node, "scalar", self._arithmetic)
        elif nodes.is_tensor(node):
            read = as_input(node, self._shape, self._device)
        else:
            raise Refusal("it has an operand that is neither a tensor nor a size")
        if read.shape == "matrix" and not is_stored:
            check_stored(node, self._downstream)
        return self._declare(read)

    def _declare(self, read: Input) -> Name:
        self.inputs[name := f"%input{len(self.inputs)}"] = read
        self.formulas.typing.declare(name, read.element)
        return Name(name)


def _as_compared(terms: Mapping[str, Any]) -> dict[str, Any]:
    """torch compares a tensor with a number in the tensor's type."""
    dtypes = {value(each).dtype for each in terms.values() if nodes.is_tensor(each)}
    if not (narrow := dtypes.intersection(NARROW_FLOATS)):
        return {**terms}
    rounded = ELEMENTS[element_of("x", narrow.pop())].dtype.type
    return {n: float(rounded(x)) if isinstance(x, float) else x for n, x in terms.items()}
