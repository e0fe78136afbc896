"""Repeats a call that has passed every check, with other addresses and numbers.

This is all that a usual call costs the host, so each line here counts.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from gemmary.runtime.device import Launch, Zero
from gemmary.runtime.frameworks import known_framework, stream_handle
from gemmary.runtime.plan import Plan
from gemmary.runtime.steps import pack_scalar

Glance = Callable[[Any], tuple[Any, Hashable] | None]
_REMEMBERED_BINDINGS = 4096


class _Glances(dict[type, Glance]):
    """By an argument's type: how to part what may vary from what the checks depended on."""

    def __missing__(self, kind: Any) -> Glance:
        glance: Glance
        if framework := known_framework(kind):
            glance = framework.glance
        elif kind in (float, complex):
            glance = _glance_at_number
        elif (
            kind in (int, str, type(None))
            or issubclass(kind, type)
            or "dtype" in kind.__name__.lower()
        ):
            glance = _glance_at_option
        else:
            is_stream = hasattr(kind, "__cuda_stream__") or hasattr(kind, "cuda_stream")
            glance = _glance_at_stream if is_stream else lambda _: None
        self[kind] = glance
        return glance


def _glance_at_number(number: complex) -> tuple[complex, Hashable]:
    return number, number == 0


def _glance_at_option(value: Hashable) -> tuple[Hashable, Hashable]:
    return value, (value,)


def _glance_at_stream(stream: object) -> tuple[None, Hashable]:
    return None, "a stream"


_GLANCES = _Glances()


def glance_at(given: Mapping[str, Any]) -> tuple[Hashable, list[Any]]:
    """The call's form, or None if that takes more than a glance; and its addresses and numbers."""
    form: list[Hashable] = [*given]
    values: list[Any] = []
    for argument in given.values():
        seen = _GLANCES[type(argument)](argument)
        if seen is None:
            return None, values
        values.append(seen[0])
        form.append(seen[1])
    return tuple(form), values


class Shortcut:
    def __init__(self, plan: Plan, names: Sequence[str]) -> None:
        self._launcher = launcher = plan._launcher
        views, inputs = plan._arguments.views, plan._signature.inputs
        self._scalars, self._outputs = plan._scalars, tuple(plan._signature.outputs)
        self._made = dict(launcher.missing)
        if launcher.needs_workspace:
            self._made["workspace"] = launcher.scratch
        self._names, self._arrays = [*names, *self._made], [*views, *self._made]

        reach = {n: [end - view.address for end in view.bounds()] for n, view in views.items()}
        # For each pair that must not overlap: the distances between which they might.
        self._clashes = [
            (name, other, reach[other][0] - reach[name][1], reach[other][1] - reach[name][0])
            for name in reach.keys() & {"out", "workspace"}
            for other in reach.keys() - {name}
        ]
        out = views["out"].form if "out" in views else None
        self._in_place = {n for n in views if inputs.get(n) == "matrix" and views[n].form == out}

    def take(self, given: Mapping[str, Any], values: list[Any]) -> Any:
        """None if this call needs a closer look."""
        launcher = self._launcher
        framework, ordinal = launcher.framework, launcher.ordinal
        named = given.get("stream")
        if named is None:
            stream = framework.current_stream(ordinal)
        else:
            stream = named = stream_handle(named)
        if launcher.needs_workspace and not framework.lends_scratch(ordinal, stream):
            return None

        made = {}
        for name, form in self._made.items():
            made[name] = array = framework.empty(form, ordinal, named)
            values.append(framework.address(array))
        bound = _bound(self, *values)
        if bound is None:
            return None
        launcher.queue(bound[0], bound[1], stream)
        d = made["out"] if "out" in made else given["out"]
        return (d, {name: made[name] for name in self._outputs}) if self._outputs else d

    def bind(self, *values: Any) -> tuple[list[Launch | Zero], dict[str, int]] | None:
        named = dict(zip(self._names, values, strict=True))
        addresses = {name: named[name] for name in self._arrays}
        for name, other, low, high in self._clashes:
            distance = addresses[name] - addresses[other]
            if low < distance < high and (distance or name != "out" or other not in self._in_place):
                return None
        scalars, elements = self._scalars, self._launcher.recipe.elements
        for name in self._scalars:
            if named.get(name) is not None:
                scalars = {**scalars, name: pack_scalar(name, named[name], elements[name])}
        return self._launcher.bind(addresses, scalars), addresses


# A model comes back to the same weights, and its allocator to the same addresses.
_bound = lru_cache(_REMEMBERED_BINDINGS)(Shortcut.bind)
