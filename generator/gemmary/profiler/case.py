"""One set of random operands for an operation."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gemmary.bundle.records import Kernel, contract_of
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.profiler.arrays import Arrays, HostArrays
from gemmary.profiler.codes import random_quantized, room_for_codes
from gemmary.profiler.factors import spread_for
from gemmary.profiler.groups import group_sizes
from gemmary.profiler.workload import Row
from gemmary.runtime.operands.shapes import RowGroups, Shape
from gemmary.runtime.packed import arrays_of, pack


class Case:
    def __init__(
        self,
        row: Row,
        kernel: Kernel,
        epilogue: Epilogue,
        arrays: Arrays,
        with_c: bool = False,
        line_multiple: int = 1,
    ) -> None:
        """Draws the operands of `row`, and makes room for its results.

        `kernel` is any of the wanted variant. `with_c` also brings in alpha and beta.
        Rows or columns are spaced at a multiple of `line_multiple` elements.
        """
        self._line_multiple = line_multiple
        self.row, self.epilogue, self.arrays, self._kernel = row, epilogue, arrays, kernel
        self.sizes = group_sizes(row, kernel.cuts) if kernel.cuts else ()
        """Those of its groups, if it has any."""
        elements = contract_of(kernel).elements
        n, scale = row.n // epilogue.columns_per_output, spread_for(kernel.element, row.k)
        self.operands: dict[str, Any] = {}
        for name, sides, layout, scaled in (
            ("a", (row.m, row.k), row.layout_a or kernel.layout_a, kernel.scale_a),
            ("b", (row.k, row.n), row.layout_b or kernel.layout_b, kernel.scale_b),
        ):
            self.operands[name] = (
                random_quantized(arrays, (*self.batch_of(name), *sides), elements[name], scaled)
                if scaled
                else self._matrix(*sides, elements[name], layout, scale, name)
            )
        if kernel.cuts:
            self.operands["offsets"] = arrays.from_numpy(np.cumsum(self.sizes), "s32")
        if kernel.scale_d:
            whole = (*self.batch_of("d"), row.m, n)
            self.operands["out"] = room_for_codes(arrays, whole, kernel.output, kernel.scale_d)
        elif epilogue.d:
            self.operands["out"] = self._matrix(row.m, n, kernel.output, kernel.layout_d)
        for name, shape in epilogue.inputs.items():
            if shape == "scalar":
                scalars = {"alpha": 2, "beta": -1} if with_c else {"alpha": 1, "beta": 0}
                self.operands[name] = scalars.get(name, 3)
            elif shape != "matrix":
                length = row.m if shape == "per_row" else n
                self.operands[name] = arrays.random((length,), elements[name])
            elif name != "c" or with_c or row.beta or "beta" not in epilogue.inputs:
                self.operands[name] = self._matrix(row.m, n, elements[name], kernel.layout_d)

        if with_c and "alpha" in self.operands and ELEMENTS[elements["alpha"]].part:
            self.operands["alpha"] = 2 - 1j
        if "c" not in epilogue.inputs and "beta" in self.operands:
            self.operands["beta"] = 3
        self.operands |= {n: v for n in ("alpha", "beta") if (v := getattr(row, n)) is not None}
        of_d = Shape(self.batch_of("d"), row.m, n)
        of_d = RowGroups((row.batch,), row.m, n) if kernel.cuts == "rows" else of_d
        self.outputs = {
            name: arrays.random(of_d.of(each.shape), elements[name])
            if each.rule
            else self._matrix(row.m, n, elements[name], kernel.layout_d)
            for name, each in epilogue.outputs.items()
        }

    def batch_of(self, name: str) -> tuple[int, ...]:
        """The leading axes of `a`, of `b` or of `d`."""
        cuts = self._kernel.cuts
        has_batch = name == {"rows": "b", "k": "d"}[cuts] if cuts else self.row.batch > 1
        return (self.row.batch,) if has_batch else ()

    def arguments(self) -> dict[str, Any]:
        kernel = self._kernel
        choices = {"math": kernel.math, "accumulator": kernel.accumulator}
        asked = {"kernel": self.row.kernel, "split_k_slices": self.row.split_k_slices}
        asked = {name: value for name, value in asked.items() if value}
        return {**self.operands, "outputs": self.outputs, **choices, **asked}

    def traffic(self) -> int:
        """The bytes of all operands and results."""
        operands = *self.operands.values(), *self.outputs.values()
        return _bytes_in(operands) - self._unread_bytes()

    def factor_bytes(self) -> int:
        """Those of A and B that a call reads."""
        return _bytes_in(self.operands[name] for name in "ab") - self._unread_bytes()

    def _unread_bytes(self) -> int:
        """The weights of empty groups."""
        empty = self.sizes.count(0) if self._kernel.cuts == "rows" else 0
        return _bytes_in([self.operands["b"]]) // self.row.batch * empty

    def _matrix(
        self,
        rows: int,
        columns: int,
        element: str,
        layout: str,
        scale: float = 1.0,
        like: str = "d",
    ) -> Any:
        batch = self.batch_of(like)
        has_no_type = element == "c32" and isinstance(self.arrays, HostArrays)
        if LAYOUTS[layout].interleave > 1 or ELEMENTS[element].per_byte > 1 or has_no_type:
            values = self.arrays.random((*batch, rows, columns), element, scale)
            return pack(values, element, layout)
        along_rows = LAYOUTS[layout].along_rows
        lines, length = (rows, columns) if along_rows else (columns, rows)
        shape = (*batch, lines, round_up(length, self._line_multiple))
        array = self.arrays.random(shape, element, scale)[..., :length]
        return array if along_rows else array.swapaxes(-1, -2)


def _bytes_in(operands: Iterable[Any]) -> int:
    return sum(getattr(array, "nbytes", 0) for each in operands for array in arrays_of(each))
