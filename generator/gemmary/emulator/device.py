"""The emulator, as a device for the runtime."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from gemmary.bundle.contract import Program
from gemmary.emulator.machine import EntryPoint, entry_point_of, run_request
from gemmary.emulator.settings import Settings
from gemmary.emulator.tensor_maps import encode_tensor_map
from gemmary.errors import DeviceError, OperandError, Status
from gemmary.hardware.architectures import ARCHITECTURES, targets_for
from gemmary.runtime.device import Card, KernelSource, Launch, Region, TensorLayout, Zero
from gemmary.runtime.views import HOST
from gemmary.toolchain.host import compile_for_host

_POISON = 0xFF


class _Function(NamedTuple):
    program: Program
    entry_point: EntryPoint


class Emulator:
    reads_host_memory, driver = True, ""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.name = settings, f"emulator:{settings}"
        self._functions: weakref.WeakKeyDictionary[KernelSource, dict[str, _Function]]
        self._functions = weakref.WeakKeyDictionary()
        arch = ARCHITECTURES[settings.arch]
        self.card = Card(
            name=f"the {arch.name} emulator",
            capability=arch.capability,
            multiprocessors=settings.multiprocessors or arch.multiprocessors,
            shared_bytes=arch.shared_bytes,
            targets=tuple(targets_for(arch.capability)),
        )

    def open(self, ordinal: int) -> "Emulator":
        if ordinal != HOST:
            message = f"The arrays are on GPU {ordinal}, but the emulator takes arrays on the host."
            raise OperandError(Status.NOT_SUPPORTED, message)
        return self

    def admit(self, multiply_adds: int) -> None:
        settings = self._settings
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
            binary = compile_for_host(program.name, source.source(program.name), source.headers)
            functions[program.name] = _Function(program, entry_point_of(binary))
        return functions[program.name]

    def resident_blocks(self, function: _Function, cluster_blocks: int) -> int:
        return max(1, self.card.multiprocessors // cluster_blocks) * cluster_blocks

    @contextmanager
    def scratch(self, size: int, stream: int) -> Iterator[int]:
        memory = ctypes.create_string_buffer(size + 256)
        ctypes.memset(memory, _POISON, len(memory))
        yield -(-ctypes.addressof(memory) // 256) * 256

    def run(
        self,
        launches: Sequence[Launch | Zero],
        stream: int,
        regions: Callable[[Mapping[str, int]], Iterable[Region]],
        addresses: Mapping[str, int],
    ) -> None:
        settings = self._settings
        memory = _words(*(number for region in regions(addresses) for number in region))
        for launch in launches:
            if isinstance(launch, Zero):
                ctypes.memset(launch.address, 0, launch.size)
                continue
            (program, entry_point), blocks, cluster_blocks, parameters, _ = launch
            # The fields of Request, in csrc_templates/emulator/machine/state.h.
            request = _words(
                ctypes.addressof(parameters),
                ctypes.addressof(memory),
                *(program.contract.parameter_bytes, len(memory) // len(Region._fields)),
                *(blocks, cluster_blocks, program.contract.threads, program.contract.shared_bytes),
                *(settings.seed, min(settings.timeout, 2**31), settings.check_banks),
            )
            if (fault := run_request(entry_point, request)) is not None:
                raise DeviceError(f"{program.name}, {fault.decode()}.")

    def map_encoder(self, layout: TensorLayout) -> Callable[[int], bytes]:
        return partial(encode_tensor_map, layout)

    def order(self, first: int, then: int) -> None:
        pass

    def is_capturing(self, stream: int) -> bool:
        return False

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(to, source, size)


def _words(*values: int) -> Any:
    return (ctypes.c_uint64 * len(values))(*values)
