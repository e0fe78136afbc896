"""Where a graph's operations come from: a library, or a manifest that grows as they are found."""

import hashlib
import itertools
import json
import keyword
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from gemmary.api import load
from gemmary.backend.declaration import Declaration
from gemmary.backend.manifest_file import append_operations, read_operations
from gemmary.backend.matching import Match, match
from gemmary.backend.names import listed, name_for
from gemmary.backend.refusal import Refusal
from gemmary.backend.report import Use
from gemmary.epilogue.tape import unused
from gemmary.errors import ManifestError
from gemmary.library import Library
from gemmary.runtime.dispatcher import Dispatcher

NOT_IN_LIBRARY = "the library has no operation"

_IN_USE: list[Dispatcher] = []
"""A compiled graph knows its dispatchers only by name, and may last as long as the process."""
_SERIAL_NUMBERS = itertools.count()


class Operations(Protocol):
    def find(self, declaration: Declaration) -> Match:
        """One that computes that. It raises a `Refusal` if there can be none."""

    def name(self, uses: Mapping[Dispatcher, Use]) -> Mapping[Dispatcher, str]:
        """The names of those that a graph came to use, which are kept if they are new."""


class DerivedOperations:
    """Those of any manifest, as its user has left them, and those that it lacks."""

    def __init__(self, device: str, file: Path | None) -> None:
        self._device, self._file = device, file
        self._written = read_operations(file, device) if file else {}
        self._names = {self._dispatcher(entry): name for name, entry in self._written.items()}
        self._new: dict[Dispatcher, Mapping[str, Any]] = {}

    def find(self, declaration: Declaration) -> Match:
        for dispatcher in (*self._names, *self._new):
            if found := match(dispatcher, declaration):
                return found
        try:
            dispatcher = self._dispatcher(declaration.entry)
        except ManifestError as error:
            raise Refusal(error.mistakes[0].rule) from None
        self._new[dispatcher], found = declaration.entry, match(dispatcher, declaration)
        assert found, declaration.entry
        return found

    def name(self, uses: Mapping[Dispatcher, Use]) -> Mapping[Dispatcher, str]:
        entries: dict[str, Any] = {}
        for dispatcher in filter(self._new.__contains__, uses):
            taken = {*map(str.lower, self._written), *entries, *keyword.kwlist}
            modules, purpose = uses[dispatcher].modules, uses[dispatcher].purpose
            name = self._names[dispatcher] = unused(name_for(modules) + purpose, taken)
            entries[name] = {"summary": f"For {listed(modules)}.", **self._new[dispatcher]}
        if self._file and entries:
            append_operations(self._file, entries)
        return self._names

    def _dispatcher(self, entry: Mapping[str, Any]) -> Dispatcher:
        fields = {name: each for name, each in sorted(entry.items()) if name != "summary"}
        return _compiling(json.dumps(fields), self._device)


@cache
def _compiling(fields: str, device: str) -> Dispatcher:
    """It is named for what it computes, so that all graphs and models share its kernels."""
    name = f"derived_{_digest(fields)[:8]}"
    operation = load({"operations": {name: json.loads(fields)}}, device=device)[name]
    return Dispatcher(f"{name} {_digest(fields, device)}", [operation._table])


class LibraryOperations:
    """Those of a library, and no others."""

    def __init__(self, library: Library) -> None:
        self._names = {}
        for name, operation in library.items():
            digest = _digest(operation._table.signature, next(_SERIAL_NUMBERS))
            self._names[Dispatcher(f"{name} {digest}", [operation._table])] = name
        _IN_USE.extend(self._names)

    def find(self, declaration: Declaration) -> Match:
        for dispatcher in self._names:
            if found := match(dispatcher, declaration):
                return found
        fields = (f"{n}: {each}" for n, each in declaration.entry.items() if n != "epilogue")
        formula = declaration.epilogue.formula
        raise Refusal(f"{NOT_IN_LIBRARY} for `{formula}` with {', '.join(fields)}")

    def name(self, uses: Mapping[Dispatcher, Use]) -> Mapping[Dispatcher, str]:
        return self._names


def _digest(*facts: object) -> str:
    """The same in every process, so that Inductor finds a graph in its cache."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
