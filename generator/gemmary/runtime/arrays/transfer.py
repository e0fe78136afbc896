"""Brings arrays to a call: NumPy's by copying them to the GPU, and others' by ordering streams."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy

from gemmary.runtime.arrays.adapter import Adapter
from gemmary.runtime.arrays.spec import ArraySpec, dense_spec
from gemmary.runtime.devices.device import Device


def spec_of_copy(spec: ArraySpec) -> ArraySpec:
    """A copy on the device is dense, and keeps its original's orientation."""
    dense = dense_spec(spec.element, spec.shape, _stays_column_major(spec))
    return dense._replace(packing=spec.packing)


def _stays_column_major(spec: ArraySpec) -> bool:
    if spec.packing and spec.packing.element == "c32":
        return spec.packing.layout == "col"
    return spec.is_column_major


@contextmanager
def copies_on(
    device: Device,
    stream: int,
    arrays: Mapping[str, tuple[Any, ArraySpec]],
    results: Collection[str],
    updated: Collection[str],
) -> Iterator[dict[str, int]]:
    """Yields the addresses of copies of the arrays. Afterwards it copies the results back.

    Of the results, only those that are `updated` are copied there first.
    """
    ordered = {
        name: array.swapaxes(-1, -2) if _stays_column_major(spec) else array
        for name, (array, spec) in arrays.items()
    }
    with ExitStack() as stack:
        copies = {
            n: stack.enter_context(device.scratch(a.nbytes, stream)) for n, a in ordered.items()
        }
        for name in ordered.keys() - {*results, "workspace"} | {*updated}:
            dense = numpy.ascontiguousarray(ordered[name])
            device.copy(copies[name], dense.ctypes.data, dense.nbytes, stream)
        yield copies
        for name in ordered.keys() & {*results} - {"workspace"}:
            out = ordered[name]
            dense = out if out.flags.c_contiguous else numpy.empty(out.shape, out.dtype)
            device.copy(dense.ctypes.data, copies[name], dense.nbytes, stream)
            if dense is not out:
                out[...] = dense


@contextmanager
def borrowed(
    device: Device, stream: int, ordinal: int, arrays: Sequence[tuple[Adapter, Any]]
) -> Iterator[None]:
    """Has `stream` wait for arrays that may be in use on other streams, which then wait for it."""
    # A graph cannot wait for work outside it.
    if device.is_capturing(stream):
        yield
        return
    others, unordered = set(), []
    for adapter, array in arrays:
        if (other := adapter.stream_of(array, ordinal)) is None:
            adapter.hand_over(array, stream)
            unordered.append(array)
        else:
            others.add(other)
    for other in others:
        device.order(other, stream)
    yield
    for other in others:
        device.order(stream, other)
    if unordered:
        # Their libraries cannot be made to wait, and may use the memory again once it is freed.
        device.hold(unordered, stream)
