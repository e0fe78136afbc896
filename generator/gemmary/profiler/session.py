"""Takes problems through verification and timing."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache

from gemmary.building import OnDemand
from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, contract_of
from gemmary.errors import BuildError, OperandError, Status, suggest
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.elements import ELEMENTS
from gemmary.library import Library
from gemmary.loading import device_opener
from gemmary.profiler.arrays import Arrays, GpuArrays, HostArrays, import_torch
from gemmary.profiler.case import Case
from gemmary.profiler.floor import floor_microseconds
from gemmary.profiler.peers import peers_for
from gemmary.profiler.timing import sets_to_outgrow_cache, time_contenders
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.operands.arguments import read_arguments


@dataclass(frozen=True)
class Measurement:
    """What became of one row of a workload."""

    row: Row
    refusal: str = ""
    kernel: str = ""
    error: float | None = None
    """As a share of the rounding-error bound."""
    flops: int = 0
    traffic: int = 0
    """The bytes of its operands and results."""
    floor_microseconds: float | None = None
    microseconds: float | None = None
    peers: Mapping[str, float] = field(default_factory=dict)
    """Each one's microseconds."""
    missing_peers: Mapping[str, str] = field(default_factory=dict)
    """Those that should have been timed and were not, each with the reason."""

    @property
    def peer(self) -> str:
        """The fastest."""
        return min(self.peers, key=self.peers.__getitem__, default="")

    @property
    def peer_microseconds(self) -> float | None:
        return self.peers.get(self.peer)

    @property
    def disposition(self) -> str:
        if self.error is None:
            return "not_supported"
        return "passed" if self.error <= 1 else "incorrect"

    @property
    def tflops(self) -> float | None:
        return self._per_microsecond(1e-6 * self.flops)

    @property
    def gigabytes_per_second(self) -> float | None:
        return self._per_microsecond(1e-3 * self.traffic)

    @property
    def share_of_floor(self) -> float | None:
        return self._per_microsecond(self.floor_microseconds)

    @property
    def ratio(self) -> float | None:
        return self._per_microsecond(self.peer_microseconds)

    def _per_microsecond(self, amount: float | None) -> float | None:
        return amount / self.microseconds if amount and self.microseconds else None


class Session:
    """A device and some manifests, on which problems are verified and timed."""

    def __init__(self, source: OnDemand, device: str) -> None:
        open_device = device_opener(device)
        self.source, self.device = source, open_device(HOST)
        self.card, self.library = self.device.properties, Library(source, open_device)
        self.is_timed = not self.device.reads_host_memory
        self._arrays: Arrays = GpuArrays() if self.is_timed else HostArrays()
        self._compiled: set[str] = set()

    def measure(self, row: Row) -> Measurement:
        """Through the same call that a user would make."""
        try:
            with self.within_memory(row):
                return self._measure(row)
        except OperandError as error:
            return Measurement(row, refusal=str(error))

    @contextmanager
    def within_memory(self, row: Row) -> Iterator[None]:
        """Refuses a problem that is too large for the device, as a call refuses its operands."""
        # Before any operand is made: Linux grants more memory than it has, and kills on first use.
        size, kernels = GemmCoord(row.m, row.n, row.k), self.kernels_for(row)
        smallest = min(
            (kernel.tile for kernel in kernels), key=lambda t: (size.ceil_div(t) * t).product()
        )
        self.device.admit(row.m, row.n, row.k, 1 if kernels[0].cuts else row.batch, smallest)
        exhausted = import_torch().OutOfMemoryError if self.is_timed else MemoryError
        try:
            yield
        except (exhausted, MemoryError):
            message = f"The operands of {row.batch}x{size} do not fit in memory."
            raise OperandError(Status.NOT_SUPPORTED, message) from None

    def _measure(self, row: Row) -> Measurement:
        case, operation = self.case(row), self.library[row.operation]
        plan = operation.plan(**case.arguments())
        kernel, traffic = plan.kernel, case.traffic()
        flops = (8 if ELEMENTS[kernel.element].part else 2) * row.m * row.n * row.k
        flops *= 1 if kernel.cuts else row.batch
        flops //= 2 if contract_of(kernel).traits.folds_triangle else 1
        floor = floor_microseconds(self.card.name, kernel, flops, traffic)
        error = verify(case, kernel, plan.run)
        verified = Measurement(row, "", kernel.name, error, flops, traffic, floor)
        if not self.is_timed or verified.disposition != "passed":
            return verified

        sets, missing = self.rotation(row), dict[str, str]()
        peers = peers_for(kernel, case.epilogue, sets[0], sets[1:], missing.__setitem__)
        contenders = [lambda each: operation(**each.arguments()), *peers.values()]
        ours, *times = time_contenders(contenders, sets)
        timed = dict(zip(peers, times, strict=True))
        return replace(verified, microseconds=ours, peers=timed, missing_peers=missing)

    def case(self, row: Row) -> Case:
        kernel = self.kernels_for(row)[0]
        return Case(row, kernel, self.source.catalog.epilogues[row.operation], self._arrays)

    def rotation(self, row: Row, most: int | None = None) -> list[Case]:
        first = self.case(row)
        count = sets_to_outgrow_cache(first.factor_bytes())
        return [first, *(self.case(row) for _ in range(min(count, most or count) - 1))]

    def compile(self, programs: Iterable[Program]) -> None:
        """Compiles them all at once, where loading would take them one at a time."""
        if self.is_timed and (names := {program.name for program in programs} - self._compiled):
            self.source.compile((name, self.card.targets[0]) for name in names)
            self._compiled |= names

    def compile_for(self, rows: Iterable[Row]) -> None:
        """Compiles, all at once, what measuring the rows will launch."""
        if self.is_timed:
            # A kernel that does not compile stops the run at its own row, after those before it.
            with suppress(BuildError):
                self.compile(self.programs_for(rows))

    def programs_for(self, rows: Iterable[Row]) -> Iterator[Program]:
        """What the rows' calls launch. A row that will be refused launches nothing."""
        device = self.device
        table_of = cache(lambda name: KernelTable(name, self.source, lambda _: device))
        for row in rows:
            with suppress(OperandError), self.within_memory(row):
                key = read_arguments(self.case(row).arguments())[0]
                call = check_call(table_of(row.operation), key)
                yield from call.lower(call.choose()).programs()

    def kernels_for(self, row: Row) -> list[Kernel]:
        if row.operation not in self.library:
            remedy = suggest(row.operation, self.library)
            raise OperandError(Status.NOT_SUPPORTED, f"There is no {row.operation}. {remedy}.")
        named = self.source.kernel_named(row.operation, row.kernel, self.card.targets)
        kernels = [named] if named else list(self.library[row.operation].kernels)
        asked = {"element": row.element, "math": row.math, "name": row.kernel}
        asked |= {"cuts": row.cuts} if self.source.signatures[row.operation].is_grouped else {}
        for name, wanted in asked.items():
            offered = dict.fromkeys(getattr(kernel, name) for kernel in kernels)
            if not (kernels := [k for k in kernels if wanted in ("", getattr(k, name))]):
                message = f"{row.operation} has no kernel here with the {name} {wanted}"
                raise OperandError(Status.NOT_SUPPORTED, f"{message}. {suggest(wanted, offered)}.")
        return kernels
