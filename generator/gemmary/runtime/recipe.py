"""How to compute one form of call: the launches, worked out once and then kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gemmary.bundle.records import Kernel, Signature, product_of
from gemmary.errors import OperandError, Status
from gemmary.runtime.candidates import Candidate, candidates_for
from gemmary.runtime.cost import estimate
from gemmary.runtime.device import Card
from gemmary.runtime.problem import describe_problem, result_shape
from gemmary.runtime.selection import operand_elements, select_kernels
from gemmary.runtime.steps import Step
from gemmary.runtime.tiling import tile_problem
from gemmary.runtime.views import Form, result_form

_MOST_BLOCKS = 2**31 - 2**16


@dataclass(frozen=True)
class Recipe:
    kernel: Kernel
    result: Form
    elements: Mapping[str, str]
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    workspace_size: int = 0
    multiply_adds: int = 0
    """With the padding of tiles, and a least depth that stands for the epilogue."""


def compose(
    signature: Signature,
    kernels: Sequence[Kernel],
    forms: Mapping[str, Form],
    options: Mapping[str, Any],
    card: Card,
) -> Recipe:
    out = forms.get("out")
    forms = {name: form.logical() for name, form in forms.items()}
    shape = result_shape(forms["a"], forms["b"])
    kernels = select_kernels(kernels, forms, options)
    layout = options.get("layout_d", kernels[0].layout_d)
    result = out or result_form(kernels[0].output, shape, layout)
    problem = describe_problem({**forms, "out": result.logical()}, signature.inputs)
    elements = operand_elements(kernels[0])
    if options.get("split_k_slices", 1) > 1:
        raise OperandError(Status.NOT_SUPPORTED, f"{signature.name} has no split-K kernel.")
    if result.size == 0:
        return Recipe(kernels[0], result, elements, notes=("The result is empty.",))

    candidates = candidates_for(kernels, problem, signature.symmetric)
    best = min(candidates, key=lambda candidate: estimate(candidate, card))
    notes = ["It computes the transposed problem."] if best.transposed else []
    padded = best.problem.size.ceil_div(best.kernel.tile) * best.kernel.tile
    multiply_adds = padded.mn.product() * max(padded.k, 256) * problem.batch_count
    return Recipe(
        best.kernel, result, elements, tuple(_steps(best, card)), tuple(notes), 0, multiply_adds
    )


def _steps(candidate: Candidate, card: Card) -> Iterator[Step]:
    program = product_of(candidate.kernel)
    cluster_blocks = program.contract.cluster_blocks
    for part in candidate.problem.launchable_parts():
        tiling = tile_problem(candidate.kernel, part, card)
        blocks = tiling.jobs * cluster_blocks
        if blocks > _MOST_BLOCKS:
            message = (
                f"The problem has {blocks} tiles, and a launch takes {_MOST_BLOCKS}. Split it."
            )
            raise OperandError(Status.NOT_SUPPORTED, message)
        yield Step(program, part, blocks, cluster_blocks, {"tiling": tiling.pack()})
