"""Operands that repeat along the batch, the rows and the columns, and the results that they give.

Those repeat too, so the reference is computed for one period alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gemmary.bundle.records import MIRRORED, Kernel, contract_of, is_scaled
from gemmary.catalog.scales import before_rounding
from gemmary.epilogue.evaluation import Estimate, Winners
from gemmary.epilogue.names import NEIGHBOURS, Setting
from gemmary.epilogue.tree import AXES
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import Scale, shape_of_scales
from gemmary.profiler.arrays import Arrays
from gemmary.profiler.case import Case
from gemmary.profiler.codes import draw_pattern, quantized, storage_of
from gemmary.profiler.factors import Shape, exact_factors, random_factors, random_values, spread_for
from gemmary.profiler.reference import expected, product, shares_of_bound
from gemmary.runtime.packed import Packed, arrays_of, pack
from gemmary.runtime.quantized import Quantized

# Primes, so that no tile starts where another did in the pattern.
_PERIODS = {"batch": 7, "row": 67, "column": 71}
_MAX_STRIP_ELEMENTS = 2**22
_BLOCKS_IN_PERIOD = 3


class Filling:
    """One filling of a case's arrays, and what should come of it."""

    def __init__(
        self, case: Case, kernel: Kernel, generator: np.random.Generator, is_exact: bool
    ) -> None:
        self._case, self._kernel, self._elements = case, kernel, contract_of(kernel).elements
        row, epilogue = case.row, case.epilogue
        sums = epilogue.columns_per_output
        self._extents = {"batch": row.batch, "row": row.m, "column": row.n // sums}
        self._periods = {axis: min(n, _PERIODS[axis]) for axis, n in self._extents.items()}
        self._periods |= self._own_periods()
        self._shapes = {name: each.shape for name, each in epilogue.results.items()}
        batch, m, n = self._periods.values()
        batches, rows, columns = (np.arange(self._extents[a]) % p for a, p in self._periods.items())

        draw = exact_factors if is_exact else random_factors
        own = {name: (batch, batches) if case.batch_of(name) else (1, None) for name in "abd"}
        shapes = {"a": (own["a"][0], m, row.k), "b": (own["b"][0], row.k, n * sums)}
        places = {"a": (own["a"][1], rows, None), "b": (own["b"][1], None, self._in_b(columns))}
        if is_scaled(kernel):
            a, b = (self._fill_scaled(x, generator, is_exact, shapes[x], places[x]) for x in "ab")
        else:
            a, b = draw(generator, kernel, *shapes.values())
            self._fill("a", a, *places["a"])
            self._fill("b", b, *places["b"])
        a, b = (x.conj() if name in epilogue.conjugates else x for name, x in (("a", a), ("b", b)))
        self._acc = self._product(a, b, is_exact)

        self._inputs = {}
        for name, shape in epilogue.inputs.items():
            if name not in case.operands or shape == "scalar":
                continue
            sides = {"matrix": (own["d"][0], m, n), "per_row": (1, m, 1), "per_column": (1, 1, n)}
            self._inputs[name] = values = random_values(
                generator, sides[shape], self._elements[name]
            )
            if shape == "matrix":
                self._fill(name, values, own["d"][1], rows, columns)
            else:
                self._fill(name, values.ravel(), rows if shape == "per_row" else columns)

    def worst_shares(self) -> Iterator[float]:
        """Yields the largest error of each result, as a share of its bound.

        A result whose rows do not repeat yields one for each strip of rows.
        """
        case = self._case
        for name, shape in self._shapes.items():
            spans = self._spans(shape)
            result = {**case.operands, **case.outputs}[name]
            result = result.unpack() if isinstance(result, Packed) else result
            result = result.dequantize() if isinstance(result, Quantized) else result
            result = result if case.batch_of("d") else result[None]
            is_complex = bool(ELEMENTS[self._elements[name]].part)
            if self._kernel.triangle == MIRRORED and shape == "matrix":
                yield 0 if _is_hermitian(case.arrays, result, is_complex) else np.inf
            folded = [spans[axis] for axis in ("batch", *AXES[shape])]
            extremes = _extremes(case.arrays, result, folded, is_complex)

            has_rows = "row" in AXES[shape]
            height = (
                max(1, _MAX_STRIP_ELEMENTS // max(1, spans["column"])) if has_rows else spans["row"]
            )
            element = "f32" if self._kernel.scale_d and name == "out" else self._elements[name]
            # A block's scale depends on all its rows.
            height = spans["row"] if self._kernel.scale_d else height
            for first in range(0, spans["row"], height):
                rows = np.arange(first, min(first + height, spans["row"]))
                reference = self._expected(rows, np.arange(spans["column"]))[name]
                for actual in extremes:
                    strip = actual[:, rows] if has_rows else actual
                    yield float(shares_of_bound(strip, element, reference).max())

    def _product(self, a: Any, b: Any, is_exact: bool) -> Estimate:
        return product(self._kernel, a, b, is_exact)

    def _spans(self, shape: str) -> dict[str, int]:
        """How much of each axis the reference of a result of that shape must cover."""
        # A reduction needs all that it reduces, and an index does not repeat.
        whole = {*AXES["matrix"]} - {*AXES[shape]} | self._case.epilogue.counted_axes
        whole |= {*AXES["matrix"]} if self._kernel.triangle else set()
        return self._periods | {axis: n for axis, n in self._extents.items() if axis in whole}

    def _at(self, values: Any, rows: Any, columns: Any) -> Any:
        """Some rows and columns of the matrices that repeat a pattern."""
        return values.take(rows % values.shape[1], 1).take(columns % values.shape[2], 2)

    def _own_periods(self) -> dict[str, int]:
        """Scales repeat only with whole blocks, and the halves of B need not start on one."""
        a, b, extents = self._kernel.scale_a, self._kernel.scale_b, self._extents
        periods = {}
        if a and a.block[0] > 1:
            periods["row"] = min(extents["row"], _BLOCKS_IN_PERIOD * a.block[0])
        if b and b.block[1] > 1:
            is_paired = self._case.epilogue.columns_per_output > 1
            period = extents["column"] if is_paired else _BLOCKS_IN_PERIOD * b.block[1]
            periods["column"] = min(extents["column"], period)
        return periods

    def _expected(self, rows: Any, columns: Any) -> dict[str, Estimate | Winners]:
        of_b = self._in_b(columns % self._periods["column"])
        acc = Estimate(*(self._at(each, rows, of_b) for each in self._acc))
        case, row = self._case, self._case.row
        inputs = {name: self._at(each, rows, columns) for name, each in self._inputs.items()}
        output = ELEMENTS[before_rounding(self._kernel).output]
        setting = Setting(output, row.m, row.n, row.k, rows[:, None], columns)
        return expected(self._kernel, case.epilogue, acc, case.operands | inputs, setting)

    def _in_b(self, columns: Any) -> Any:
        """Where some of the pattern's columns lie in B's, which has them once for each sum."""
        names = self._case.epilogue.sum_names
        if names == NEIGHBOURS:
            return (2 * columns[:, None] + [0, 1]).ravel()
        return np.concatenate([columns + i * self._periods["column"] for i in range(len(names))])

    def _fill(self, name: str, pattern: Any, *places: Any) -> None:
        """Repeats the pattern through an operand. Along an axis of None it is whole already."""
        array = self._repeated(pattern, self._elements[name], places)
        operand = self._case.operands[name]
        array = array.reshape(operand.shape)
        if isinstance(operand, Packed):
            operand, array = operand.array, pack(array, operand.element, operand.layout).array
        operand[...] = array

    def _repeated(self, pattern: Any, element: str, places: Sequence[Any]) -> Any:
        array = self._case.arrays.from_numpy(pattern, element)
        for axis, each in enumerate(places):
            if each is not None and len(each) > array.shape[axis]:
                array = array[(*[slice(None)] * axis, each)]
        return array

    def _fill_scaled(
        self, name: str, generator: np.random.Generator, is_exact: bool, shape: Shape, places: Any
    ) -> Any:
        """Draws and fills an operand of a product that has scales, and returns its values."""
        scale, element = getattr(self._kernel, f"scale_{name}"), self._elements[name]
        size = None if is_exact else spread_for("f16", self._case.row.k)
        pattern = draw_pattern(generator, shape, element, scale or Scale((0, 0)), size)
        if scale is None:
            self._fill(name, pattern.codes, *places)
            return pattern.codes
        operand, blocks = self._case.operands[name], list(places)
        for axis, side in enumerate(scale.block, 1):
            if places[axis] is not None:
                blocks[axis] = places[axis][::side] // side if side else None
        counts = shape_of_scales(operand.shape, scale.block)
        codes = self._repeated(pattern.codes, storage_of(element), places).reshape(operand.shape)
        scales, zero_points = (
            None if each is None else self._repeated(each, stored, blocks).reshape(counts)
            for each, stored in ((pattern.scales, scale.element), (pattern.zero_points, element))
        )
        filled = quantized(codes, scales, zero_points, element, scale)
        for to, source in zip(arrays_of(operand), arrays_of(filled), strict=True):
            to[...] = source
        return pattern.values


def _is_hermitian(arrays: Arrays, result: Any, is_complex: bool) -> bool:
    """Whether it is so exactly. A NaN mirrors a NaN."""
    for part, sign in ((result.real, 1), (result.imag, -1)) if is_complex else ((result, 1),):
        values = arrays.widened(part)
        image = sign * values.swapaxes(-1, -2)
        if not ((values == image) | ((values != values) & (image != image))).all():
            return False
    return True


def _extremes(arrays: Arrays, result: Any, periods: Sequence[int], is_complex: bool) -> list[Any]:
    """The min and the max of the values at each place in the period. A NaN is both."""
    if is_complex:
        real, imag = (_extremes(arrays, x, periods, False) for x in (result.real, result.imag))
        return [x + 1j * y for x, y in zip(real, imag, strict=True)]

    def fold(array: Any, pick: Any) -> Any:
        for axis, period in enumerate(periods):
            if array.shape[axis] > period:
                lines = array.swapaxes(0, axis)
                picked = [pick(arrays.widened(lines[i::period]), 0) for i in range(period)]
                array = arrays.module.stack(picked).swapaxes(0, axis)
        return arrays.to_numpy(arrays.widened(array))

    return [fold(result, pick) for pick in (arrays.module.amin, arrays.module.amax)]
