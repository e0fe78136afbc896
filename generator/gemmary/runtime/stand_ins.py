"""Ordinary arrays, in the workspace, that stand in for planar pairs and lazy views."""

from collections.abc import Collection, Iterator, Mapping

from gemmary.bundle.records import Kernel, helpers_of
from gemmary.errors import OperandError, Status
from gemmary.hardware.coords import GemmCoord, MatrixCoord, ceil_div, round_up
from gemmary.hardware.elements import COMPLEX_ELEMENTS, ELEMENTS
from gemmary.runtime.matrix import Matrix
from gemmary.runtime.problem import Problem, merge_axes
from gemmary.runtime.steps import Step
from gemmary.runtime.tiling import Tiling
from gemmary.runtime.views import IMAG, REAL, Form, dense_form

_COLUMNS_PER_WARP = 128


def whole_elements(forms: Mapping[str, Form]) -> dict[str, str]:
    """Each operand's element, with a planar pair as one operand."""
    return {
        name: COMPLEX_ELEMENTS.get(form.element, "") if name + IMAG in forms else form.element
        for name, form in forms.items()
        if not name.endswith(IMAG)
    }


class StandIns:
    """A stand-in takes its operand's name. The caller's own array becomes `name.real`."""

    def __init__(self, forms: Mapping[str, Form]) -> None:
        self._given = forms
        self.forms = {name: form for name, form in forms.items() if not name.endswith(IMAG)}
        """As the kernels see them."""
        self.offsets: dict[str, int] = {}
        self.size = 0
        for name, element in whole_elements(forms).items():
            form, is_planar = forms[name], name + IMAG in forms
            # The mainloops conjugate for themselves.
            if is_planar or form.negated or (form.conjugated and name not in ("a", "b")):
                if ELEMENTS[form.element].is_quantised:
                    message = f"{name} is a lazy negative of {form.element}. Call resolve_neg()."
                    raise OperandError(Status.NOT_SUPPORTED, message)
                self.forms[name] = dense_form(element, form.shape, form.is_column_major)
                self.offsets[name] = self.size
                self.size += round_up(max(1, form.size) * ELEMENTS[element].size, 128)

    def copies(self, kernel: Kernel, names: Collection[str], inward: bool) -> Iterator[Step]:
        for name in self.offsets:
            if name in names and self.forms[name].size:
                theirs, ours = self._given_planes(name), _planes(name, self.forms[name])
                ends = {"from": theirs, "to": ours} if inward else {"from": ours, "to": theirs}
                planes = {
                    f"{end}_{part}": plane
                    for end, each in ends.items()
                    for part, plane in zip(("real", "imag"), each, strict=False)
                }
                yield from _copy(kernel, planes, self.forms[name])

    def _given_planes(self, name: str) -> list[Matrix]:
        planes = _planes(name + REAL, self._given[name])
        if name + IMAG in self._given:
            planes += _planes(name + IMAG, self._given[name + IMAG])
        return planes


def _planes(buffer: str, form: Form) -> list[Matrix]:
    element = ELEMENTS[form.element]
    rows, columns = (1, 1, *form.shape)[-2:]
    strides = [0, 0, *(stride * (2 if element.part else 1) for stride in form.strides)]
    batch_strides = tuple(strides[2:-2])
    real = Matrix(buffer, element.real, rows, columns, strides[-2], strides[-1], batch_strides)
    imag = real._replace(offset=real.element_size, flipped=form.negated != form.conjugated)
    return [real._replace(flipped=form.negated), imag][: 2 if element.part else 1]


def _copy(kernel: Kernel, planes: dict[str, Matrix], stand_in: Form) -> Iterator[Step]:
    strides = {name: plane.batch_strides for name, plane in planes.items()}
    batch, strides = merge_axes(list(stand_in.shape[:-2]), strides)
    for name, plane in planes.items():
        turned = plane.transposed() if stand_in.is_column_major else plane
        planes[name] = turned._replace(batch_strides=strides[name])
    first = planes["from_real"]
    program = helpers_of(kernel)[f"copy_planes_{8 * first.element_size}"]
    for part in Problem(GemmCoord(first.rows, first.columns, 0), batch, planes).launchable_parts():
        grid = MatrixCoord(first.rows, ceil_div(first.columns, _COLUMNS_PER_WARP))
        tiling = Tiling(grid, part.batch)
        yield Step(
            program, part, tiling.pack(), ceil_div(tiling.jobs, program.contract.threads // 32)
        )
