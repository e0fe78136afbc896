"""The emulator, as a device for the runtime."""

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from gemmary.bundle.contract import Program
from gemmary.emulator.machine import EntryPoint, entry_point_of, native_entry_point_of, run_request
from gemmary.emulator.settings import Settings
from gemmary.emulator.tensor_maps import encode_tensor_map, replace_address
from gemmary.errors import DeviceError, OperandError, Status, invalid
from gemmary.hardware.architectures import ARCHITECTURES, targets_for
from gemmary.hardware.coords import GemmCoord
from gemmary.runtime.devices.device import (
    HOST,
    DeviceProperties,
    KernelSource,
    Launch,
    Memory,
    Region,
    TensorLayout,
)
from gemmary.toolchain.host import compile_for_host

_POISON = 0xFF
# How csrc_templates/emulator/machine/memory.h marks a mistake that a GPU would have passed over.
_OF_AN_OPERAND = "operand: "


class _Function(NamedTuple):
    program: Program
    entry_point: EntryPoint


class Emulator:
    """A device that runs kernels on the CPU."""

    reads_host_memory, driver = True, ""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.name = settings, f"emulator:{settings}"
        self._functions: weakref.WeakKeyDictionary[KernelSource, dict[str, _Function]]
        self._functions = weakref.WeakKeyDictionary()
        self._machine = settings.seed, min(settings.timeout, 2**31), settings.check_banks
        arch = ARCHITECTURES[settings.arch]
        self.properties = DeviceProperties(
            name=f"the {arch.name} emulator",
            capability=arch.capability,
            multiprocessors=settings.multiprocessors or arch.multiprocessors,
            shared_bytes=arch.shared_bytes,
            targets=tuple(targets_for(arch.capability)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Emulator, (self._settings,)

    def open(self, ordinal: int) -> "Emulator":
        if ordinal != HOST:
            message = f"The arrays are on GPU {ordinal}, but the emulator takes arrays on the host."
            raise OperandError(Status.NOT_SUPPORTED, message)
        return self

    def admit(self, m: int, n: int, k: int, batch: int, tile: GemmCoord) -> None:
        settings, padded = self._settings, GemmCoord(m, n, k).ceil_div(tile) * tile
        # The least depth stands for the epilogue.
        multiply_adds = batch * padded.mn.product() * max(padded.k, 256)
        if multiply_adds > settings.limit:
            raise OperandError(
                Status.NOT_SUPPORTED,
                f"This call is {multiply_adds:.1e} multiply-adds, and the emulator's limit is "
                f"{settings.limit:.1e}, a few minutes' work at most. To raise it, use "
                f'device="emulator:{settings.arch},limit={2 * multiply_adds:.0e}".',
            )

    def load(self, source: KernelSource, program: Program) -> _Function:
        functions = self._functions.setdefault(source, {})
        if program.name not in functions:
            functions[program.name] = _Function(program, entry_point_of(_binary(source, program)))
        return functions[program.name]

    def native_function(self, source: KernelSource, program: Program) -> tuple[int, ...]:
        """With the members of the `Program` in integrations/xla/emulator.cpp."""
        sizes = program.parameter_bytes, program.threads, program.shared_bytes
        return 0, native_entry_point_of(_binary(source, program)), *sizes, *self._machine

    def resident_blocks(self, function: _Function, cluster_blocks: int) -> int:
        return max(1, self.properties.multiprocessors // cluster_blocks) * cluster_blocks

    @contextmanager
    def scratch(self, size: int, stream: int) -> Iterator[int]:
        memory = ctypes.create_string_buffer(size + 256)
        ctypes.memset(memory, _POISON, len(memory))
        yield -(-ctypes.addressof(memory) // 256) * 256

    def run(
        self, launches: Sequence[Launch], stream: int, memory: Memory, values: list[Any]
    ) -> None:
        mistakes = []
        regions = _words(*(number for region in memory.regions(values) for number in region))
        for function, size, cluster_blocks, word in launches:
            address = ctypes.c_uint64.from_address(word).value
            if function is None:
                ctypes.memset(address, 0, size)
                continue
            program, entry_point = function
            # The fields of Request, in csrc_templates/emulator/machine/state.h.
            request = _words(
                address,
                ctypes.addressof(regions),
                *(program.parameter_bytes, len(regions) // len(Region._fields)),
                *(size, cluster_blocks, program.threads, program.shared_bytes),
                *self._machine,
            )
            fault = (run_request(entry_point, request) or b"").decode()
            if fault.startswith(_OF_AN_OPERAND):
                mistakes.append(fault.removeprefix(_OF_AN_OPERAND))
            elif fault:
                raise DeviceError(f"{program.name}, {fault}.")
        if mistakes:
            raise invalid(f"{mistakes[0]}.")

    def encode_map(self, layout: TensorLayout) -> bytes:
        return encode_tensor_map(layout)

    def map_at(self, address: int) -> int:
        return address

    def replace_address(self, tensor_map: int, address: int) -> None:
        replace_address(tensor_map, address)

    def is_current(self) -> bool:
        return True

    def current(self, stream: int) -> AbstractContextManager[None]:
        return nullcontext()

    def hold(self, owners: object, stream: int) -> None:
        pass

    def order(self, first: int, then: int) -> None:
        pass

    def is_capturing(self, stream: int) -> bool:
        return False

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(to, source, size)


def _binary(source: KernelSource, program: Program) -> bytes:
    return compile_for_host(program.name, source.source(program.name), source.headers)


def _words(*values: int) -> Any:
    return (ctypes.c_uint64 * len(values))(*values)
