"""A program on a GPU, and how it is launched. driver.h launches one in the same way."""

from functools import lru_cache
from typing import Any

from cuda.bindings import driver

from gemmary.bundle.contract import Program
from gemmary.runtime.devices.device import DeviceProperties
from gemmary.runtime.devices.driver import checked


class Function:
    """A loaded program, and the configurations that it has been launched with."""

    def __init__(self, handle: Any, program: Program, card: DeviceProperties) -> None:
        self.handle, self._threads = handle, program.threads
        self._is_dependent = program.dependent_launch and card.capability >= 90
        # Persistent blocks that start early would pile onto whichever multiprocessors fall idle
        # first. Asking for over half of shared memory keeps them one to each.
        spreads = self._is_dependent and program.persistent
        least = card.shared_bytes // 2 + 1024 if spreads else 0
        self._shared_bytes = max(least, program.shared_bytes)
        settings = {"MAX_DYNAMIC_SHARED_SIZE_BYTES": self._shared_bytes}
        if self._is_dependent and not spreads:
            # Kernels share a multiprocessor only if they divide its memory the same way.
            settings["PREFERRED_SHARED_MEMORY_CARVEOUT"] = 100
        for name, value in settings.items():
            attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
            checked(driver.cuFuncSetAttribute(handle, attribute, value))
        # Building a configuration takes longer than launching with it.
        self.configuration = lru_cache(256)(self._configure)

    def words(self) -> tuple[int, ...]:
        """The members of driver.h's `Function`."""
        return int(self.handle), self._threads, self._shared_bytes, self._is_dependent

    def _configure(self, blocks: int, cluster_blocks: int, stream: int, early: bool = True) -> Any:
        attributes, names = [], driver.CUlaunchAttributeID
        if self._is_dependent and early:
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
        config.blockDimX, config.blockDimY, config.blockDimZ = self._threads, 1, 1
        config.sharedMemBytes, config.hStream = self._shared_bytes, driver.CUstream(stream)
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config
