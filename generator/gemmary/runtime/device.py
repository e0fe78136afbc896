"""What the runtime is handed: somewhere to run kernels, and somewhere to get them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.tuning import Tuning


class KernelSource(Protocol):
    """A bundle, or a compiler that works on demand. `targets` come best first."""

    tuning: Tuning

    @property
    def signatures(self) -> Mapping[str, Signature]: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    def kernels(self, operation: str, targets: Sequence[str] | None) -> tuple[Kernel, ...]: ...

    def cubin(self, program: str, targets: Sequence[str]) -> bytes: ...

    def source(self, program: str) -> str: ...


class Card(NamedTuple):
    """The facts that decide which kernel is best."""

    name: str
    capability: int
    multiprocessors: int
    shared_bytes: int
    targets: tuple[str, ...]


class TensorLayout(NamedTuple):
    """A tensor map, but for its address. The contiguous axis comes first."""

    element_size: int
    extents: tuple[int, ...]
    byte_strides: tuple[int, ...]
    box: tuple[int, ...]
    rounds_to_tf32: bool = False


class Launch(NamedTuple):
    function: Any
    blocks: int
    cluster_blocks: int
    parameters: Any
    """A ctypes buffer."""
    pointer: int
    """The address of that buffer's address, which is how the driver takes it."""


class Region(NamedTuple):
    low: int
    high: int
    is_written: bool


class Zero(NamedTuple):
    address: int
    size: int


class Device(Hashable, Protocol):
    @property
    def name(self) -> str:
        """As `gemmary.load` takes it."""

    @property
    def driver(self) -> str:
        """Its version, for reports."""

    @property
    def card(self) -> Card: ...

    @property
    def reads_host_memory(self) -> bool: ...

    def admit(self, multiply_adds: int) -> None:
        """Raises if that is too much work for this device."""

    def load(self, source: KernelSource, program: Program) -> Any:
        """A function for a Launch."""

    def resident_blocks(self, function: Any, cluster_blocks: int) -> int:
        """How many blocks a persistent kernel should have."""

    def map_encoder(self, layout: TensorLayout) -> Callable[[int], bytes]:
        """Gives the tensor map for an address."""

    def scratch(self, size: int, stream: int) -> AbstractContextManager[int]:
        """The address of memory that lasts for the work queued inside the context."""

    def run(
        self,
        launches: Sequence[Launch | Zero],
        stream: int,
        regions: Callable[[Mapping[str, int]], Iterable[Region]],
        addresses: Mapping[str, int],
    ) -> None:
        """Queues the launches, which may touch only `regions(addresses)`."""

    def order(self, first: int, then: int) -> None:
        """Has one stream wait for the work now on another."""

    def is_capturing(self, stream: int) -> bool: ...

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        """Between host and device, after the stream's work. Returns when it is done."""


OpenDevice = Callable[[int], Device]
"""Gives the device for operands on a GPU ordinal, or on the host."""
