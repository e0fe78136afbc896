"""How to compute one form of call: the launches, worked out once and then kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gemmary.bundle.records import Kernel, Signature
from gemmary.runtime.candidates import Candidate, candidates_for
from gemmary.runtime.composer import Composer
from gemmary.runtime.cost import estimate
from gemmary.runtime.device import Card
from gemmary.runtime.problem import describe_problem, result_shape
from gemmary.runtime.selection import operand_elements, select_kernels
from gemmary.runtime.steps import Clearing, Step
from gemmary.runtime.tiling import tile_problem
from gemmary.runtime.views import Form, result_form


@dataclass(frozen=True)
class Recipe:
    kernel: Kernel
    result: Form
    elements: Mapping[str, str]
    steps: tuple[Step | Clearing, ...] = ()
    notes: tuple[str, ...] = ()
    workspace_size: int = 0
    multiply_adds: int = 0
    """With the padding of tiles, and a least depth that stands for the epilogue."""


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
        logical = {name: form.logical() for name, form in forms.items()}
        shape = result_shape(logical["a"], logical["b"])
        kernels = select_kernels(kernels, logical, options)
        self._first, self._card = kernels[0], card
        layout = options.get("layout_d", self._first.layout_d)
        self._result = forms.get("out") or result_form(self._first.output, shape, layout)
        problem = describe_problem({**logical, "out": self._result.logical()}, signature.inputs)
        self._wanted_slices = slices = options.get("split_k_slices")
        self.candidates: list[Candidate] = []
        if self._result.size:
            self.candidates = candidates_for(kernels, problem, signature.symmetric, card, slices)

    def best(self) -> Recipe:
        if not self.candidates:
            elements = operand_elements(self._first)
            return Recipe(self._first, self._result, elements, notes=("The result is empty.",))
        return self.recipe(min(self.candidates, key=lambda each: estimate(each, self._card)))

    def recipe(self, candidate: Candidate) -> Recipe:
        kernel, problem = candidate.kernel, candidate.problem
        composer = Composer(candidate, self._card)
        padded = problem.size.ceil_div(kernel.tile) * kernel.tile
        return Recipe(
            kernel,
            self._result,
            operand_elements(kernel),
            tuple(composer.steps),
            tuple(self._notes(candidate)),
            composer.workspace_size,
            padded.mn.product() * max(padded.k, 256) * problem.batch_count,
        )

    def _notes(self, candidate: Candidate) -> Iterator[str]:
        kernel, count = candidate.kernel, len(self.candidates)
        if count > 1:
            yield f"The cost model chose {kernel.name}, out of {count} candidates."
        if candidate.transposed:
            yield "It computes the transposed problem."
        for field in candidate.repacked:
            name = candidate.problem.matrices[field.operand].buffer
            line = "row" if field.transposed == candidate.transposed else "column"
            yield (
                f"{name} is repacked on the device, since the kernel needs each {line} contiguous "
                f"and aligned to {field.alignment} bytes."
            )
        tiling = tile_problem(kernel, candidate.problem, self._card, candidate.slices)
        if tiling.streamed_tiles:
            yield f"It cuts {tiling.streamed_tiles} tiles into {tiling.stream_workers} even shares."
        elif tiling.slices > 1:
            yield f"K is cut into {tiling.slices} slices, by {kernel.split_k} split-K."
        if (self._wanted_slices or 0) > max(1, tiling.k_tiles):
            yield f"K has too few steps of {kernel.tile.k} for {self._wanted_slices} slices."
