"""The problems on which the cost model is fitted: drawn at random, and from no benchmark."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice

from gemmary.profiler.workload import Row

# Longer products say no more, and run at the power limit, where times scatter.
_MOST_MULTIPLY_ADDS, _MOST_ELEMENTS = 1.5e11, 2e8
_FUSED = (
    "bias_add",
    "bias_gelu",
    "bias_relu",
    "bias_residual",
    "bias_silu_gate",
    "row_sum_of_squares",
    "swiglu",
)
# The operation, the element, the math and B's layout; and how many times as slow as bf16 it is.
_OTHER_TYPES = (
    ("gemm", "e4m3", "native", "col", 1),
    ("gemm", "s8", "native", "col", 1),
    ("gemm", "f32", "native", "row", 16),
    ("gemm", "f32", "tf32", "row", 2),
    ("gemm", "f32", "split", "row", 3),
    ("gemm", "f64", "native", "row", 16),
    ("gemm_complex", "c32", "native", "row", 4),
    ("gemm_complex", "c64", "native", "row", 32),
    ("gemm_complex", "c64", "split", "row", 12),
    ("gemm_complex", "c128", "native", "row", 32),
    ("gemm_complex", "c128", "3m", "row", 32),
)
_QUANTISED = (
    ("linear_int4_symmetric", "native"),
    ("block_fp8", "native"),
    ("linear_int8", "native"),
    ("rowwise_fp8", "fast_accum"),
)


class _Sizes(random.Random):
    """Draws sizes that are uniform in their logarithm."""

    def any(self, least: int, most: int) -> int:
        size: float = least * (most / least) ** self.random()
        return round(size)

    def round(self, least: int, most: int) -> int:
        """With three significant bits, as the sides of weights mostly have."""
        size = self.any(least, most)
        unit = 1 << max(0, size.bit_length() - 3)
        return round(size / unit) * unit

    def layer(self) -> Row:
        tokens = self.any(1, 128) if self.random() < 0.25 else self.any(96, 8192)
        return Row(tokens, self.round(1024, 32768), self.round(768, 24576), layout_b="col")

    def input_gradient(self) -> Row:
        return replace(self.layer(), layout_b="row")

    def weight_gradient(self) -> Row:
        sides = self.round(768, 16384), self.round(768, 16384), self.any(128, 8192)
        return Row(*sides, layout_a="col", layout_b="row")

    def fused(self) -> Row:
        tall = Row(self.round(2048, 32768), self.round(512, 8192), self.round(128, 2048))
        row = self.layer() if self.random() < 0.7 else tall
        return replace(row, operation=self.choice(_FUSED), layout_b="col")

    def product(self) -> Row:
        m = self.choice((self.any, self.round))(1, 50000)
        sides = m, self.round(32, 8192), 32 * self.any(2, 256)
        layout_a = "col" if m > 4 and self.random() < 0.25 else "row"
        return Row(*sides, layout_a=layout_a, layout_b=self.choice(("row", "col")))

    def deep(self) -> Row:
        sides = self.round(4, 4096), self.round(64, 1024), 32 * self.any(256, 16384)
        layout_a, layout_b = self.choice((("row", "row"), ("row", "col"), ("col", "row")))
        return Row(*sides, layout_a=layout_a if sides[0] >= 64 else "row", layout_b=layout_b)

    def gram(self) -> Row:
        """A small and nearly square D, from a long sum."""
        layout_a, layout_b = self.choice((("row", "col"), ("row", "col"), ("col", "row")))
        m = self.round(64, 4096 if layout_a == "col" else 1024)
        sides = m, self.round(max(64, m // 6), min(1024, 2 * m)), 64 * self.round(192, 8192)
        return Row(*sides, layout_a=layout_a, layout_b=layout_b)

    def batched(self) -> Row:
        m, n, k = (self.round(64, 2048) for _ in range(3))
        return Row(m, n, k, self.round(4, 8192), layout_b=self.choice(("row", "col")))

    def heads(self) -> Row:
        """Attention's two products, in which n or k is the width of a head."""
        tokens, width, count = self.round(64, 4096), self.round(48, 256), self.round(16, 4096)
        scores = Row(tokens, tokens, width, count, layout_b="col")
        return self.choice((scores, Row(tokens, width, tokens, count, layout_b="row")))

    def cube(self) -> Row:
        return Row(self.round(256, 4096), self.round(256, 4096), self.round(256, 4096))

    def ragged(self) -> Row:
        k = self.any(256, 32768) if self.random() < 0.5 else self.round(256, 4096)
        sides = self.any(512, 12000), self.any(24, 50000), k
        return Row(*sides, layout_b=self.choice(("row", "col")))

    def any_kind(self) -> Row:
        return self.choice((self.product, self.product, self.cube, self.deep, self.batched))()


def drawn_rows(seed: int = 0) -> Iterator[Row]:
    """Problems for the stock operations, without end. Any first few of them are a fair sample."""
    sizes, of_quantised = _Sizes(seed), _Sizes(f"quantised {seed}")

    def bounded(draw: Callable[[], Row], slowness: int) -> Row:
        while True:
            row = draw()
            m, n, k, batch = row.m, row.n, row.k, row.batch
            is_short = m * n * k * batch * slowness < _MOST_MULTIPLY_ADDS
            # The slow elements are also wider, but at most eight times.
            if is_short and (m * k + k * n + m * n) * batch * min(slowness, 8) < _MOST_ELEMENTS:
                return row

    kinds = [sizes.layer, sizes.product, sizes.fused, sizes.layer, sizes.deep, sizes.input_gradient]
    kinds += [sizes.layer, sizes.ragged, sizes.fused, sizes.product, sizes.weight_gradient]
    kinds += [sizes.layer, sizes.batched, sizes.gram, sizes.fused, sizes.heads, sizes.gram]
    kinds += [sizes.fused]
    others = cycle(_OTHER_TYPES)
    while True:
        for kind in kinds:
            yield replace(bounded(kind, 1), element="bf16")
        for operation, element, math, layout, slowness in islice(others, 3):
            row = replace(bounded(sizes.any_kind, slowness), layout_a="row", layout_b=layout)
            yield replace(row, operation=operation, element=element, math=math)
        for operation, math in _QUANTISED:
            yield replace(bounded(of_quantised.layer, 1), operation=operation, math=math)
