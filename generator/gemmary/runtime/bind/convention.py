"""How a call passes its arrays and its numbers."""

import struct
from typing import Any

import numpy as np

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.adapter import Adapter
from gemmary.runtime.call import Call
from gemmary.runtime.devices.device import HOST

_pack_f32 = struct.Struct("f").pack


class Convention:
    """Where each of a call's values goes, whatever its sizes.

    A run has a list of values: one for each entry of the key, which starts with A's, then the
    address of each result that it allocates, then that of its workspace.
    """

    def __init__(self, call: Call) -> None:
        self.device, self.source, self.signature = call.device, call.table.source, call.signature
        self.operands = operands = call.operands
        key = operands.key
        self.elements = elements = call.variant.elements
        self.defaults = {n: pack_scalar(n, v, elements[n]) for n, v in operands.defaults.items()}
        self.made = made = [n for n in (*call.results, "workspace") if n not in operands.specs]
        self.slots = {name: slot for slot, name in enumerate([entry[0] for entry in key] + made)}
        self.written, self.ordinal = (*operands.written, *made), operands.ordinal
        self.updated = call.updated
        adapters: dict[int, Any] = {i: entry[2] for i, entry in enumerate(key) if entry[2]}
        self.adapter: Adapter = adapters[0]
        self.marked = [(adapters[i], i) for i in map(self.slots.__getitem__, operands.written)]
        self.visitors = [
            (adapter, slot)
            for slot, adapter in adapters.items()
            if self.ordinal != HOST and (adapter.is_foreign or adapter is not self.adapter)
        ]
        """The arrays that may be in use on another stream."""
        self.is_direct = not (operands.originals or self.visitors)


def pack_scalar(name: str, value: Any, element: str) -> bytes:
    """A number as that element, which must be able to hold it."""
    # NumPy would make the comparisons below in its scalar's own type, which may overflow.
    value = value.item() if isinstance(value, np.generic) else value
    kind, real = ELEMENTS[element], value.real
    if kind.part:
        return pack_scalar(name, real, kind.part) + pack_scalar(name, value.imag, kind.part)
    if kind.is_float:
        fits = not kind.highest < abs(real) < float("inf")
    else:
        fits = kind.lowest <= real <= kind.highest and real % 1 == 0
    if value.imag or not fits:
        message = f"{name} is {value}, but it is passed as {element}, which cannot hold that."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return _pack_f32(real) if element == "f32" else bytes(kind.dtype.type(real).tobytes())
