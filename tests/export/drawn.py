"""A drawn call of an exported function, both as Python's keywords and as C's members."""

import itertools
import math

from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS


class Unallocated:
    """An array on the stand-in's GPU. No kernel runs there, so it needs no memory."""

    def __init__(self, element, shape, strides, address):
        size = ELEMENTS[element].size
        self.__cuda_array_interface__ = {
            "typestr": ELEMENTS[element].dtype.name,
            "shape": shape,
            "strides": [stride * size for stride in strides],
            "data": (address, False),
        }


class Drawn:
    """With no `rng`, it has only the dense arrays that a workload's row stands for."""

    def __init__(self, function, row, rng=None):
        signature, self._function, self._row, self._rng = function.signature, function, row, rng
        self._addresses = itertools.count(2**41, 2**41)
        (m, n, k), cuts = (row.m, row.n, row.k), function.cuts
        self.members = {"m": m, "n": n, "k": k, "groups" if cuts else "batch": row.batch}
        self.keywords = {x: function.fields[x] for x in ("accumulator", "output", "math")}
        self.keywords["outputs"] = {}
        gathered, scattered = self._indices(k if cuts == "k" else m) if cuts else (None, None)
        of_a = (gathered, k) if cuts == "rows" else (m, scattered if cuts else k)
        self._add("a", "a", of_a, not cuts, row.layout_a)
        self._add("b", "b", (gathered if cuts == "k" else k, n), cuts != "k", row.layout_b)
        n //= signature.columns_per_output
        sides = {"matrix": (m, n), "per_row": (m,), "per_column": (n,), "scalar": ()}
        for name, kind in (*signature.results.items(), *signature.inputs.items()):
            has_batch = cuts != "rows" or kind in ("per_column", "scalar")
            if name == "out":
                own = (scattered, n) if cuts == "rows" else (m, n)
                self._add(name, "d", own, has_batch, function.kernels[0].layout_d)
            elif name in signature.outputs:
                self._add(name, f"out_{name}", sides[kind], has_batch, function.kernels[0].layout_d)
            elif kind != "scalar" and (name != "c" or self._perhaps()):
                self._add(name, f"in_{name}", sides[kind], has_batch)
        for name in (name for name, kind in signature.inputs.items() if kind == "scalar"):
            self._add_number(name)

    def _perhaps(self, share=0.5):
        return self._rng is not None and self._rng.random() < share

    def _indices(self, count):
        """Returns how many lines each of gather and scatter chooses among."""
        address = self.members["offsets"] = next(self._addresses)
        self.keywords["offsets"] = Unallocated("s32", (self._row.batch,), (1,), address)
        bounds = []
        for name in ("gather", "scatter"):
            is_given = count and self._perhaps()
            bounds.append(count + 3 if is_given else count)
            if is_given:
                address = next(self._addresses)
                self.keywords[name] = Unallocated("s32", (count,), (1,), address)
                self.members[name] = address, count + 3
        return bounds

    def _add(self, name, member, sides, has_batch, layout="row"):
        element, is_written = (
            self._function.elements[name],
            name in self._function.signature.results,
        )
        padding = self._rng.choice([1, 8, 64]) if self._perhaps(0.3) else 0
        strides = (1,) * len(sides)
        if len(sides) == 2 and (layout == "col") != self._perhaps(0.25):
            strides = 1, max(1, sides[0]) + int(padding)
        elif len(sides) == 2:
            step = 1 + self._perhaps(0.1)
            strides = step * (max(1, sides[1]) + int(padding)), step
        step = max(1, *(x * s for x, s in zip(sides, strides, strict=True)), 1) + self._perhaps(0.2)
        # Python takes a batch from A or B alone, and C from its own member.
        if not is_written and name != "a" and not self._function.cuts and self._perhaps():
            step = 0
        address = next(self._addresses) + ELEMENTS[element].size * self._perhaps(0.2)
        is_batch = has_batch and (self._row.batch > 1 or self._function.cuts)
        shape, own = ((self._row.batch, *sides), (step, *strides)) if is_batch else (sides, strides)
        place = self.keywords["outputs"] if member.startswith("out_") else self.keywords
        place[name] = Unallocated(element, shape, own, address)
        self.members[member] = address, *(strides if len(sides) == 2 else ()), step

    def _add_number(self, name):
        element, is_unused = (
            self._function.elements[name],
            name == "beta" and "c" not in self.keywords,
        )
        if not is_unused and self._perhaps(0.3):
            address = self.members[f"device_{name}"] = next(self._addresses)
            self.keywords[name] = Unallocated(element, (), (), address)
        elif ELEMENTS[element].part:
            self.keywords[name] = number = 0 if is_unused else 2 - 3j
            self.members[f"in_{name}"] = number.real, number.imag
        else:
            self.keywords[name] = self.members[f"in_{name}"] = 0 if is_unused else 3


def drawn_sides(function, rng):
    """An m, n, k and batch, from nothing to thousands."""
    sides = [int(math.exp(each)) - 1 for each in rng.uniform(0, 10, 3)]
    m, n, k = (round_up(each, 16) if rng.random() < 0.4 else each for each in sides)
    n = m if function.signature.triangle else n
    return m, n * function.signature.columns_per_output, k, int(rng.choice([1, 1, 2, 7]))
