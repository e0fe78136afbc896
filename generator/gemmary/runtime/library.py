"""The table of operations."""

from collections.abc import Iterator, Mapping

from gemmary.errors import suggest
from gemmary.runtime.device import KernelSource, OpenDevice
from gemmary.runtime.operation import Operation


class Library(Mapping[str, Operation]):
    """A read-only mapping from the manifests' names to operations. Made by `gemmary.load`."""

    def __init__(self, source: KernelSource, open_device: OpenDevice) -> None:
        self._operations = {
            name: Operation(signature, source, open_device)
            for name, signature in source.signatures.items()
        }

    def __getitem__(self, name: str) -> Operation:
        if name not in self._operations:
            raise KeyError(f"There is no operation {name}. {suggest(str(name), self)}.")
        return self._operations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._operations)

    def __len__(self) -> int:
        return len(self._operations)

    def __repr__(self) -> str:
        return f"<gemmary.Library: {', '.join(self)}>"
