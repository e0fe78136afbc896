"""An executable, with the arrays that it runs on."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmary.bundle.records import Kernel, contract_of
from gemmary.errors import OperandError, invalid
from gemmary.hardware.coords import ceil_div
from gemmary.runtime.arrays.libraries import stream_handle
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.bind.convention import Convention
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.executable import Executable
from gemmary.runtime.lower.evaluator import Clear
from gemmary.runtime.operands.arguments import OPTIONS, Entry, output_buffers, read_arguments
from gemmary.runtime.operands.checks import check_operands


class Plan:
    """A call that has been checked, and can be run many times. Made by `Operation.plan`.

    It keeps its arrays alive, and reads them afresh on each run.
    """

    def __init__(self, table: KernelTable, given: Mapping[str, Any], choice: Any = None) -> None:
        stream, self._table, self._choice = given.get("stream"), table, choice
        self._stream = None if stream is None else stream_handle(stream)
        self._key: tuple[Entry, ...] = ()
        self._adopt(given)

    @property
    def kernel(self) -> Kernel:
        """The kernel that computes the product."""
        return self._lowered.choice.kernel

    @property
    def workspace_size(self) -> int:
        """Bytes of scratch memory that each run needs."""
        return self._lowered.workspace_size

    def explain(self) -> str:
        """What a run does, and why."""
        call, launches = self._call, []
        for step, launch in zip(self._lowered.steps, self._executable.image.launches, strict=True):
            if isinstance(step, Clear):
                what = "counters" if step.buffer == "workspace" else step.buffer
                launches.append(f"  zero {step.size} bytes of {what}")
            else:
                launches.append(f"  {step.program.name}: {launch[1]} blocks")
        title = f"{call.signature.name} on {call.device.properties.name}: {call.signature.formula}"
        reasons = ["D is empty."] if call.problem.is_empty else self._reasons()
        sizes = f"Workspace: {self.workspace_size} bytes. Launches: {len(launches)}"
        return "\n".join([title, *reasons, sizes, *dict.fromkeys(launches)])

    def _reasons(self) -> Iterator[str]:
        call, (kernel, transposed, _, _, chooser) = self._call, self._lowered.choice
        if "kernel" in call.operands.options and chooser != "Tuning":
            chooser = "The call"
        yield f"{chooser} chose {kernel.name}, for {call.problem}."
        if transposed:
            yield "It computes the transposed problem."
        for name in call.staging.offsets:
            yield f"{name} is a planar pair or a lazy view, so it passes through the workspace."
        yield from (note.worded(transposed) for note in self._lowered.notes if note)
        slices = call.operands.options.get("split_k_slices", 1)
        if slices > max(1, ceil_div(call.problem.k, contract_of(kernel).traits.tile_depth)):
            yield f"K has too few steps of {kernel.tile.k} for {slices} slices."

    def update(self, **changes: Any) -> None:
        """Takes other scalars, or other arrays of the same elements, shapes and strides."""
        for name, value in changes.items():
            if name == "stream" or (name in OPTIONS and value is not None):
                raise _needs_new_plan(f"{name} cannot be updated")
        given = self._given | {name: v for name, v in changes.items() if name not in OPTIONS}
        if changes.get("outputs") is not None:
            given["outputs"] = {**self._given["outputs"], **output_buffers(changes["outputs"])}
        self._adopt(given)

    def run(self, stream: Any = None) -> Any:
        """Queues the work and returns what a call would. Results that were not given are new."""
        # A tensor moves when its layer is converted, and a DLPack array may be a new one each time.
        for adapter, address, owner in self._arrays:
            if adapter.address(owner) != address:
                self._adopt(self._given)
                break
        handle = self._stream if stream is None else stream_handle(stream)
        return self._executable.run(self._given, self._values.copy(), self._owners, handle)

    __call__ = run

    def _adopt(self, given: Mapping[str, Any]) -> None:
        """Takes on some arguments, or refuses them and stays as it was."""
        key, values, owners = read_arguments(given)
        if key != self._key:
            if self._key:
                self._check_same(key)
            call = check_call(self._table, key)
            lowered = call.lower(self._choice or call.choose())
            executable = Executable(Convention(call), call, lowered)
            executable.check(values)
            executable.load(lowered)
            self._key, self._call, self._lowered, self._executable = key, call, lowered, executable
        self._executable.check(values)
        self._values, self._owners = values, owners
        self._given = {**given, "outputs": dict(given.get("outputs") or {})}
        self._arrays: Any = [(e[2], values[i], owners[i]) for i, e in enumerate(key) if e[2]]
        # While its memory is held, no other array can take an address and pass for it.
        self._pins = [adapter.pin(owner) for adapter, _, owner in self._arrays]

    def _check_same(self, key: tuple[Entry, ...]) -> None:
        """Refuses arrays that the plan's launches do not suit."""
        before, after = self._call.operands, check_operands(self._call.signature, key)
        if key[0][2] is not self._key[0][2]:
            raise _needs_new_plan("a is another kind of array than was planned for")
        if after.ordinal != before.ordinal:
            raise _needs_new_plan("the arrays are on another device than was planned for")
        given = before.originals or before.specs
        for name in (given.keys() | after.specs.keys()) - {"workspace"}:
            specs = after.specs.get(name), (self._call.results | given).get(name)
            new, old = (each and each._replace(ordinal=0, writable=True) for each in specs)
            if new != old:
                cause = f"{name} is {_unlike(new, old)}, but {_unlike(old, new)} was planned for"
                raise _needs_new_plan(cause)


def _unlike(spec: ArraySpec | None, other: ArraySpec | None) -> str:
    """Words for what sets one array apart from another."""
    if spec is None or other is None:
        return "an array" if spec else "nothing"
    facts = zip(spec._fields, spec, other, strict=True)
    return "an array with " + " and ".join(f"{name} {x}" for name, x, y in facts if x != y)


def _needs_new_plan(cause: str) -> OperandError:
    return invalid(f"{cause}. Make a new plan.")
