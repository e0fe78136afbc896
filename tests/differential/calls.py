"""Draws a call of an operation, makes it, and compares its results with NumPy's."""

import json
from itertools import pairwise

import numpy as np
from hypothesis import note
from hypothesis import strategies as st

from differential.operands import Memory, binades, rounded, scaled, wide_factors
from differential.operations import BYTES
from gemmary.building import OnDemand
from gemmary.bundle.records import contract_of, is_scaled
from gemmary.catalog.scales import before_rounding
from gemmary.epilogue.evaluation import Winners
from gemmary.epilogue.names import HALVES, Setting
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.profiler.factors import exact_factors
from gemmary.profiler.reference import expected, product, shares_of_bound
from gemmary.runtime.operands.shapes import RowGroups, Shape
from quantised.drawn import quantised
from support import assert_rest_of_triangle, catalog_of, library_of, manifest_of

# Every range is under 100. Into a wider one Hypothesis mixes numbers from whichever modules have
# been imported, and a seed would then depend on the tests that ran before.
SEEDS = st.lists(st.integers(0, 63), min_size=4, max_size=4)
RAGGED = st.tuples(st.integers(0, 9), st.integers(1, 16)).map(lambda x: 16 * x[0] + x[1])
SIDES = RAGGED | st.sampled_from([1, 8, 16, 64, 72, 128, 136, 264])
DEPTHS = RAGGED | RAGGED.map(lambda k: 3 * k) | st.sampled_from([0, 16, 64, 128, 192, 320, 1024])
BATCHES = st.sampled_from([(), (), (), (1,), (3,), (2, 2), (2, 1, 2)])
SCALARS = [1, 1, 0, 2, -1, 100, 3000, 0.5, -0.3, 2 - 1j]


def check_operation(draw, drawn, device):
    """Returns the share of the first result's elements for which the reference decided a value."""
    source = OnDemand(catalog_of(manifest_of(json.dumps(drawn.fields)), drawn.target))
    epilogue = source.catalog.epilogues["op"]
    parsed = {**epilogue.let, "d": epilogue.d, **epilogue.outputs}
    assert {name: parsed[name] for name in drawn.trees} == drawn.trees

    operation = library_of(source, device, drawn.target)["op"]
    kernel = draw(st.sampled_from(operation.kernels))
    kind = {None: Call, "rows": CallCutByRows, "k": CallCutAlongK}[kernel.cuts]
    call = kind(draw, operation, kernel, epilogue, device)
    if is_scaled(call.kernel):
        return call.check(*call.quantised_factors(), is_exact=True)
    exact = exact_factors(call.generator, call.kernel, *call.shapes)
    wide = wide_factors(draw, call.generator, call.kernel, *call.shapes)
    return min(call.check(*exact, is_exact=True), call.check(*wide, is_exact=False))


