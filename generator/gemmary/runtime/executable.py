"""The one path that runs a call, whether it is new, repeated or planned."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from gemmary.bundle.records import MIRRORED, Signature
from gemmary.errors import invalid
from gemmary.runtime.arrays.spec import ArraySpec, overlap
from gemmary.runtime.arrays.transfer import borrowed, copies_on
from gemmary.runtime.bind.binding import Binding, lay_out
from gemmary.runtime.bind.convention import Convention, pack_scalar
from gemmary.runtime.call import Call, Lowered
from gemmary.runtime.devices.device import HOST, Device, Region
from gemmary.runtime.operands.arguments import IMAG
from gemmary.runtime.operands.checks import check_workspace
from gemmary.runtime.packed import as_pairs, wrapped


class Executable:
    """All that a cache key decides. It holds no array, so it serves every call with that key."""

    def __init__(self, convention: Convention, call: Call, lowered: Lowered) -> None:
        self._convention, operands, size = convention, call.operands, lowered.workspace_size
        adapter = convention.adapter
        call.admit(lowered.choice)
        self._given = given = operands.originals or operands.specs
        new = [self._stored(n, spec) for n, spec in call.results.items() if n not in given]
        self._new = [(spec, adapter.allocator(spec, convention.ordinal)) for spec in new]
        """The results that each run allocates."""
        self._made = dict(zip(convention.made, new, strict=False))
        self._scratch = None
        if "workspace" in given:
            check_workspace(given["workspace"], size)
        elif size:
            self._scratch = ArraySpec("u8", (size,), (1,))
            self._allocate_scratch = adapter.allocator(self._scratch, convention.ordinal)
        self._clashes = tuple(self._find_clashes()) if operands.written else ()
        self._apart: Any = None
        """The last values that were found not to overlap."""
        self._is_bare = not (operands.written or call.signature.outputs or new[0].packing)
        """Whether all that it writes is a new D, which it returns as it is."""
        self._idle: list[Binding] = []

    def check(self, values: list[Any]) -> None:
        """Refuses whatever addresses and numbers a run would refuse."""
        self._check_overlaps(values)
        for name in self._convention.operands.numbers:
            pack_scalar(name, values[self._convention.slots[name]], self._convention.elements[name])

    def load(self, lowered: Lowered) -> None:
        """Compiles and loads its programs, and lays out their parameters. A run needs that."""
        self.image = lay_out(lowered.steps, self._convention)

    def run(
        self, given: Mapping[str, Any], values: list[Any], owners: list[Any], named: int | None
    ) -> Any:
        """Queues the work, on the stream that was named or else on A's, and returns the results."""
        convention, scratch, made = self._convention, self._scratch, []
        adapter, ordinal, device = convention.adapter, convention.ordinal, convention.device
        if self._clashes and values != self._apart:
            self._check_overlaps(values)
        stream = adapter.stream_of(owners[0], ordinal) or 0
        is_current = device.is_current()
        is_usual = is_current and ordinal != HOST and adapter.current_ordinal() == ordinal
        is_usual = is_usual and (named is None or named == stream)
        stream = stream if named is None else named
        for spec, allocate in self._new:
            made.append(array := allocate() if is_usual else adapter.empty(spec, ordinal, named))
            values.append(adapter.address(array))
        # Each run takes its own workspace, in stream order, so runs may overlap.
        if scratch and is_usual and adapter.lends_scratch(ordinal):
            lent, scratch = self._allocate_scratch(), None
            values.append(adapter.address(lent))

        if convention.is_direct and not scratch and is_current:
            self._queue(device, values, stream)
        else:
            with ExitStack() as stack:
                self._gather(stack, values, owners + made, stream, scratch)
                self._queue(device, values, stream)
            if made and adapter.is_foreign:
                # That is where a DeviceArray says that it is ready.
                device.order(stream, 0)
        return made[0] if self._is_bare else self._results(given, owners, made)

    def _queue(self, device: Device, values: list[Any], stream: int) -> None:
        try:
            binding = self._idle.pop()
        except IndexError:
            binding = Binding(self.image, device)
        binding.bind(values)
        device.run(binding.launches, stream, self, values)
        self._idle.append(binding)

    def _results(self, given: Mapping[str, Any], owners: list[Any], made: list[Any]) -> Any:
        """Tells the given arrays' libraries of the writing, and returns the results."""
        convention = self._convention
        results = {"out": given.get("out"), **(given.get("outputs") or {})}
        for adapter, slot in convention.marked:
            adapter.mark_written(owners[slot])
        return convention.signature.returned(results | wrapped(self._made, made))

    def _specs(self) -> dict[str, ArraySpec]:
        """Of the given arrays and of the new results."""
        return self._given | self._made

    def regions(self, values: list[Any]) -> Iterator[Region]:
        scratch = {"workspace": self._scratch} if self._scratch else {}
        for name, spec in (self._specs() | scratch).items():
            address, (low, high) = values[self._convention.slots[name]], spec.bounds()
            yield Region(address + low, address + high, name in self._convention.written)

    def _gather(
        self, stack: ExitStack, values: list[Any], owners: list[Any], stream: int, scratch: Any
    ) -> None:
        """Makes the device current, and all the memory in `values` ready on it, for `stream`."""
        convention = self._convention
        device, slots, enter = convention.device, convention.slots, stack.enter_context
        enter(device.current(stream))
        if convention.operands.originals:
            arrays = {n: (owners[slots[n]], spec) for n, spec in self._specs().items()}
            copies = copies_on(device, stream, arrays, convention.written, convention.updated)
            for name, copy in enter(copies).items():
                values[slots[name]] = copy
        if visitors := [(adapter, owners[slot]) for adapter, slot in convention.visitors]:
            enter(borrowed(device, stream, convention.ordinal, visitors))
        if scratch:
            values.append(enter(device.scratch(scratch.size, stream)))

    def _stored(self, name: str, spec: ArraySpec) -> ArraySpec:
        """A result, as A's library can hold it."""
        if spec.element != "c32" or self._convention.adapter.has_c32:
            return spec
        return as_pairs(name, spec, spec.is_column_major)

    def _find_clashes(self) -> Iterator[tuple[str, str, range, bool]]:
        """Each pair of arrays that must not overlap, and the distances at which they might."""
        bounds = {name: spec.bounds() for name, spec in self._given.items() if spec.size}
        signature = self._convention.signature
        for name, other in itertools.permutations(bounds, 2):
            if name in self._convention.written:
                low, high = bounds[name]
                near = range(bounds[other][0] - high + 1, bounds[other][1] - low)
                # Each element of a matrix input is read before the same thread writes it.
                written = signature.results.get(name.removesuffix(IMAG))
                read = signature.inputs.get(other.removesuffix(IMAG))
                is_same = self._given[other]._replace(writable=True) == self._given[name]
                is_moved = name == "out" and signature.is_grouped and "scatter" in self._given
                # A reduction reads the half that another thread fills with a mirror image.
                is_moved |= signature.triangle == MIRRORED and _reduces(signature)
                yield name, other, near, written == read == "matrix" and is_same and not is_moved

    def _check_overlaps(self, values: list[Any]) -> None:
        slots = self._convention.slots
        for name, other, near, may_coincide in self._clashes:
            distance = values[slots[name]] - values[slots[other]]
            is_suspect = distance in near and not (may_coincide and distance == 0)
            if is_suspect and overlap(self._given[name], self._given[other], distance):
                raise invalid(f"{name} overlaps {other}, which would change while it is read.")
        self._apart = values.copy()


def _reduces(signature: Signature) -> bool:
    return any(shape != "matrix" for shape in signature.outputs.values())
