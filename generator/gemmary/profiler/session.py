"""Takes workload rows through verification and timing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gemmary.building import OnDemand
from gemmary.bundle.records import Kernel
from gemmary.errors import OperandError, Status, suggest
from gemmary.hardware.elements import ELEMENTS
from gemmary.library import Library
from gemmary.loading import device_opener
from gemmary.profiler.arrays import Arrays, GpuArrays, HostArrays
from gemmary.profiler.case import Case
from gemmary.profiler.peers import peers_for
from gemmary.profiler.timing import sets_to_outgrow_cache, time_contenders
from gemmary.profiler.workload import Row
from gemmary.runtime.packed import unwrapped
from gemmary.runtime.views import HOST


@dataclass(frozen=True)
class Measurement:
    row: Row
    refusal: str = ""
    kernel: str = ""
    is_complex: bool = False
    error: float | None = None
    """As a share of the rounding-error bound."""
    microseconds: float | None = None
    peers: Mapping[str, float] = field(default_factory=dict)
    """Each one's microseconds."""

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
        row = self.row
        flops = (8 if self.is_complex else 2) * row.m * row.n * row.k * row.batch
        return self.microseconds and 1e-6 * flops / self.microseconds

    @property
    def ratio(self) -> float | None:
        return (
            self.microseconds
            and self.peer_microseconds
            and self.peer_microseconds / self.microseconds
        )


class Session:
    def __init__(self, source: OnDemand, device: str) -> None:
        open_device = device_opener(device)
        opened = open_device(HOST)
        self.card, self._admit = opened.card, opened.admit
        self.library = Library(source, open_device)
        self._epilogues = source.catalog.epilogues
        self._is_timed = not opened.reads_host_memory
        self._arrays: Arrays = GpuArrays() if self._is_timed else HostArrays()

    def measure(self, row: Row) -> Measurement:
        try:
            # Refuse before making operands that may be huge.
            self._admit(row.m * row.n * row.k * row.batch)
            case = self.case(row)
            operation = self.library[row.operation]
            plan = operation.plan(**case.arguments())
        except OperandError as error:
            return Measurement(row, refusal=str(error))
        plan.run()
        is_complex = bool(ELEMENTS[plan.kernel.element].part)
        verified = Measurement(row, "", plan.kernel.name, is_complex, case.error())
        if not self._is_timed or verified.disposition != "passed":
            return verified

        peers = peers_for(plan.kernel, self._epilogues[row.operation], case)
        contenders = [lambda each: operation(**each.arguments()), *peers.values()]
        ours, *times = time_contenders(contenders, self.rotation(row))
        return replace(verified, microseconds=ours, peers=dict(zip(peers, times, strict=True)))

    def case(self, row: Row) -> Case:
        return Case(row, self._any_kernel(row), self._epilogues[row.operation], self._arrays)

    def rotation(self, row: Row) -> list[Case]:
        first = self.case(row)
        count = sets_to_outgrow_cache(sum(unwrapped(first.operands[name]).nbytes for name in "ab"))
        return [first, *(self.case(row) for _ in range(count - 1))]

    def _any_kernel(self, row: Row) -> Kernel:
        if row.operation not in self.library:
            remedy = suggest(row.operation, self.library)
            raise OperandError(Status.NOT_SUPPORTED, f"There is no {row.operation}. {remedy}.")
        kernels: Iterable[Kernel] = self.library[row.operation].kernels
        for kernel in kernels:
            if row.element in ("", kernel.element) and row.math in ("", kernel.math):
                return kernel
        message = (
            f"{row.operation} has no kernel for {row.element} with math {row.math or 'native'}."
        )
        raise OperandError(Status.NOT_SUPPORTED, message)