class Call:
    """The sizes and options of a call, which can then be made on several sets of values."""

    def __init__(self, draw, operation, kernel, epilogue, device):
        self._draw, self._operation, self._epilogue = draw, operation, epilogue
        self._device, self.generator = device, np.random.default_rng(draw(SEEDS))
        self.kernel = kernel
        self._elements = contract_of(kernel).elements
        m, n, k = draw(SIDES), draw(SIDES), draw(DEPTHS)
        if is_scaled(kernel):
            k = max(1, k)
            # The manual's limit: the right half must start on a run of lines that share a scale.
            if kernel.scale_b.block[1] > 1 and kernel.operands == "straight":
                n = round_up(n, 128) if epilogue.sum_names == HALVES else n
        # The manual's limit: the right half must start aligned, and cannot be repacked.
        if epilogue.sum_names == HALVES and kernel.layout_b.startswith("col_interleaved"):
            n = round_up(n, kernel.alignment)
        m = n if kernel.triangle else m
        self._shape, of_a, of_b = self._batched(m, n, k)
        self._d = self._shape.of("matrix")
        self.shapes = (*of_a, m, k), (*of_b, k, n * epilogue.columns_per_output)
        self._options = {"kernel": kernel} if draw(st.booleans()) else {}
        if kernel.split_k != "none":
            self._options["split_k_slices"] = draw(st.sampled_from([None, 1, 2, 3, 7]))
        note(f"A {self.shapes[0]} by B {self.shapes[1]}")

    def _batched(self, m, n, k):
        """The product's shape, and A's and B's leading axes."""
        batch = self._draw(BATCHES)
        return Shape(batch, m, n), *self._draw(st.permutations([batch, self._broadcast(batch)]))

    def _indexed(self, a, b, memory):
        """The values to pass for A and B, and any indices that go with them."""
        return a, b, {}

    def quantised_factors(self):
        """A's values and B's, and those of the two that are a `Quantized`."""
        kernel, values, given = self.kernel, [], {}
        for name, shape, scale in zip(
            "ab", self.shapes, (kernel.scale_a, kernel.scale_b), strict=True
        ):
            element = self._elements[name]
            if scale:
                block, few = [side or None for side in scale.block], bool(kernel.element in BYTES)
                fields = element, shape, block, scale.zero_point, scale.element
                given[name], drawn = quantised(self._device, *fields, few=few)
            else:
                drawn = 1.0 * self.generator.integers(-2 * (element != "u8"), 3, shape)
            values.append(drawn)
        return *values, given

    def check(self, a, b, quantised=(), is_exact=False):
        kernel, epilogue, memory = self.kernel, self._epilogue, Memory(self._draw, self._device)
        of_a, of_b, arguments = self._indexed(a, b, memory)
        arguments.update(quantised)
        for name, values, layout in (("a", of_a, kernel.layout_a), ("b", of_b, kernel.layout_b)):
            arguments[name] = arguments.get(name) or memory.operand(
                values, self._elements[name], layout
            )
        arguments |= self._buffers(memory)
        is_real = not (ELEMENTS[kernel.element].part or quantised)
        if epilogue.sum_names == HALVES and is_real and self._draw(st.booleans()):
            halves = np.split(of_b, 2, axis=-1)
            arguments["b"] = tuple(
                memory.operand(x, kernel.element_b, kernel.layout_b) for x in halves
            )
        values = {}
        for name, shape in epilogue.inputs.items():
            values[name], arguments[name] = self._input(name, shape, memory, is_exact)
        buffers = {"out": arguments["out"], **arguments["outputs"]} if kernel.triangle else {}
        before = {name: memory.values(x).copy() for name, x in buffers.items() if x is not None}
        plan = self._operation.plan(**arguments, **self._options)
        note(plan.explain())
        results = plan.run()
        if epilogue.d:
            d, outputs = results if epilogue.outputs else (results, {})
            results = {"out": d, **outputs}
        memory.check_the_gaps()

        a, b = (x.conj() if name in epilogue.conjugates else x for name, x in (("a", a), ("b", b)))
        results = {name: memory.values(each) for name, each in results.items()}
        for name, output in epilogue.results.items():
            if kernel.triangle and not output.rule:
                assert_rest_of_triangle(kernel.triangle, results[name], before.get(name, 0))
        return self._compare(plan.kernel, results, a, b, values, is_exact)

    def _compare(self, kernel, results, a, b, values, is_exact, first_row=0):
        acc = product(kernel, a, b, is_exact)
        (m, n), (k, columns) = self._d[-2:], b.shape[-2:]
        places = np.ogrid[first_row : first_row + a.shape[-2], :n]
        setting = Setting(ELEMENTS[before_rounding(kernel).output], m, columns, k, *places)
        references = expected(kernel, self._epilogue, acc, values, setting)
        assert list(results) == list(references)
        for name, actual in results.items():
            reference = references[name]
            assert actual.shape == np.shape(reference.value)
            element = "f32" if kernel.scale_d and name == "out" else self._elements[name]
            shares = shares_of_bound(actual, element, reference)
            at = tuple(map(int, np.unravel_index(shares.argmax(), shares.shape)))
            assert shares[at] <= 1, (
                f"{name} is wrong in {(shares > 1).sum()} of {shares.size} places, on "
                f"{'exact' if is_exact else 'wide'} operands. At {at} it is {actual[at]}, and "
                f"should be {reference.value[at]}, give or take {reference[1][at]}."
            )
        first, *_ = references.values()
        if isinstance(first, Winners):
            return (first.allowed.sum(-1) == 1).mean()
        return min(1, np.isfinite(first.error).mean() * (2 if kernel.triangle else 1))

    def _broadcast(self, shape):
        """A shape that broadcasts to that one."""
        kept = (
            shape[self._draw(st.integers(0, len(shape))) :] if self._draw(st.booleans()) else shape
        )
        return tuple(self._draw(st.sampled_from([n, n, n, 1])) for n in kept)

    def _buffers(self, memory):
        """For some of the results. The call makes the others."""
        shapes = {name: each.shape for name, each in self._epilogue.results.items()}
        if self.kernel.scale_d:
            del shapes["out"]

        def is_needed(name, shape):
            is_vector = len(self._shape.of(shape)) < 2
            return is_vector and self._elements[name] == "c32" and self._device != "cuda"

        buffers = {
            name: memory.operand(
                scaled(self.generator, self._shape.of(shape), self._elements[name]),
                self._elements[name],
                self.kernel.layout_d if shape == "matrix" else "row",
                is_whole_matrix=shape == "matrix",
            )
            for name, shape in shapes.items()
            if self._draw(st.booleans()) or is_needed(name, shape)
        }
        return {"out": buffers.pop("out", None), "outputs": buffers}

    def _input(self, name, shape, memory, is_tame):
        """Its values, shaped to broadcast with D, and the argument that holds them."""
        draw, element = self._draw, self._elements[name]
        if shape == "scalar":
            value = np.array(draw(st.sampled_from([x for x in SCALARS if _holds(element, x)])))
            value = rounded(value + (0j if ELEMENTS[element].part else 0.0), element)
            is_number = ELEMENTS[element].part or draw(st.booleans())
            return value, value.item() if is_number else memory.operand(np.array(value), element)

        layout = self.kernel.layout_d if shape == "matrix" else "row"
        sides = self._shape.of(shape)
        if LAYOUTS[layout].interleave == 1 and draw(st.integers(0, 3)) == 3:
            sides = self._broadcast(sides[:-1]) + sides[-1:]
        is_wide = not is_tame and draw(st.booleans())
        exponents = self.generator.integers(*binades(element), sides, endpoint=True) * is_wide
        values = scaled(self.generator, sides, element, exponents)
        aligned = {"per_row": values[..., None], "per_column": values[..., None, :]}
        is_whole_matrix = shape == "matrix" and sides[-2:] == self._d[-2:]
        return aligned.get(shape, values), memory.operand(values, element, layout, is_whole_matrix)


