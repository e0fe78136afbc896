"""The CUDA driver: starting it, its release, and its errors."""

import re
from functools import cache
from typing import Any

from cuda.bindings import driver

from gemmary.errors import DeviceError


def checked(result: tuple[Any, ...]) -> Any:
    """The value from a call of cuda-bindings, which gives its status first."""
    if result[0]:
        text = driver.cuGetErrorString(result[0])[1] or b"unknown error"
        raise DeviceError(f"The CUDA driver reported {result[0].name}: {text.decode()}.")
    return result[-1]


@cache
def start_driver() -> None:
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise DeviceError("No NVIDIA driver is installed, so there is no GPU to run on.") from None
    if status:
        raise DeviceError(f"The NVIDIA driver found no GPU that it can use ({status.name}).")


def driver_release() -> tuple[int, int]:
    return divmod(int(checked(driver.cuDriverGetVersion())) // 10, 100)


def check_driver_knows(image: bytes) -> None:
    """Raises if a cubin comes from a newer CUDA than the driver's."""
    # CUDA 12 leaves this note out of most cubins.
    note = re.search(rb"Cuda compilation tools, release (\d+)", image)
    needed, (major, minor) = int(note[1]) if note else 12, driver_release()
    if major < needed:
        remedy = "Update the driver"
        if major == 12:
            remedy += ", or `pip install '.[cu12]'` and build any bundle again"
        raise DeviceError(
            f"The driver is for CUDA {major}.{minor}, and cannot load kernels that were compiled "
            f"with CUDA {needed}. {remedy}."
        )
