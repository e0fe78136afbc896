"""A call that has been checked and can be run many times."""

from collections.abc import Mapping
from typing import Any, cast

from gemmary.bundle.records import Kernel, Signature
from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arguments import Arguments, read_arguments
from gemmary.runtime.device import Device
from gemmary.runtime.frameworks import Framework, framework_of, stream_handle
from gemmary.runtime.packed import Packed, operand_view, unwrapped
from gemmary.runtime.recipe import Recipe
from gemmary.runtime.steps import pack_scalar
from gemmary.runtime.transfer import copies_on
from gemmary.runtime.views import HOST, IMAG, REAL, Form, Packing, View, byte_view, dense_form


class Plan:
    """Made by `Operation.plan`. It keeps its arrays alive, and reads them afresh on each run."""

    def __init__(
        self,
        signature: Signature,
        device: Device,
        recipe: Recipe,
        arguments: Arguments,
        stream: Any = None,
    ) -> None:
        self._signature, self._device, self._recipe = signature, device, recipe
        self._stream = None if stream is None else stream_handle(stream)
        self._adopt(arguments)

    @property
    def kernel(self) -> Kernel:
        """The kernel that computes the product."""
        return self._recipe.kernel

    @property
    def workspace_size(self) -> int:
        """Bytes of scratch memory that each run needs."""
        return self._recipe.workspace_size

    def explain(self) -> str:
        """What a run does, and why."""
        launches = [f"  {step}" for step in self._recipe.steps]
        return "\n".join(
            [
                f"{self._signature.name} on {self._device.card.name}: {self._signature.formula}",
                *self._recipe.notes,
                f"Workspace: {self.workspace_size} bytes. Launches: {len(launches)}",
                *dict.fromkeys(launches),
            ]
        )

    def update(self, **changes: Any) -> None:
        """Takes other scalars, or other arrays of the same elements, shapes and strides."""
        before = self._arguments
        given = before.operands | before.scalars
        outputs = {name: given.pop(name) for name in given.keys() & self._signature.outputs}
        if isinstance(changes.get("outputs"), Mapping):
            changes["outputs"] = {**outputs, **changes["outputs"]}
        after = read_arguments(self._signature, given | {"outputs": outputs} | changes)
        if after.options:
            raise _needs_new_plan(f"{', '.join(after.options)} cannot be updated")
        if type(self._framework) is not type(framework_of(unwrapped(after.arrays["a"]))):
            raise _needs_new_plan("a is another kind of array than was planned for")
        if after.ordinal != before.ordinal:
            raise _needs_new_plan("the arrays are on another device than was planned for")
        planned = {**self._recipe.results, **{n: v.form for n, v in before.views.items()}}
        for name in (before.views.keys() | after.views.keys()) - {"workspace"}:
            form = after.views[name].form if name in after.views else None
            if form != planned.get(name):
                raise _needs_new_plan(f"{name} is {form}, but {planned.get(name)} was planned for")
        self._adopt(after)

    def run(self, stream: Any = None) -> Any:
        """Queues the work and returns D, or `(D, outputs)`. Those that were not given are new."""
        operands, arrays, views, *_ = self._arguments
        ordinal = self._arguments.ordinal
        handle = self._stream if stream is None else stream_handle(stream)
        if handle is None:
            handle = self._framework.current_stream(ordinal)
        for name, form in self._recipe.results.items():
            if name not in arrays:
                result = {name: self._new_result(form, ordinal, handle)}
                operands, arrays = operands | result, arrays | result
                views = {**views, name: operand_view(name, arrays[name])}
        if ordinal == HOST and not self._device.reads_host_memory:
            with copies_on(self._device, arrays, views, self._written, handle) as copies:
                self._launch_with_workspace(copies, handle)
        else:
            self._launch_with_workspace(views, handle)
        if names := self._signature.outputs:
            return operands["out"], {name: operands[name] for name in names}
        return operands["out"]

    __call__ = run

    def _adopt(self, arguments: Arguments) -> None:
        if "workspace" in arguments.views:
            _check_workspace(arguments.views["workspace"], self.workspace_size)
        elements = self._recipe.elements
        scalars = {n: pack_scalar(n, value, elements[n]) for n, value in arguments.scalars.items()}
        self._arguments, self._scalars = arguments, scalars
        results = self._recipe.results
        self._written = [*results, *(n + IMAG for n in results if n + IMAG in arguments.views)]
        self._framework = cast(Framework, framework_of(unwrapped(arguments.arrays["a"])))

    def _new_result(self, form: Form, ordinal: int, stream: int) -> Any:
        element, shape, strides, _, packing, *_ = form
        if element == "c32" and not self._framework.has_c32:
            layout = "col" if form.is_column_major else "row"
            parts = Packing(element, layout, shape).storage_shape
            array = self._new_result(dense_form("f16", parts, layout == "col"), ordinal, stream)
            return Packed(array, shape, element, layout)
        if packing:
            array = self._framework.empty(shape, element, ordinal, stream)
            return Packed(array, packing.shape, element, packing.layout)
        if not strides or strides[-1] == 1:
            return self._framework.empty(shape, element, ordinal, stream)
        transposed = (*shape[:-2], shape[-1], shape[-2])
        return self._framework.empty(transposed, element, ordinal, stream).swapaxes(-1, -2)

    def _launch_with_workspace(self, views: Mapping[str, View], stream: int) -> None:
        """Each run takes its own, in stream order, so runs may overlap on other streams."""
        size, ordinal = self.workspace_size, self._arguments.ordinal
        if not size or "workspace" in views:
            self._launch(views, stream)
        elif self._framework.lends_scratch(ordinal, stream):
            scratch = self._framework.empty((size,), "u8", ordinal, stream)
            self._launch({**views, "workspace": operand_view("workspace", scratch)}, stream)
        else:
            with self._device.scratch(size, stream) as address:
                self._launch({**views, "workspace": byte_view(address, size)}, stream)

    def _launch(self, views: Mapping[str, View], stream: int) -> None:
        written = [*self._written, "workspace"]
        for name, offset in self._recipe.stand_ins.items():
            stand_in = byte_view(views["workspace"].address + offset, 0)
            views = {**views, name: stand_in, name + REAL: views[name]}
            written += [name + REAL] * (name in written)
        launches = [step.bind(self._device, views, self._scalars) for step in self._recipe.steps]
        self._device.run(launches, stream, views, written)


def _check_workspace(workspace: View, size: int) -> None:
    low, high = workspace.bounds()
    if high - low > workspace.form.size * ELEMENTS[workspace.form.element].size:
        raise OperandError(Status.INVALID_LAYOUT, "workspace has gaps. Pass a contiguous array.")
    if high - low < size:
        message = f"workspace has {high - low} bytes, but this call needs {size}."
        raise OperandError(Status.WORKSPACE_TOO_SMALL, message)
    if size and (low % 16 or low != workspace.address):
        message = "workspace must start on a multiple of 16 bytes, and run forwards."
        raise OperandError(Status.MISALIGNED_OPERAND, message)


def _needs_new_plan(cause: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, f"{cause}. Make a new plan.")
