"""The gradients of A and B: two products with the gradients of the sums."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.framework import Arrays, Framework
from gemmary.runtime.call import Outline
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.operands.arguments import OF_B, RIGHT
from gemmary.runtime.operands.shapes import is_broadcast
from gemmary.runtime.quantized import Quantized


class FactorGradients:
    """Where D's elements have two sums whose gradients lie apart, each has its own products."""

    def __init__(
        self,
        framework: Framework,
        call: Outline,
        operands: Arrays,
        of_sums: Sequence[Any],
        factor: Any,
    ) -> None:
        """The sums' gradients are `of_sums`, times the conjugate of `factor`."""
        self._framework, self._call, self._operands = framework, call, operands
        is_one_b = call.signature.takes_halves and RIGHT not in call.specs
        whole = framework.side_by_side(*of_sums) if is_one_b and len(of_sums) == 2 else None
        self._of_sums, kernel = of_sums if whole is None else [whole], call.variant.kernels[0]
        is_wide = of_sums[0].dtype != framework.like(kernel.element)["dtype"]
        self._element = "f32" if is_wide else kernel.element
        if ELEMENTS[kernel.element].part:
            factor = factor.conj() if hasattr(factor, "conj") else factor.conjugate()
        self._keywords = {"alpha": factor, "math": kernel.math}
        self._outputs: dict[str, Any] = {}

    def of(self, wanted: Collection[str], products: Sequence[Dispatcher]) -> dict[str, Any]:
        """Those that are wanted, as batches of matrices, and any other output of B's product."""
        found = {"a": self._of_a(products[0])} if "a" in wanted else {}
        if RIGHT in self._call.specs:
            for name, of_sum in zip(OF_B, self._of_sums, strict=True):
                found |= {name: self._of_part(name, of_sum, products[1])} if name in wanted else {}
        elif "b" in wanted:
            found["b"] = self._of_b(products[1])
        conjugates = self._call.signature.conjugates
        return {n: g.conj() if n[0] in conjugates else g for n, g in found.items()} | self._outputs

    def _of_a(self, product: Dispatcher) -> Any:
        total = None
        for of_sum, part in zip(self._of_sums, self._parts_of_b(), strict=True):
            out = total if self._framework.may_write else None
            total = self._multiply(product, "a", of_sum, part.mT, c=total, out=out)
        return total

    def _of_b(self, product: Dispatcher) -> Any:
        spec, xp = self._call.specs["b"], self._framework.xp
        if len(self._of_sums) > 1 and self._framework.may_write:
            *batch, k, n = spec.shape
            sides = (n, k) if spec.is_column_major else (k, n)
            whole = xp.empty((*batch, *sides), **self._framework.like(self._element))
            whole = whole.mT if spec.is_column_major else whole
            for of_sum, out in zip(self._of_sums, self._parts(whole), strict=True):
                self._of_part("b", of_sum, product, out)
            return whole
        return self._joined([self._of_part("b", of_sum, product) for of_sum in self._of_sums])

    def _joined(self, parts: Sequence[Any]) -> Any:
        """B's gradient, from that of the columns behind each of the sums."""
        if len(parts) == 1:
            return parts[0]
        *batch, k, n = self._call.specs["b"].shape
        axis = -3 if self._call.signature.takes_halves else -2
        return (
            self._framework.xp.stack([each.mT for each in parts], axis).reshape((*batch, n, k)).mT
        )

    def _of_part(self, name: str, of_sum: Any, product: Dispatcher, out: Any = None) -> Any:
        """In the layout of B itself, which is what an optimiser wants."""
        a = self._conjugate("a")
        if self._call.specs[name].is_column_major:
            out = None if out is None else out.mT
            return self._multiply(product, name, of_sum.mT, a, out=out).mT
        return self._multiply(product, name, a.mT, of_sum, out=out)

    def _conjugate(self, name: str) -> Any:
        """The conjugate of an operand as it was multiplied, as a matrix."""
        array = self._operands[name]
        array = array.dequantize() if isinstance(array, Quantized) else array
        array = self._framework.cast(array, self._element)
        if array.ndim == 1:
            array = array[None] if name == "a" else array[:, None]
        return array if name[0] in self._call.signature.conjugates else array.conj()

    def _parts_of_b(self) -> list[Any]:
        if RIGHT in self._call.specs:
            return [self._conjugate(name) for name in OF_B]
        return self._parts(self._conjugate("b"))

    def _parts(self, b: Any) -> list[Any]:
        if len(self._of_sums) == 1:
            return [b]
        half = b.shape[-1] // 2
        if self._call.signature.takes_halves:
            return [b[..., :half], b[..., half:]]
        return [b[..., 0::2], b[..., 1::2]]

    def _multiply(self, product: Dispatcher, of: str, left: Any, right: Any, **others: Any) -> Any:
        """A product that also sums over any axes along which the operand `of` was broadcast."""
        xp, batch, own = self._framework.xp, self._call.shape.batch, self._call.specs[of].shape[:-2]
        padded = (1,) * (len(batch) - len(own)) + own
        axes = tuple(axis for axis, side in enumerate(batch) if is_broadcast(padded[axis], side))
        depth = math.prod(batch[axis] for axis in axes) * left.shape[-1]

        def folded(array: Any, before: int, sides: tuple[int, int]) -> Any:
            if array.shape[:-2] != batch:
                array = xp.broadcast_to(array, (*batch, *array.shape[-2:]))
            if axes:
                array = xp.moveaxis(array, axes, tuple(range(before - len(axes), before)))
            return array.reshape((*own, *sides))

        if len(batch) > len(own) or axes:
            left = folded(left, -1, (left.shape[-2], depth))
            right = folded(right, -2, (depth, right.shape[-1]))
        d = self._framework.call(product, {"a": left, "b": right, **self._keywords, **others})
        if isinstance(d, tuple):
            d, self._outputs = d
        return d
