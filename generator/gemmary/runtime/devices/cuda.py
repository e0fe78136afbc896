"""A GPU, through the driver API."""

import ctypes
import struct
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any

from cuda.bindings import driver

from gemmary.bundle.contract import Program
from gemmary.errors import OperandError, Status
from gemmary.hardware.architectures import targets_for
from gemmary.hardware.coords import round_up
from gemmary.runtime.devices.device import HOST, DeviceProperties, KernelSource, Launch
from gemmary.runtime.devices.driver import check_driver_knows, checked, driver_release, start_driver
from gemmary.runtime.devices.function import Function

# The values of CUtensorMapDataType, by an element's size, and of CUtensorMapSwizzle.
_TYPES, _TF32, _SWIZZLES = {1: 0, 2: 1, 4: 2, 8: 8}, 11, {32: 1, 64: 2, 128: 3}
_pack_u64, _pack_u32 = struct.Struct("4Q").pack, struct.Struct("4I").pack
_UNIT_STEPS, _ROOM_FOR_MAP = _pack_u32(1, 1, 1, 1), ctypes.c_char * (128 + 64)
_DEFAULT_STREAMS = (0, 1, 2)
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def open_gpu(ordinal: int) -> "Gpu":
    """Arrays on the host go to the thread's current GPU, or else the first."""
    if ordinal == HOST:
        start_driver()
        ordinal = _current_ordinal() or 0
    return _gpu(ordinal)


def _current_ordinal() -> int | None:
    has_context = int(checked(driver.cuCtxGetCurrent()))
    return int(checked(driver.cuCtxGetDevice())) if has_context else None


def ordinal_at(name: str, address: int) -> int:
    """The GPU that holds an array. An empty one has no address, and goes with the current GPU."""
    start_driver()
    if not address:
        return open_gpu(HOST).ordinal
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, address)
    if status:
        raise OperandError(Status.INVALID_PROBLEM, f"{name} does not point to a GPU's memory.")
    return int(ordinal)


@cache
def _gpu(ordinal: int) -> "Gpu":
    start_driver()
    return Gpu(ordinal)


