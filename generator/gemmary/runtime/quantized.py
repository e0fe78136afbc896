"""Matrices that are stored as codes and scales."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from gemmary.hardware.scales import block_argument, block_text
from gemmary.runtime import plain_form
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.arrays.namespace import cast, library_of, module_of, padded, reinterpret
from gemmary.runtime.shuffling import plain_blocks, plain_codes, shuffled_blocks, shuffled_codes


class Quantized:
    """Matrices whose values are `(code - zero point) * scale`, with a scale for each block.

    `codes` has their shape, with one code to an element. `block` is the rows and columns that share
    a scale, with None for all of them; or it is `"per_row"`, `"per_column"` or `"per_tensor"`.
    `scales` and `zero_points` have an element for each block, and the last blocks may be partial.
    Leading axes are a batch.

    Some checkpoints add more. `tensor_scale` multiplies every value. `permutation` lists B's rows
    in the order in which they fill the blocks. `levels` are what nf4's 16 codes stand for.

    It lives where its arrays do, in a layout of its own, and shares any that already lie so. Each
    argument can be read back as an attribute, and a pickle holds those.
    """

    _blocking: Blocking
    _arrays: dict[str, Any]

    def __init__(
        self,
        codes: Any,
        scales: Any,
        element: Any,
        block: Any,
        zero_points: Any = None,
        *,
        tensor_scale: Any = None,
        permutation: Any = None,
        levels: Any = None,
    ) -> None:
        self._take(
            "", codes, scales, element, block, zero_points, tensor_scale, permutation, levels
        )

    def _take(
        self,
        layout: str,
        codes: Any,
        scales: Any,
        element: Any,
        block: Any,
        zero_points: Any = None,
        tensor_scale: Any = None,
        permutation: Any = None,
        levels: Any = None,
    ) -> None:
        """Checks a plain form and shuffles it."""
        element, block = plain_form.code_element(element), plain_form.read_block(block)
        self._blocking = blocking = plain_form.blocking_for("codes", codes, element, block, layout)
        lines, beside = self._turned(plain_form.checked_codes(codes, element)), (codes, blocking)
        by_blocks, arrays = {"scales": plain_form.checked_scales(scales, *beside)}, {}
        if zero_points is not None:
            by_blocks["zero_points"] = plain_form.checked_zero_points(zero_points, *beside)
        for name, values in by_blocks.items():
            arrays[name] = shuffled_blocks(self._turned(values), blocking.of(name))
        if tensor_scale is not None:
            arrays["tensor_scale"] = plain_form.checked_tensor_scale(tensor_scale, *beside)
        if permutation is not None:
            arrays["permutation"] = plain_form.checked_permutation(permutation, *beside)
            lines = lines[..., arrays["permutation"][0]]
        if levels is not None or element == "nf4":
            arrays["levels"] = plain_form.checked_levels(levels, *beside)
        self._arrays = {CODES: shuffled_codes(lines, blocking), **arrays}
        if library_of(codes) == "jax.numpy":
            register_with_jax()

    @classmethod
    def from_checkpoint(cls, tensors: Mapping[str, Any], config: Mapping[str, Any]) -> "Quantized":
        """One layer's weight as a B, which is K by N, from a checkpoint of another library's.

        `tensors` has its arrays by the last part of their names, such as `qweight` or `weight`, and
        `config` is the model's `quantization_config`.
        """
        from gemmary.runtime.checkpoints import read_layer

        return as_weight(read_layer(tensors, config))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._blocking.shape

    @property
    def element(self) -> str:
        return self._blocking.element

    @property
    def block(self) -> tuple[int, int]:
        return self._blocking.sides

    @property
    def dtype(self) -> Any:
        """Of the bytes that hold its codes."""
        return self._arrays[CODES].dtype

    @property
    def device(self) -> Any:
        return self._arrays[CODES].device

    @property
    def nbytes(self) -> int:
        """The memory that all its arrays take."""
        return sum(each.nbytes for each in self._arrays.values())

    @property
    def codes(self) -> Any:
        return self._turned(self._in_order(plain_codes(self._arrays[CODES], self._blocking)))

    @property
    def scales(self) -> Any:
        return self._turned(plain_blocks(self._arrays["scales"], self._blocking))

    @property
    def zero_points(self) -> Any:
        stored = self._arrays.get("zero_points")
        return None if stored is None else self._turned(plain_blocks(stored, self._blocking))

    @property
    def tensor_scale(self) -> Any:
        stored = self._arrays.get("tensor_scale")
        return None if stored is None else stored.reshape(self.shape[:-2])

    @property
    def permutation(self) -> Any:
        return self._arrays["permutation"][0] if "permutation" in self._arrays else None

    @property
    def levels(self) -> Any:
        return self._arrays["levels"][0] if "levels" in self._arrays else None

    def dequantize(self) -> Any:
        """Its values, as an f32 array of the same kind."""
        arrays, blocking = self._arrays, self._blocking.by_lines()
        *batch, lines, k = blocking.shape
        (down, across), (height, depth) = blocking.counts, blocking.widest_block
        height, depth = height or lines, depth or k

        def by_line(name: str) -> Any:
            blocks = cast(plain_blocks(arrays[name], blocking), "f32")[..., None, :]
            repeated = module_of(blocks).broadcast_to(blocks, (*batch, down, height, across))
            return repeated.reshape(*batch, down * height, across, 1)[..., :lines, :, :]

        values = self._values_of(plain_codes(arrays[CODES], blocking))
        values = padded(values, across * depth).reshape(*batch, lines, across, depth)
        if "zero_points" in arrays:
            values = values - by_line("zero_points")
        values = (values * by_line("scales")).reshape(*batch, lines, across * depth)[..., :k]
        if "tensor_scale" in arrays:
            values = values * arrays["tensor_scale"]
        return self._turned(self._in_order(values))

    def __repr__(self) -> str:
        bits = 8 * self.nbytes / max(1, math.prod(self.shape))
        blocks = f"block {block_text(self._blocking.block)}"
        return f"<gemmary.Quantized {self.element} {self.shape}, {blocks}, {bits:.3g} bits a value>"

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in self._arrays}
        if self.element in ("e4m3", "e5m2"):
            # torch cannot unpickle its fp8 tensors.
            arrays[CODES] = reinterpret(arrays[CODES], "u8")
        block = block_argument(self._blocking.block)
        return {**arrays, "element": self.element, "block": block, "layout": self._blocking.layout}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._take(**state)

    def _turned(self, array: Any) -> Any:
        """Puts K last, or puts it back."""
        return array if self._blocking.layout == "row" else array.swapaxes(-1, -2)

    def _in_order(self, lines: Any) -> Any:
        order = self.permutation
        return lines if order is None else lines[..., order.argsort()]

    def _values_of(self, codes: Any) -> Any:
        if self.element == "nf4":
            return self.levels[cast(codes, "s32")]
        if self.element == "e2m1":
            # Twice the magnitudes: 0 to 4 in ones, then 6, 8 and 12.
            low = codes & 7
            twice = low + (low > 4) * (low - 4) + (low == 7) * (low - 5)
            return cast(twice, "f32") * (0.5 - cast(codes >> 3, "f32"))
        return cast(codes, "f32")


def as_weight(plain: Mapping[str, Any]) -> Quantized:
    """From a `Quantized`'s arguments, which are known to be a B's."""
    weight = object.__new__(Quantized)
    weight._take("col", **plain)
    return weight


def assembled(blocking: Blocking, arrays: dict[str, Any]) -> Quantized:
    """One whose arrays are already in its layout."""
    quantized = object.__new__(Quantized)
    quantized._blocking, quantized._arrays = blocking, arrays
    return quantized


@cache
def register_with_jax() -> None:
    """Lets one be an argument or a result of a jitted function."""
    import jax

    jax.tree_util.register_pytree_node(
        Quantized,
        lambda each: ([*each._arrays.values()], (each._blocking, tuple(each._arrays))),
        lambda known, arrays: assembled(known[0], dict(zip(known[1], arrays, strict=True))),
    )
