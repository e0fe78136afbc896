"""How to compute one form of call: the launches, worked out once and then kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.tuning import Tuning
from gemmary.hardware.coords import GemmCoord
from gemmary.runtime.candidates import Candidate, candidates_for, transposes_by_design
from gemmary.runtime.composer import Composer
from gemmary.runtime.cost import cheapest
from gemmary.runtime.device import Card
from gemmary.runtime.problem import describe_problem, output_shape, result_shape
from gemmary.runtime.selection import operand_elements, select_kernels
from gemmary.runtime.stand_ins import StandIns, whole_elements
from gemmary.runtime.steps import Clearing, Step
from gemmary.runtime.tiling import tile_problem
from gemmary.runtime.views import Form, result_form


@dataclass(frozen=True)
class Recipe:
    kernel: Kernel
    results: Mapping[str, Form]
    """D, as `out`, and the other outputs."""
    elements: Mapping[str, str]
    steps: tuple[Step | Clearing, ...] = ()
    notes: tuple[str, ...] = ()
    workspace_size: int = 0
    stand_ins: Mapping[str, int] = field(default_factory=dict)
    """Where in the workspace they are."""
    multiply_adds: int = 0


def padded_work(size: GemmCoord, tile: GemmCoord) -> int:
    """Multiply-adds, with the padding of tiles, and a least depth that stands for the epilogue."""
    padded = size.ceil_div(tile) * tile
    return padded.mn.product() * max(padded.k, 256)


def choose_results(
    signature: Signature,
    kernels: Sequence[Kernel],
    forms: Mapping[str, Form],
    options: Mapping[str, Any],
) -> tuple[list[Kernel], dict[str, Form]]:
    """The kernels that suit a call, and the forms of its results. Sizes may be symbolic."""
    logical = {name: form.logical() for name, form in forms.items()}
    shape = result_shape(logical["a"], logical["b"], signature.halves)
    kernels = select_kernels(kernels, whole_elements(logical), options)
    elements, layout = operand_elements(kernels[0]), options.get("layout_d", kernels[0].layout_d)
    return kernels, {
        name: forms.get(name)
        or result_form(
            elements[name], output_shape(kind, shape), layout if kind == "matrix" else "row"
        )
        for name, kind in {"out": "matrix", **signature.outputs}.items()
    }


class Survey:
    """All the ways to compute one form of call."""

    def __init__(
        self,
        signature: Signature,
        kernels: Sequence[Kernel],
        forms: Mapping[str, Form],
        options: Mapping[str, Any],
        card: Card,
    ) -> None:
        kernels, self._results = choose_results(signature, kernels, forms, options)
        first, self._card = kernels[0], card
        self._stand_ins = StandIns({name: form.logical() for name, form in forms.items()})
        logical = dict(self._stand_ins.forms)
        logical |= {
            name: form.logical() for name, form in self._results.items() if name not in forms
        }
        problem = describe_problem(logical, signature)
        types = f"{first.element}*{first.element_b} {first.accumulator} {first.output} {first.math}"
        self.problem_name = f"{signature.name} {types} {problem}"
        """What a tuning file knows it by."""
        self._wanted_slices = slices = options.get("split_k_slices")
        self._is_empty = 0 in logical["out"].shape
        if self._is_empty:
            transposed = transposes_by_design(first)
            seen = problem.transposed() if transposed else problem
            self.candidates = [Candidate(first, seen, transposed, (), 1)]
        else:
            self.candidates = candidates_for(kernels, problem, signature.symmetric, card, slices)

    def tuned(self, tuning: Tuning) -> Candidate | None:
        """A choice whose kernel is gone, or that the call's options rule out, is ignored."""
        choice = tuning.choice_for(self._card.name, self.problem_name)
        wanted = choice and (choice.kernel, choice.transposed, choice.slices)
        return next(
            (c for c in self.candidates if (c.kernel.name, c.transposed, c.slices) == wanted), None
        )

    def best(self, tuning: Tuning) -> Recipe:
        if len(self.candidates) == 1:
            return self.recipe(self.candidates[0])
        if tuned := self.tuned(tuning):
            return self.recipe(tuned, "Tuning")
        return self.recipe(cheapest(self.candidates, self._card), "The cost model")

    def recipe(self, candidate: Candidate, chooser: str = "") -> Recipe:
        kernel, problem = candidate.kernel, candidate.problem
        stand_ins = self._stand_ins
        composer = Composer(candidate, self._card, stand_ins.size)
        inputs = stand_ins.forms.keys() - self._results.keys()
        steps = (
            *stand_ins.copies(kernel, inputs, inward=True),
            *composer.steps,
            *stand_ins.copies(kernel, self._results, inward=False),
        )
        return Recipe(
            kernel,
            self._results,
            operand_elements(kernel),
            steps,
            ("D is empty.",) if self._is_empty else tuple(self._notes(candidate, chooser)),
            composer.workspace_size,
            stand_ins.offsets,
            padded_work(problem.size, kernel.tile) * problem.batch_count,
        )

    def _notes(self, candidate: Candidate, chooser: str) -> Iterator[str]:
        kernel, count = candidate.kernel, len(self.candidates)
        if chooser:
            yield f"{chooser} chose {kernel.name}, out of {count} candidates."
        if candidate.transposed:
            yield "It computes the transposed problem."
        for name in self._stand_ins.offsets:
            yield f"{name} is a planar pair or a lazy view, so it passes through the workspace."
        for each in candidate.repacked:
            name = candidate.problem.matrices[each.operand].buffer
            if each.decomposed:
                yield f"{name} is decomposed into scaled f16 halves on the device."
                continue
            line = "row" if each.transposed == candidate.transposed else "column"
            yield (
                f"{name} is repacked on the device, since the kernel needs each {line} contiguous "
                f"and aligned to {each.alignment} bytes."
            )
        tiling = tile_problem(kernel, candidate.problem, self._card, candidate.slices)
        if tiling.streamed_tiles:
            yield f"It cuts {tiling.streamed_tiles} tiles into {tiling.stream_workers} even shares."
        elif tiling.slices > 1:
            yield f"K is cut into {tiling.slices} slices, by {kernel.split_k} split-K."
        if (self._wanted_slices or 0) > max(1, tiling.k_tiles):
            yield f"K has too few steps of {kernel.tile.k} for {self._wanted_slices} slices."
