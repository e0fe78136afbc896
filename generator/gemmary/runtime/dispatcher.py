"""Takes a call to its executable: from a cache, or else by checking, choosing and lowering it."""

import gc
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from gemmary.errors import OperandError, Status
from gemmary.runtime.arrays.libraries import NumPy, stream_handle
from gemmary.runtime.arrays.transfer import spec_of_copy
from gemmary.runtime.bind.convention import Convention
from gemmary.runtime.call import Call
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import Entry, read_arguments
from gemmary.runtime.operands.checks import check_operands
from gemmary.runtime.operands.rows import without_rows

T = TypeVar("T")

REMEMBERED_KEYS, _REMEMBERED_WEIGHTS = 8192, 1024

DISPATCHERS: "weakref.WeakValueDictionary[str, Dispatcher]" = weakref.WeakValueDictionary()
"""By name, which is how a traced graph knows its operation."""


class Dispatcher:
    """Calls the first of some operations that takes the arguments."""

    def __init__(self, name: str, tables: Sequence[KernelTable]) -> None:
        self.name, self.tables = name, tables
        self._executables: dict[object, Executable] = {}
        self._weights: dict[object, tuple[Call, Convention]] = {}
        """One call of each kind whose key differs from others' only in m."""
        self.derived: dict[str, Any] = {}
        """Its backward passes, which last as long as it does."""
        self.recorded: dict[object, Any] = {}
        """What autograd needs to know of its eager calls, by key."""
        DISPATCHERS[name] = self

    def call(self, given: Mapping[str, Any]) -> Any:
        (key, values, owners), stream = read_arguments(given), given.get("stream")
        executable = self._executables.get(key) or self.compile(key)
        named = None if stream is None else stream_handle(stream)
        return executable.run(given, values, owners, named)

    def executable(self, key: tuple[Entry, ...]) -> Executable:
        return self._executables.get(key) or self.compile(key)

    def compile(self, key: tuple[Entry, ...]) -> Executable:
        """Makes the executable for a key, loads it and remembers it."""
        weight, rows = without_rows(self.tables[0].signature, key) or (None, {})
        if known := self._weights.get(weight):
            call, convention = known[0].with_rows(rows), known[1]
        else:
            call = self.first(check_call, key)
            convention = Convention(call)
        executable = Executable(convention, call, lowered := call.lower(call.choose()))
        executable.load(lowered)
        # Copies go to whichever GPU is current, and the key does not say which that is.
        if not call.operands.originals:
            remember(self._executables, key, executable, REMEMBERED_KEYS)
            if weight and not known and call.takes_any_rows:
                remember(self._weights, weight, (call, convention), _REMEMBERED_WEIGHTS)
        # Left alone, the collector would go through some hundreds of new executables in one stall.
        if gc.isenabled() and gc.get_count()[1] > 1:
            gc.collect(1)
        return executable

    def first(self, attempt: Callable[..., T], *arguments: Any) -> T:
        """`attempt(table, *arguments)`, for the first table that does not refuse."""
        # Not the errors themselves, whose tracebacks would hold the caller's arrays in a cycle.
        refusals = []
        for table in self.tables:
            try:
                return attempt(table, *arguments)
            except OperandError as refusal:
                refusals.append(refusal.args)
        # An operation that took the types has the most to say about what is wrong.
        telling = (each for each in refusals if each[0] is not Status.INVALID_DATA_TYPE)
        raise OperandError(*next(telling, refusals[0]))


def check_call(table: KernelTable, key: tuple[Entry, ...]) -> Call:
    """The call with that key, as its device will see it."""
    operands = check_operands(table.signature, key)
    device, specs = table.open_device(operands.ordinal), operands.specs
    if operands.ordinal == HOST and not device.reads_host_memory:
        for name, _, reader, _, _ in operands.key:
            if name in specs and not isinstance(reader, NumPy):
                remedy = "Move it to the GPU, or pass NumPy arrays to be copied"
                raise OperandError(Status.NOT_SUPPORTED, f"{name} is on the CPU. {remedy}.")
        copies = {name: spec_of_copy(spec) for name, spec in specs.items()}
        operands = operands._replace(specs=copies, originals=specs)
    return Call(table, operands, device)