class Gpu:
    """One card, in its primary context."""

    name, reads_host_memory = "cuda", False

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._device = ordinal, checked(driver.cuDeviceGet(ordinal))
        self._functions: weakref.WeakKeyDictionary[KernelSource, dict[str, Function]]
        self._functions = weakref.WeakKeyDictionary()
        self._modules: dict[bytes, Any] = {}
        capability = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR")
        capability += self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.properties = DeviceProperties(
            name=checked(driver.cuDeviceGetName(128, self._device)).split(b"\0")[0].decode(),
            capability=capability,
            multiprocessors=self._attribute("MULTIPROCESSOR_COUNT"),
            shared_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            targets=tuple(targets_for(capability)),
        )
        self._has_pools = bool(self._attribute("MEMORY_POOLS_SUPPORTED"))
        self._context: int | None = None
        self.resident_blocks = cache(self._resident_blocks)
        self.encode_map = lru_cache(256)(self._encode)
        # Its waiting must not spoil another thread's capture of a graph.
        relax = driver.cuThreadExchangeStreamCaptureMode
        self._holder = ThreadPoolExecutor(1, "gemmary", initializer=relax, initargs=(_RELAXED,))

    @property
    def driver(self) -> str:
        return "CUDA {}.{}".format(*driver_release())

    def admit(self, *work: object) -> None:
        pass

    def load(self, source: KernelSource, program: Program) -> Function:
        functions = self._functions.get(source) or self._functions.setdefault(source, {})
        if program.name not in functions:
            module = self.module(source.cubin(program.name, self.properties.targets))
            with self._entered():
                handle = checked(driver.cuModuleGetFunction(module, program.name.encode()))
                functions[program.name] = Function(handle, program, self.properties)
        return functions[program.name]

    def native_function(self, source: KernelSource, program: Program) -> tuple[int, ...]:
        words = self.load(source, program).words()
        return self._context or 0, *words

    def module(self, image: bytes) -> Any:
        """A loaded cubin. A captured graph may outlive its library, so none is ever unloaded."""
        if image not in self._modules:
            with self._entered():
                result = driver.cuModuleLoadData(image)
            if result[0]:
                check_driver_knows(image)
            self._modules[image] = checked(result)
        return self._modules[image]

    def _resident_blocks(self, function: Function, cluster_blocks: int) -> int:
        clusters = self.properties.multiprocessors // cluster_blocks
        if cluster_blocks > 2:
            config = function.configuration(clusters * cluster_blocks, cluster_blocks, 0, False)
            with self._entered():
                fitting = checked(driver.cuOccupancyMaxActiveClusters(function.handle, config))
            clusters = min(clusters, fitting)
        return max(1, clusters) * cluster_blocks

    @contextmanager
    def scratch(self, size: int, stream: int) -> Iterator[int]:
        if not self._has_pools and self.is_capturing(stream):
            message = f"{self.properties.name} has no memory pools, so a graph cannot allocate"
            raise OperandError(Status.NOT_SUPPORTED, f"{message}. Pass workspace.")
        with self._entered(), ExitStack() as afterwards:
            if self._has_pools:
                address = int(checked(driver.cuMemAllocAsync(max(1, size), stream)))
                afterwards.callback(lambda: checked(driver.cuMemFreeAsync(address, stream)))
            else:
                afterwards.callback(self.free, address := self.allocate(size))
                afterwards.callback(lambda: checked(driver.cuStreamSynchronize(stream)))
            yield address

    def run(self, launches: Sequence[Launch], stream: int, memory: object, values: object) -> None:
        for function, size, cluster_blocks, word in launches:
            if function is None:
                result = driver.cuMemsetD8Async(
                    ctypes.c_uint64.from_address(word).value, 0, size, stream
                )
            else:
                config = function.configuration(size, cluster_blocks, stream)
                result = driver.cuLaunchKernelEx(config, function.handle, word, 0)
            if result[0]:
                checked(result)

    def order(self, first: int, then: int) -> None:
        # 0 and 1 are both the default stream.
        if (first or 1) != (then or 1):
            with self._entered():
                event = self._event_after(first)
                result = driver.cuStreamWaitEvent(then, event, 0)
                driver.cuEventDestroy(event)
                checked(result)

    def hold(self, owners: object, stream: int) -> None:
        def wait(event: Any, owners: object) -> None:
            with self._entered():
                driver.cuEventSynchronize(event)
                driver.cuEventDestroy(event)

        self._holder.submit(wait, self._event_after(stream), owners)

    def _event_after(self, stream: int) -> Any:
        event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        checked(driver.cuEventRecord(event, stream))
        return event

    def is_capturing(self, stream: int) -> bool:
        with self._entered():
            return bool(checked(driver.cuStreamIsCapturing(stream)))

    def allocate(self, size: int) -> int:
        with self._entered():
            return int(checked(driver.cuMemAlloc(max(1, size))))

    def free(self, address: int) -> None:
        """Waits for the device, since any stream may still be using the memory."""
        # The collector may call this during any graph's capture, which it must not spoil.
        with self._entered():
            mode = checked(driver.cuThreadExchangeStreamCaptureMode(_RELAXED))
            driver.cuMemFree(address)
            driver.cuThreadExchangeStreamCaptureMode(mode)

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        if size:
            with self._entered():
                checked(driver.cuMemcpyAsync(to, source, size, stream))
                checked(driver.cuStreamSynchronize(stream))

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(attribute, self._device)))

    def is_current(self) -> bool:
        return int(driver.cuCtxGetCurrent()[1]) == self._context

    @contextmanager
    def _entered(self) -> Iterator[None]:
        """Enters the context. A new thread has none, and the caller's may be another GPU's."""
        if self._context is None:
            self._context = int(checked(driver.cuDevicePrimaryCtxRetain(self._device)))
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    @contextmanager
    def current(self, stream: int) -> Iterator[None]:
        # Another context's default stream is not ours, and nothing but the host can order the two.
        is_apart = stream in _DEFAULT_STREAMS and self._context and not self.is_current()
        if is_apart := is_apart and _current_ordinal() == self.ordinal:
            checked(driver.cuCtxSynchronize())
        with self._entered():
            yield
            if is_apart:
                checked(driver.cuStreamSynchronize(stream))

    def map_at(self, address: int) -> Any:
        return driver.CUtensorMap(_ptr=address)

    def replace_address(self, tensor_map: Any, address: int) -> None:
        if (result := driver.cuTensorMapReplaceAddress(tensor_map, address))[0]:
            checked(result)

    def _encode(self, layout: tuple[Any, ...]) -> bytes:
        if not self.is_current():
            with self._entered():
                return self._encode(layout)
        size, extents, strides, box, rounds_to_tf32 = layout
        element, swizzle = (
            _TF32 if rounds_to_tf32 else _TYPES[size],
            _SWIZZLES.get(box[0] * size, 0),
        )
        geometry = _pack_u64(*extents), _pack_u64(*strides, 0), _pack_u32(*box), _UNIT_STEPS
        at = round_up(ctypes.addressof(room := _ROOM_FOR_MAP()), 64)
        # With no interleave, L2 lines of 128 bytes, and zeros past the edges.
        if status := _encoder()(at, element, 4, 256, *geometry, 0, swizzle, 2, 0):
            checked((driver.CUresult(status), room))
        return ctypes.string_at(at, 128)


@cache
def _encoder() -> Any:
    """cuTensorMapEncodeTiled. Wrapping its arguments for cuda-bindings takes twice as long."""
    status, function, _ = driver.cuGetProcAddress(b"cuTensorMapEncodeTiled", 12000, 0)
    whole, pointer = ctypes.c_int, ctypes.c_void_p
    kind = ctypes.PYFUNCTYPE(whole, pointer, whole, whole, *[pointer] * 5, *[whole] * 4)
    return kind(int(checked((status, function))))
