"""Moves a quantised matrix between its plain form and the layout of arrays/blocking.py.

Everything here has K as its last axis.
"""

import math
from typing import Any

from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.namespace import cast, dense, module_of, padded, reinterpret

_S4_OFFSET = 8


def shuffled_codes(codes: Any, blocking: Blocking) -> Any:
    """From one code in each byte. csrc_templates/encoding/codes.cuh has the order of nibbles."""
    stored, shape = reinterpret(codes, "u8"), blocking.storage_shape
    if ELEMENTS[blocking.element].bits == 8:
        return dense(padded(stored, shape[-1]))
    if blocking.element == "s4":
        stored = (stored + _S4_OFFSET) & 15
    # The axes are the run, its step of 16, that step's half, and the place in that.
    runs = padded(stored, 2 * shape[-1]).reshape(*shape[:-1], shape[-1] // 16, 2, 2, 8)
    return dense((runs[..., 0, :] | runs[..., 1, :] << 4).swapaxes(-1, -2).reshape(shape))


def plain_codes(stored: Any, blocking: Blocking) -> Any:
    *lines, k = blocking.by_lines().shape
    if ELEMENTS[blocking.element].bits == 8:
        return reinterpret(stored, blocking.element)[..., :k]
    runs = stored.reshape(*lines, stored.shape[-1] // 16, 8, 2).swapaxes(-1, -2)
    halves = module_of(stored).stack([runs & 15, runs >> 4], -2)
    codes = halves.reshape(*lines, 2 * stored.shape[-1])[..., :k]
    return cast(codes, "s8") - _S4_OFFSET if blocking.element == "s4" else codes


def shuffled_blocks(values: Any, blocking: Blocking) -> Any:
    """From scales or zero points in their logical shape."""
    depth, length = blocking.storage_shape
    by_depth = padded(module_of(values).moveaxis(values, -1, 0), blocking.pitch)
    return dense(padded(by_depth.reshape(depth, math.prod(by_depth.shape[1:])), length))


def plain_blocks(stored: Any, blocking: Blocking) -> Any:
    batch, (lines, depth) = blocking.shape[:-2], blocking.by_lines().counts
    matrices = stored[:, : math.prod(batch) * blocking.pitch].reshape(depth, *batch, blocking.pitch)
    return module_of(stored).moveaxis(matrices[..., :lines], 0, -1)
