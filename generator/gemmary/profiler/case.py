"""One set of random operands for an operation, and the check of its result."""

from typing import Any

import numpy as np

from gemmary.bundle.records import Kernel
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.profiler.arrays import Arrays, HostArrays
from gemmary.profiler.reference import expected, in_range, share_of_bound
from gemmary.profiler.workload import Row
from gemmary.runtime.packed import Packed, pack, unwrapped
from gemmary.runtime.problem import output_shape
from gemmary.runtime.selection import operand_elements

_MOST_CHECKED_WHOLE = 2**28
_SAMPLE_SPACING = 32
_SAMPLED_BATCHES = 8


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
        """`kernel` is any of the wanted variant. `with_c` also brings in alpha and beta.

        Rows or columns are spaced at a multiple of `line_multiple` elements.
        """
        self._line_multiple = line_multiple
        self._row, self._kernel, self._epilogue, self._arrays = row, kernel, epilogue, arrays
        self._batch = (row.batch,) if row.batch > 1 else ()
        elements = operand_elements(kernel)
        self._n = n = row.n // epilogue.halves
        # Sums near 1 stay inside f16, and where activations bend.
        scale = 1.0 if ELEMENTS[kernel.element].is_quantised else max(1, row.k) ** -0.25
        self.operands: dict[str, Any] = {
            "a": self._matrix(row.m, row.k, kernel.element, row.layout_a or kernel.layout_a, scale),
            "b": self._matrix(
                row.k, row.n, kernel.element_b, row.layout_b or kernel.layout_b, scale
            ),
            "out": self._matrix(row.m, n, kernel.output, kernel.layout_d),
        }
        for name, shape in epilogue.inputs.items():
            if shape == "scalar":
                self.operands[name] = {"alpha": (1, 2), "beta": (0, -1)}.get(name, (3, 3))[with_c]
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
        self.outputs = {
            name: arrays.random(output_shape(each.shape, (*self._batch, row.m, n)), elements[name])
            if each.rule
            else self._matrix(row.m, n, elements[name], kernel.layout_d)
            for name, each in epilogue.outputs.items()
        }

    def arguments(self) -> dict[str, Any]:
        kernel = self._kernel
        choices = {"math": kernel.math, "accumulator": kernel.accumulator}
        asked = {"kernel": self._row.kernel, "split_k_slices": self._row.split_k_slices}
        asked = {name: value for name, value in asked.items() if value}
        return {**self.operands, "outputs": self.outputs, **choices, **asked}

    def traffic(self) -> int:
        arrays = map(unwrapped, (*self.operands.values(), *self.outputs.values()))
        return sum(getattr(array, "nbytes", 0) for array in arrays)

    def error(self, kernel: Kernel | None = None) -> float:
        """The worst error in any output, as a share of its bound for the kernel that ran.

        A large result is checked at one place in every 32 by 32 block, and along its last edges.
        """
        shapes = {"out": "matrix"} | {n: each.shape for n, each in self._epilogue.outputs.items()}
        return max(
            self._error_in(name, shape, kernel or self._kernel) for name, shape in shapes.items()
        )

    def _error_in(self, output: str, kind: str, kernel: Kernel) -> float:
        row = self._row
        whole = row.m * row.n * (row.k + 64) * row.batch <= _MOST_CHECKED_WHOLE
        # A reduction needs all of what it reduces.
        rows, columns = (
            _sample(extent, 1 if whole or kind not in ("matrix", kept) else _SAMPLE_SPACING)
            for extent, kept in ((row.m, "per_row"), (self._n, "per_column"))
        )
        batches = _sample(row.batch, 1 if whole else -(-row.batch // _SAMPLED_BATCHES))

        def sampled(array: Any, *axes: Any, batched: bool = True) -> Any:
            array = array.unpack() if isinstance(array, Packed) else array
            array = array[batches] if self._batch and batched else array
            for after, places in enumerate(reversed(axes)):
                array = array[(..., places, *[slice(None)] * after)]
            return self._arrays.to_numpy(array)

        axes = {
            "matrix": (rows, columns),
            "per_row": (rows,),
            "per_column": (columns,),
            "scalar": (),
        }
        of_b = np.arange(row.n).reshape(-1, self._n)[:, columns].ravel().tolist()
        values = {
            "row": np.arange(float(row.m))[rows, None],
            "column": np.arange(float(self._n))[columns],
            "a": sampled(self.operands["a"], rows, slice(None)),
            "b": sampled(self.operands["b"], of_b),
        }
        for name in self._epilogue.conjugates:
            values[name] = values[name].conj()
        for name in self.operands.keys() & self._epilogue.inputs.keys():
            array, shape = self.operands[name], self._epilogue.inputs[name]
            if shape != "scalar":
                array = sampled(array, *axes[shape], batched=shape == "matrix")
            values[name] = array[:, None] if shape == "per_row" else np.float64(1) * array
        actual = sampled({**self.operands, **self.outputs}[output], *axes[kind])
        actual = in_range(actual, operand_elements(self._kernel)[output])
        return share_of_bound(actual, expected(kernel, self._epilogue, values)[output])

    def _matrix(
        self, rows: int, columns: int, element: str, layout: str, scale: float = 1.0
    ) -> Any:
        has_no_type = element == "c32" and isinstance(self._arrays, HostArrays)
        if LAYOUTS[layout].interleave > 1 or ELEMENTS[element].per_byte > 1 or has_no_type:
            values = self._arrays.random((*self._batch, rows, columns), element, scale)
            return pack(values, element, layout)
        along_rows = LAYOUTS[layout].along_rows
        lines, length = (rows, columns) if along_rows else (columns, rows)
        shape = (*self._batch, lines, round_up(length, self._line_multiple))
        array = self._arrays.random(shape, element, scale)[..., :length]
        return array if along_rows else array.swapaxes(-1, -2)


def _sample(extent: int, spacing: int) -> Any:
    if spacing == 1:
        return slice(None)
    starts = np.arange(0, extent, spacing)
    places = starts + np.random.default_rng(extent).integers(0, spacing, len(starts))
    return sorted({*np.minimum(places, extent - 1).tolist(), extent - 1})
