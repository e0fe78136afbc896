"""A GPU, through the driver API."""

import ctypes
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from typing import Any

from cuda.bindings import driver

from gemmary.bundle.contract import Program
from gemmary.errors import DeviceError, OperandError, Status
from gemmary.hardware.architectures import targets_for
from gemmary.runtime.device import Card, KernelSource, Launch, TensorLayout, Zero
from gemmary.runtime.views import HOST

_TENSOR_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "FLOAT64"}
_REMEMBERED_MAPS = 32
_SWIZZLES = {32: "32B", 64: "64B", 128: "128B"}


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        text = driver.cuGetErrorString(result[0])[1] or b"unknown error"
        raise DeviceError(f"The CUDA driver reported {result[0].name}: {text.decode()}.")
    return result[-1]


@cache
def _start_driver() -> None:
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise DeviceError("No NVIDIA driver is installed, so there is no GPU to run on.") from None
    if status:
        raise DeviceError(f"The NVIDIA driver found no GPU that it can use ({status.name}).")


def _driver_release() -> tuple[int, int]:
    return divmod(int(_checked(driver.cuDriverGetVersion())) // 10, 100)


def _check_driver_knows(image: bytes) -> None:
    """Raises if a cubin comes from a newer CUDA than the driver's."""
    # CUDA 12 leaves this note out of most cubins.
    note = re.search(rb"Cuda compilation tools, release (\d+)", image)
    needed, (major, minor) = int(note[1]) if note else 12, _driver_release()
    if major < needed:
        remedy = "Update the driver"
        if major == 12:
            remedy += ", or `pip install '.[cu12]'` and build any bundle again"
        raise DeviceError(
            f"The driver is for CUDA {major}.{minor}, and cannot load kernels that were compiled "
            f"with CUDA {needed}. {remedy}."
        )


def open_gpu(ordinal: int) -> "Gpu":
    """Arrays on the host go to the thread's current GPU, or else the first."""
    if ordinal == HOST:
        _start_driver()
        has_context = int(_checked(driver.cuCtxGetCurrent()))
        ordinal = int(_checked(driver.cuCtxGetDevice())) if has_context else 0
    return _gpu(ordinal)


def ordinal_at(name: str, address: int) -> int:
    """The GPU that holds an array. An empty one has no address, and goes with the current GPU."""
    _start_driver()
    if not address:
        return open_gpu(HOST).ordinal
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, address)
    if status:
        raise OperandError(Status.INVALID_PROBLEM, f"{name} does not point to a GPU's memory.")
    return int(ordinal)


@cache
def _gpu(ordinal: int) -> "Gpu":
    _start_driver()
    return Gpu(ordinal)


class _Function:
    def __init__(self, handle: Any, program: Program, card: Card) -> None:
        self.handle, self._contract = handle, program.contract
        self._starts_early = program.contract.starts_early and card.capability >= 90
        # Persistent blocks that start early would pile onto whichever multiprocessors fall idle
        # first. Asking for over half of shared memory keeps them one to each.
        spreads = self._starts_early and program.contract.grid == "persistent"
        least = card.shared_bytes // 2 + 1024 if spreads else 0
        self._shared_bytes = max(least, program.contract.shared_bytes)
        settings = {"MAX_DYNAMIC_SHARED_SIZE_BYTES": self._shared_bytes}
        if self._starts_early and not spreads:
            # Kernels share a multiprocessor only if they divide its memory the same way.
            settings["PREFERRED_SHARED_MEMORY_CARVEOUT"] = 100
        for name, value in settings.items():
            attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
            _checked(driver.cuFuncSetAttribute(handle, attribute, value))
        # Building a configuration takes longer than launching with it.
        self.configuration = lru_cache(256)(self._configure)

    def _configure(self, blocks: int, cluster_blocks: int, stream: int, early: bool = True) -> Any:
        attributes, names = [], driver.CUlaunchAttributeID
        if self._starts_early and early:
            attributes.append(attribute := driver.CUlaunchAttribute())
            attribute.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
        if cluster_blocks > 1:
            attributes.append(attribute := driver.CUlaunchAttribute())
            attribute.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            dimensions = attribute.value.clusterDim
            dimensions.x, dimensions.y, dimensions.z = cluster_blocks, 1, 1
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = self._contract.threads, 1, 1
        config.sharedMemBytes, config.hStream = self._shared_bytes, driver.CUstream(stream)
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config


