"""An eager backward pass that has run once, kept as the launches that it came to.

Working one out takes the host longer than a GPU takes over a thousand tokens. Yet it mostly passes
views of known tensors to kernels, and then all that changes between steps is their addresses.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gemmary.integrations.torch_framework import Torch
from gemmary.runtime.dispatcher import Dispatcher
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import read_arguments


class _View(NamedTuple):
    """Of one of the known tensors, which are the sources and then what each step has made."""

    tensor: int
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int
    """In elements, from that tensor's own."""

    def of(self, known: Sequence[Any]) -> Any:
        base = known[self.tensor]
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)


class _Method(NamedTuple):
    """A step that torch takes."""

    view: _View
    name: str
    argument: Any

    def reads(self) -> list[int]:
        return [self.view.tensor]

    def run(self, known: Sequence[Any]) -> list[Any]:
        return [getattr(self.view.of(known), self.name)(self.argument)]


class _Call(NamedTuple):
    """A step that an operation takes."""

    dispatcher: Dispatcher
    executable: Executable
    values: list[Any]
    """Its numbers; and for each array, the bytes from the start of its known tensor."""
    places: Mapping[int, int]
    """The known tensor of each of the values that has one."""
    buffers: Mapping[str, Any]
    """Stands for the results that were given."""
    made: Sequence[str]

    def reads(self) -> list[int]:
        return [*self.places.values()]

    def run(self, known: Sequence[Any]) -> list[Any]:
        values = self.values.copy()
        owners: list[Any] = [None] * len(values)
        for slot, tensor in self.places.items():
            owners[slot] = known[tensor]
            values[slot] += known[tensor].data_ptr()
        returned = self.executable.run(self.buffers, values, owners, None)
        results = self.dispatcher.tables[0].signature.by_name(returned)
        return [results[name] for name in self.made]


class Replay(NamedTuple):
    """It suits any sources with the same `key_of`."""

    steps: Sequence[tuple[_Call | _Method, Sequence[int]]]
    """Each one, and the tensors that nothing reads after it."""
    results: Sequence[_View | None]

    def run(self, known: list[Any]) -> list[Any]:
        """Starts from the sources, which it lets go as soon as it can."""
        for step, spent in self.steps:
            known += step.run(known)
            for tensor in spent:
                known[tensor] = None
        return [view and view.of(known) for view in self.results]


def key_of(sources: Sequence[Any]) -> object:
    """All that a pass depends on, of tensors that may be None: their layouts, and any overlaps."""
    key: list[object] = []
    firsts: dict[int, tuple[int, int]] = {}
    for place, each in enumerate(sources):
        if each is not None:
            address = each.data_ptr()
            first, start = firsts.setdefault(each.untyped_storage().data_ptr(), (place, address))
            key += place, first, address - start, address & 15
            key += each.dtype, each.shape, each.stride(), each.is_conj(), each.is_neg()
    return tuple(key)


class Recorder(Torch):
    """A `Framework` that notes its steps. Any other work on the tensors makes them unknown."""

    def __init__(self, device: Any, sources: Sequence[Any]) -> None:
        super().__init__(device)
        self._steps: list[_Call | _Method] = []
        self._is_whole, self._count = True, 0
        self._known: WeakKeyDictionary[Any, tuple[int, int, Any]] = WeakKeyDictionary()
        """By storage: a tensor's number, its offset and its dtype."""
        self._learn(sources)

    def cast(self, array: Any, element: str) -> Any:
        if (result := super().cast(array, element)) is not array:
            self._note(_Method(self._view(array), "to", result.dtype), [result])
        return result

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        self._note(_Method(self._view(array), "sum", axes), [result := array.sum(axes)])
        return result

    def call(self, dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
        key, values, owners = read_arguments(given)
        places = {}
        for slot, owner in enumerate(owners):
            if owner is not None and owner.numel():
                view = self._view(owner)
                places[slot], values[slot] = view.tensor, view.offset * owner.itemsize
        returned, outputs = super().call(dispatcher, given), given.get("outputs") or {}
        results = dispatcher.tables[0].signature.by_name(returned)
        made = [name for name in results if outputs.get(name, given.get(name)) is None]
        buffers = {"outputs": dict.fromkeys(outputs)}
        step = _Call(dispatcher, dispatcher.executable(key), values, places, buffers, made)
        self._note(step, [results[name] for name in made])
        return returned

    def replay(self, results: Sequence[Any]) -> Replay | None:
        """What gives those results again, unless some step went unnoted."""
        views = [None if each is None else self._view(each) for each in results]
        needed, steps = {view.tensor for view in views if view}, []
        for step in reversed(self._steps):
            steps.append((step, [*{*step.reads()} - needed]))
            needed.update(step.reads())
        return Replay(steps[::-1], views) if self._is_whole else None

    def _note(self, step: _Call | _Method, made: Sequence[Any]) -> None:
        self._steps.append(step)
        self._learn(made)

    def _learn(self, tensors: Sequence[Any]) -> None:
        for each in tensors:
            if each is not None:
                facts = self._count, each.storage_offset(), each.dtype
                self._known.setdefault(each.untyped_storage(), facts)
            self._count += 1

    def _view(self, array: Any) -> _View:
        tensor, start, dtype = self._known.get(array.untyped_storage(), (0, 0, None))
        is_lazy = array.is_conj() or array.is_neg()
        self._is_whole &= dtype == array.dtype and array.numel() > 0 and not is_lazy
        return _View(tensor, array.shape, array.stride(), array.storage_offset() - start)
