"""Staging buffers: ordinary arrays, in the workspace, for planar pairs and lazy views."""

from collections.abc import Collection, Mapping

from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import COMPLEX_ELEMENTS, ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.lower.evaluator import Evaluator, Step
from gemmary.runtime.operands.arguments import IMAG
from gemmary.runtime.operands.problem import Problem, Tensor, merge_axes


def whole_elements(specs: Mapping[str, ArraySpec]) -> dict[str, str]:
    """Each operand's element, with a planar pair as one operand."""
    return {
        name: COMPLEX_ELEMENTS[spec.element] if name + IMAG in specs else spec.element
        for name, spec in specs.items()
        if not name.endswith(IMAG)
    }


class Staging:
    """Which of a call's operands pass through staging buffers, and where those lie."""

    def __init__(self, specs: Mapping[str, ArraySpec]) -> None:
        self._given, elements = specs, whole_elements(specs)
        self.specs = {name: specs[name] for name in elements}
        """As the kernels see them."""
        self.offsets: dict[str, int] = {}
        self.size = 0
        for name, element in elements.items():
            spec = specs[name]
            # The mainloops conjugate for themselves.
            is_lazy = spec.negated or (spec.conjugated and name not in ("a", "b"))
            if is_lazy or name + IMAG in specs:
                if ELEMENTS[spec.element].is_quantised:
                    message = f"{name} is a lazy negative of {spec.element}. Call resolve_neg()."
                    raise OperandError(Status.NOT_SUPPORTED, message)
                self.specs[name] = dense_spec(element, spec.shape, spec.is_column_major)
                self.offsets[name] = self.size
                self.size += round_up(max(1, spec.size) * ELEMENTS[element].size, 128)

    def surround(
        self,
        steps: list[Step],
        evaluator: Evaluator,
        results: Collection[str],
        updated: Collection[str],
    ) -> list[Step]:
        """The steps, between copies into the inputs' buffers and out of the results'.

        A result that is only `updated` goes both ways.
        """
        ways = [(name, name in results) for name in self.offsets]
        for name, is_result in ways + [(x, False) for x in self.offsets if x in updated]:
            buffer, offset = self.specs[name], self.offsets[name]
            ours, theirs = _planes("workspace", offset, buffer), _planes(name, 0, self._given[name])
            if name + IMAG in self._given:
                theirs += _planes(name + IMAG, 0, self._given[name + IMAG])
            sources, destinations = (ours, theirs) if is_result else (theirs, ours)
            planes = dict(zip(("from_real", "from_imag"), sources, strict=False))
            planes |= zip(("to_real", "to_imag"), destinations, strict=False)
            evaluate = evaluator.for_staging(ELEMENTS[buffer.element].real)
            copy, _, _ = evaluate(_copy(planes, buffer), 1, 0, 1, 1, "workspace", 0)
            steps = steps + copy if is_result else copy + steps
        return steps


def _planes(buffer: str, offset: int, spec: ArraySpec) -> list[Tensor]:
    """An array as real matrices: one, or two if it is complex."""
    element = ELEMENTS[spec.element]
    size = ELEMENTS[element.real].size
    strides = (0, 0, *(stride * element.size // size for stride in spec.strides))
    real = Tensor(buffer, offset, size, strides[2:-2], strides[-2], strides[-1], spec.negated)
    imag = real._replace(offset=offset + size, flipped=spec.negated != spec.conjugated)
    return [real, imag] if element.part else [real]


def _copy(planes: dict[str, Tensor], buffer: ArraySpec) -> Problem:
    """A copy that runs along the staging buffer's contiguous axis."""
    strides = {name: list(plane.batch_strides) for name, plane in planes.items()}
    batch, merged = merge_axes(list(buffer.shape[:-2]), strides)
    planes = {name: plane._replace(batch_strides=merged[name]) for name, plane in planes.items()}
    rows, columns = (1, 1, *buffer.shape)[-2:]
    if buffer.is_column_major:
        return Problem(columns, rows, 0, batch, {n: p.transposed() for n, p in planes.items()})
    return Problem(rows, columns, 0, batch, planes)
