"""Lays launches' parameters out as bytes, and patches addresses and scalars into those."""

import array
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from gemmary.hardware.coords import round_up
from gemmary.runtime.bind.convention import Convention, pack_scalar
from gemmary.runtime.devices.device import Device, Launch
from gemmary.runtime.lower.evaluator import Clear, Step

_MAP_ALIGNMENT, _MAP_BYTES = 64, 128
_put_scalar = struct.Struct("16s").pack_into


class Image(NamedTuple):
    """Some launches' parameters, end to end, with lists of the holes that each run fills."""

    data: bytes
    launches: tuple[Launch, ...]
    """Their addresses are counted from the start of the data."""
    pointers: tuple[tuple[int, int, int], ...]
    maps: tuple[tuple[int, int, int], ...]
    """Each hole's slot, its place in the data, and what to add to the slot's address."""
    numbers: tuple[tuple[int, int, str, str], ...]


def lay_out(steps: Sequence[Step], convention: Convention) -> Image:
    """Loads the steps' programs, and writes all of their parameters that never change."""
    data, slots, device = bytearray(), convention.slots, convention.device
    launches: list[Launch] = []
    pointers, maps, numbers = [], [], []
    for step in steps:
        # Each has a word of its own in front: the address that the driver is given.
        word, start = len(data), len(data) + _MAP_ALIGNMENT
        data += bytes(_MAP_ALIGNMENT)
        if isinstance(step, Clear):
            pointers.append((slots[step.buffer], word, step.offset))
            launches.append((None, step.size, 0, word))
            continue
        function, blocks = device.load(convention.source, step.program), step.blocks
        if step.fits_device:
            blocks = min(blocks, device.resident_blocks(function, step.cluster_blocks))
        launches.append((function, blocks, step.cluster_blocks, word))
        data += step.words.ljust(round_up(step.program.parameter_bytes, _MAP_ALIGNMENT), b"\0")
        pointers += [(slots[b], start + at, by) for at, b, by in step.pointers if b]
        for at, buffer, offset, layout in filter(None, step.tensor_maps):
            data[start + at : start + at + _MAP_BYTES] = device.encode_map(layout)
            maps.append((slots[buffer], start + at, offset))
        for at, name in step.scalars:
            if name in convention.defaults:
                _put_scalar(data, start + at, convention.defaults[name])
            elif name in convention.operands.numbers:
                numbers.append((slots[name], start + at, name, convention.elements[name]))
    return Image(bytes(data), tuple(launches), tuple(pointers), tuple(maps), tuple(numbers))


class Binding:
    """A copy of an image, with its holes filled. A run has it to itself while it queues."""

    def __init__(self, image: Image, device: Device) -> None:
        data, launches, self._pointers, maps, self._numbers = image
        memory = array.array("Q", bytes(_MAP_ALIGNMENT) + data)
        skipped = -memory.buffer_info()[0] % _MAP_ALIGNMENT
        start, self._words = memory.buffer_info()[0] + skipped, memoryview(memory)[skipped // 8 :]
        self._words.cast("B")[: len(data)] = data
        self.launches = []
        for function, size, cluster_blocks, at in launches:
            self._words[at // 8] = start + at + _MAP_ALIGNMENT
            self.launches.append((function, size, cluster_blocks, start + at))
        self._maps = tuple([(slot, device.map_at(start + at), by) for slot, at, by in maps])
        self._replace_address = device.replace_address
        self._values: Any = None

    def bind(self, values: list[Any]) -> None:
        """Writes what differs from the last run."""
        words, last = self._words, self._values
        if values != last:
            for slot, at, offset in self._pointers:
                words[at >> 3] = values[slot] + offset
            for slot, tensor_map, offset in self._maps:
                if last is None or values[slot] != last[slot]:
                    self._replace_address(tensor_map, values[slot] + offset)
            self._values = values
        # Numbers that compare equal may still differ, as 0.0 and -0.0 do.
        for slot, at, name, element in self._numbers:
            _put_scalar(words, at, pack_scalar(name, values[slot], element))
