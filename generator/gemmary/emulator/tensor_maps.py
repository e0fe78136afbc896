"""Tensor maps for csrc_templates/emulator/machine/tma.h, held to the driver's rules."""

import ctypes
import struct

from gemmary.errors import DeviceError
from gemmary.runtime.devices.device import TensorLayout


def encode_tensor_map(layout: TensorLayout) -> bytes:
    size, extents, strides, box, rounds_to_tf32 = layout
    rules = {
        "each extent must be from 1 to 2^32": all(1 <= n <= 2**32 for n in extents),
        "each stride must be a multiple of 16 bytes, below 2^40": all(
            stride % 16 == 0 and 0 <= stride < 2**40 for stride in strides
        ),
        "each side of its box must be from 1 to 256": all(1 <= side <= 256 for side in box),
        "a row of its box must be a multiple of 16 bytes": box[0] * size % 16 == 0,
    }
    for rule, holds in rules.items():
        if not holds:
            raise DeviceError(f"The driver would refuse this tensor map: {rule}. It is {layout}.")
    return struct.pack("12Q32x", 0, size, *extents, *strides, *box[:2], rounds_to_tf32)


def replace_address(at: int, address: int) -> None:
    """Points the tensor map that lies at `at` to an array."""
    if address % 16:
        raise DeviceError(
            "The driver would refuse a tensor map's address: it must be a multiple of 16."
        )
    ctypes.c_uint64.from_address(at).value = address
