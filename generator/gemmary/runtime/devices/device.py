"""What the runtime is handed: somewhere to run kernels, and somewhere to get them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.schedule import Schedule
from gemmary.bundle.tuning import Tuning
from gemmary.hardware.coords import GemmCoord

DRIVER_HEADER = Path(__file__).with_name("driver.h")
"""How C and C++ launch a program."""

HOST = -1
"""The ordinal of arrays that are on no GPU."""


class KernelSource(Protocol):
    """A bundle, or a compiler that works on demand. `targets` come best first."""

    tuning: Tuning

    @property
    def signatures(self) -> Mapping[str, Signature]: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    def kernels(self, operation: str, targets: Sequence[str] | None) -> tuple[Kernel, ...]: ...

    def kernel_named(self, operation: str, name: str, targets: Sequence[str]) -> Kernel | None:
        """A compiler can also give one that is not among its `kernels`."""

    def schedule(self, kernel: Kernel) -> Schedule: ...

    def cubin(self, program: str, targets: Sequence[str]) -> bytes: ...

    def source(self, program: str) -> str: ...


class DeviceProperties(NamedTuple):
    """The facts that decide which kernel is best."""

    name: str
    capability: int
    multiprocessors: int
    shared_bytes: int
    targets: tuple[str, ...]


TensorLayout = tuple[int, tuple[int, ...], tuple[int, ...], tuple[int, ...], bool]
"""A tensor map, but for its address: the element's size, the extents, the strides in bytes, the
box, and whether it rounds to tf32. The contiguous axis comes first."""

Launch = tuple[Any, int, int, int]
"""A function, its blocks, those in a cluster, and the address of the word that points to its
parameters. With no function, it zeroes that many bytes at the address in the word."""


class Region(NamedTuple):
    low: int
    high: int
    is_written: bool


class Memory(Protocol):
    def regions(self, values: list[Any]) -> Iterable[Region]:
        """All that a run with those values may touch."""


class Device(Hashable, Protocol):
    """A GPU, or the emulator."""

    @property
    def name(self) -> str:
        """As `gemmary.load` takes it."""

    @property
    def driver(self) -> str:
        """Its version, for reports."""

    @property
    def properties(self) -> DeviceProperties: ...

    @property
    def reads_host_memory(self) -> bool: ...

    def admit(self, m: int, n: int, k: int, batch: int, tile: GemmCoord) -> None:
        """Raises if that is too much work for this device."""

    def load(self, source: KernelSource, program: Program) -> Any:
        """A function for a Launch."""

    def native_function(self, source: KernelSource, program: Program) -> tuple[int, ...]:
        """The program's context, and then the words with which C++ launches it there."""

    def resident_blocks(self, function: Any, cluster_blocks: int) -> int:
        """How many blocks a persistent kernel should have."""

    def encode_map(self, layout: TensorLayout) -> bytes:
        """A tensor map, with an address that is there only to be replaced."""

    def map_at(self, address: int) -> Any:
        """The tensor map that lies there, in host memory."""

    def replace_address(self, tensor_map: Any, address: int) -> None: ...

    def is_current(self) -> bool:
        """Whether this thread can bind and run without entering `current`."""

    def current(self, stream: int) -> AbstractContextManager[None]:
        """Makes it this thread's device, for work on that stream."""

    def scratch(self, size: int, stream: int) -> AbstractContextManager[int]:
        """The address of memory that lasts for the work queued inside the context."""

    def run(
        self, launches: Sequence[Launch], stream: int, memory: Memory, values: list[Any]
    ) -> None:
        """Queues the launches."""

    def hold(self, owners: object, stream: int) -> None:
        """Keeps an object alive until the work now on a stream is done."""

    def order(self, first: int, then: int) -> None:
        """Has one stream wait for the work now on another."""

    def is_capturing(self, stream: int) -> bool: ...

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        """Between host and device, after the stream's work. Returns when it is done."""


OpenDevice = Callable[[int], Device]
"""Gives the device for operands on a GPU ordinal, or on the host."""