class Gpu:
    name, reads_host_memory = "cuda", False

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._device = ordinal, _checked(driver.cuDeviceGet(ordinal))
        self._functions: weakref.WeakKeyDictionary[KernelSource, dict[str, _Function]]
        self._functions = weakref.WeakKeyDictionary()
        self._modules: dict[bytes, Any] = {}
        capability = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR")
        capability += self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.card = Card(
            name=_checked(driver.cuDeviceGetName(128, self._device)).split(b"\0")[0].decode(),
            capability=capability,
            multiprocessors=self._attribute("MULTIPROCESSOR_COUNT"),
            shared_bytes=self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            targets=tuple(targets_for(capability)),
        )
        self._has_pools = bool(self._attribute("MEMORY_POOLS_SUPPORTED"))
        self._context: Any = None
        self._context_handle = -1

    @property
    def driver(self) -> str:
        return "CUDA {}.{}".format(*_driver_release())

    def admit(self, multiply_adds: int) -> None:
        pass

    def load(self, source: KernelSource, program: Program) -> _Function:
        functions = self._functions.setdefault(source, {})
        if program.name not in functions:
            module = self.module(source.cubin(program.name, self.card.targets))
            with self._current():
                handle = _checked(driver.cuModuleGetFunction(module, program.name.encode()))
                functions[program.name] = _Function(handle, program, self.card)
        return functions[program.name]

    def module(self, image: bytes) -> Any:
        """A loaded cubin. A captured graph may outlive its library, so none is ever unloaded."""
        if image not in self._modules:
            with self._current():
                result = driver.cuModuleLoadData(image)
            if result[0]:
                _check_driver_knows(image)
            self._modules[image] = _checked(result)
        return self._modules[image]

    def resident_blocks(self, function: _Function, cluster_blocks: int) -> int:
        clusters = self.card.multiprocessors // cluster_blocks
        if cluster_blocks > 2:
            config = function.configuration(clusters * cluster_blocks, cluster_blocks, 0, False)
            with self._current():
                fitting = _checked(driver.cuOccupancyMaxActiveClusters(function.handle, config))
            clusters = min(clusters, fitting)
        return max(1, clusters) * cluster_blocks

    def scratch(self, size: int, stream: int) -> AbstractContextManager[int]:
        return (self._pooled_scratch if self._has_pools else self._plain_scratch)(size, stream)

    @contextmanager
    def _plain_scratch(self, size: int, stream: int) -> Iterator[int]:
        if self.is_capturing(stream):
            message = f"{self.card.name} has no memory pools, so a graph cannot allocate"
            raise OperandError(Status.NOT_SUPPORTED, f"{message}. Pass workspace.")
        address = self.allocate(size)
        with self._current():
            try:
                yield address
                _checked(driver.cuStreamSynchronize(stream))
            finally:
                self.free(address)

    @contextmanager
    def _pooled_scratch(self, size: int, stream: int) -> Iterator[int]:
        with self._current():
            address = _checked(driver.cuMemAllocAsync(max(1, size), stream))
            try:
                yield int(address)
            finally:
                _checked(driver.cuMemFreeAsync(address, stream))

    def run(
        self,
        launches: Sequence[Launch | Zero],
        stream: int,
        regions: object,
        addresses: object,
    ) -> None:
        if not self._is_current():
            with self._current():
                return self.run(launches, stream, regions, addresses)
        for launch in launches:
            if isinstance(launch, Zero):
                result = driver.cuMemsetD8Async(launch.address, 0, launch.size, stream)
            else:
                function, blocks, cluster_blocks, _, pointer = launch
                config = function.configuration(blocks, cluster_blocks, stream)
                result = driver.cuLaunchKernelEx(config, function.handle, pointer, 0)
            if result[0]:
                _checked(result)
        return None

    def order(self, first: int, then: int) -> None:
        # 0 and 1 are both the default stream.
        if (first or 1) != (then or 1):
            with self._current():
                event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
                try:
                    _checked(driver.cuEventRecord(event, first))
                    _checked(driver.cuStreamWaitEvent(then, event, 0))
                finally:
                    driver.cuEventDestroy(event)

    def is_capturing(self, stream: int) -> bool:
        with self._current():
            return bool(_checked(driver.cuStreamIsCapturing(stream)))

    def allocate(self, size: int) -> int:
        with self._current():
            return int(_checked(driver.cuMemAlloc(max(1, size))))

    def free(self, address: int) -> None:
        """Waits for the device, since any stream may still be using the memory."""
        # The collector may call this during any graph's capture, which it must not spoil.
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with self._current():
            mode = _checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
            driver.cuMemFree(address)
            driver.cuThreadExchangeStreamCaptureMode(mode)

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        if size:
            with self._current():
                _checked(driver.cuMemcpyAsync(to, source, size, stream))
                _checked(driver.cuStreamSynchronize(stream))

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(driver.cuDeviceGetAttribute(attribute, self._device)))

    def _is_current(self) -> bool:
        return int(driver.cuCtxGetCurrent()[1]) == self._context_handle

    @contextmanager
    def _current(self) -> Iterator[None]:
        """A new thread has no context, and the caller's may be another GPU's."""
        if self._context is None:
            self._context = _checked(driver.cuDevicePrimaryCtxRetain(self._device))
            self._context_handle = int(self._context)
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def map_encoder(self, layout: TensorLayout) -> Callable[[int], bytes]:
        element = "TFLOAT32" if layout.rounds_to_tf32 else _TENSOR_TYPES[layout.element_size]
        swizzle = _SWIZZLES.get(layout.box[0] * layout.element_size, "NONE")
        data_type = getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}")
        rank = len(layout.extents)
        geometry = (
            list(map(driver.cuuint64_t, layout.extents)),
            list(map(driver.cuuint64_t, layout.byte_strides)),
            list(map(driver.cuuint32_t, layout.box)),
            [driver.cuuint32_t(1)] * rank,
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )

        def encode(address: int) -> bytes:
            if not self._is_current():
                with self._current():
                    return encode(address)
            encoded = _checked(driver.cuTensorMapEncodeTiled(data_type, rank, address, *geometry))
            return ctypes.string_at(encoded.getPtr(), 128)

        # Allocators hand out the same few addresses again and again.
        return lru_cache(_REMEMBERED_MAPS)(encode)
