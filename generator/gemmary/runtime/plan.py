"""A call that has been checked and can be run many times."""

from collections.abc import Mapping
from typing import Any

from gemmary.bundle.records import Kernel, Signature
from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arguments import Arguments, read_arguments
from gemmary.runtime.device import Device, Launch, Zero
from gemmary.runtime.frameworks import framework_of, stream_handle
from gemmary.runtime.launcher import Launcher
from gemmary.runtime.packed import operand_view, unwrapped
from gemmary.runtime.recipe import Recipe
from gemmary.runtime.steps import pack_scalar
from gemmary.runtime.transfer import copies_on
from gemmary.runtime.views import HOST, View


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
        self._launches: list[Launch | Zero] | None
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
        if fixed := [*after.options, *changes.keys() & {"stream"}]:
            raise _needs_new_plan(f"{', '.join(fixed)} cannot be updated")
        if type(self._launcher.framework) is not type(framework_of(unwrapped(after.arrays["a"]))):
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
        launcher = self._launcher
        handle = self._stream if stream is None else stream_handle(stream)
        if not self._is_fixed:
            return self._run_afresh(handle)
        if self._launches is None:
            self._launches = launcher.bind(self._addresses, self._scalars)
        if handle is None:
            handle = launcher.framework.current_stream(launcher.ordinal)
        launcher.queue(self._launches, self._addresses, handle)
        return self._result(self._arguments.operands)

    __call__ = run

    def _adopt(self, arguments: Arguments) -> None:
        if "workspace" in arguments.views:
            _check_workspace(arguments.views["workspace"], self.workspace_size)
        elements, device = self._recipe.elements, self._device
        self._scalars = {n: pack_scalar(n, v, elements[n]) for n, v in arguments.scalars.items()}
        self._arguments = arguments
        self._addresses = {name: view.address for name, view in arguments.views.items()}
        arrays = [unwrapped(array) for array in arguments.arrays.values()]
        framework = framework_of(unwrapped(arguments.arrays["a"]))
        self._launcher = launcher = Launcher(device, self._recipe, framework, arguments.views)
        self._is_copied = arguments.ordinal == HOST and not device.reads_host_memory
        # Arrays that may be in use on some other stream.
        self._visitors = [
            array
            for array in arrays
            if arguments.ordinal != HOST
            and (framework.is_foreign or framework_of(array) is not framework)
        ]
        self._is_direct = not (self._is_copied or self._visitors)
        self._is_fixed = self._is_direct and not (launcher.missing or launcher.needs_workspace)
        self._launches = None

    def _can_be_repeated(self) -> bool:
        """Whether a shortcut would need nothing but plain arrays of its framework."""
        forms = self._launcher.missing.values()
        return self._is_direct and not any(form.packing or form.element == "c32" for form in forms)

    def _run_afresh(self, stream: int | None) -> Any:
        launcher, (operands, arrays, views, *_) = self._launcher, self._arguments
        if stream is None:
            stream = launcher.framework.stream_of(unwrapped(arrays["a"]), launcher.ordinal) or 0
        new = {name: launcher.new_result(form, stream) for name, form in launcher.missing.items()}
        if self._is_copied:
            views = views | {name: operand_view(name, array) for name, array in new.items()}
            with copies_on(self._device, arrays | new, views, launcher.written, stream) as copies:
                launcher.run(copies, self._scalars, stream)
        else:
            made = {
                name: launcher.framework.address(unwrapped(array)) for name, array in new.items()
            }
            others = self._await_visitors(stream)
            if new and launcher.framework.is_foreign:
                others.add(0)
            launcher.run(self._addresses | made, self._scalars, stream)
            for other in others:
                self._device.order(stream, other)
        return self._result(operands | new)

    def _await_visitors(self, stream: int) -> set[int]:
        """Returns the streams that should wait in their turn."""
        others = set()
        # A graph cannot wait for work outside it.
        for array in (
            self._visitors if self._visitors and not self._device.is_capturing(stream) else ()
        ):
            framework = framework_of(array)
            if (other := framework.stream_of(array, self._launcher.ordinal)) is None:
                framework.hand_over(array, stream)
            else:
                others.add(other)
        for other in others:
            self._device.order(other, stream)
        return others

    def _result(self, operands: Mapping[str, Any]) -> Any:
        if names := self._signature.outputs:
            return operands["out"], {name: operands[name] for name in names}
        return operands["out"]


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