class GroupedCall(Call):
    def _indices(self, values, memory):
        return memory.indices(np.array(values, self._draw(st.sampled_from([np.int32, np.int64]))))

    def _shuffled(self, array, axis, name, memory):
        """Maybe an array with its lines in another order, and the indices that undo that."""
        if self.kernel.scale_a or not self._draw(st.booleans()):
            return array, {}
        order = self.generator.permutation(array.shape[axis])
        return array.take(order.argsort(), axis), {name: self._indices(order, memory)}


class CallCutByRows(GroupedCall):
    """Every row is in a group, and every group has rows."""

    def _batched(self, m, n, k):
        groups = min(m, self._draw(st.integers(1, 4)))
        # The reference would not know a scale that several groups' rows share.
        groups = 1 if self.kernel.scale_d and self.kernel.scale_d.block[0] != 1 else groups
        self._ends = [*sorted(self.generator.permutation(m - 1)[: groups - 1] + 1), m]
        return RowGroups((groups,), m, n), (), (groups,)

    def _indexed(self, a, b, memory):
        a, gather = self._shuffled(a, 0, "gather", memory)
        return a, b, {"offsets": self._indices(self._ends, memory), **gather}

    def _compare(self, kernel, results, a, b, values, is_exact):
        decided, whole = [], (len(b), *self._d)
        for group, (start, end) in enumerate(pairwise([0, *self._ends])):
            rows, own = slice(start, end), {}
            for name, output in self._epilogue.results.items():
                if output.shape in ("matrix", "per_row"):
                    own[name] = results[name][rows]
                else:
                    own[name] = results[name][group] - start * output.rule.gives_index
            inputs = {
                name: np.broadcast_to(each, whole)[group, rows] if np.ndim(each) else each
                for name, each in values.items()
            }
            given = a[rows], b[group], inputs, is_exact, start
            decided.append(super()._compare(kernel, own, *given) * (end - start))
        return sum(decided) / len(a)


class CallCutAlongK(GroupedCall):
    def _batched(self, m, n, k):
        self._ends = np.sort(self.generator.integers(0, k + 1, self._draw(st.integers(1, 4))))
        return Shape((len(self._ends),), m, n), (), ()

    def _indexed(self, a, b, memory):
        a, scatter = self._shuffled(a, 1, "scatter", memory)
        b, gather = self._shuffled(b, 0, "gather", memory)
        return a, b, {"offsets": self._indices(self._ends, memory), **scatter, **gather}

    def _compare(self, kernel, results, a, b, values, is_exact):
        groups = np.searchsorted(self._ends, np.arange(len(b)), "right")
        is_own = groups == np.arange(len(self._ends))[:, None, None]
        a, b = np.where(is_own, a, 0), np.where(is_own.swapaxes(1, 2), b, 0)
        return super()._compare(kernel, results, a, b, values, is_exact)


def _holds(element, number):
    kind = ELEMENTS[element]
    if isinstance(number, complex):
        return bool(kind.part)
    return kind.lowest <= number <= kind.highest and (kind.is_float or isinstance(number, int))
