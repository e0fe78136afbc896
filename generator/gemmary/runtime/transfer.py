"""Carries NumPy operands to a GPU, and the result back."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from gemmary.runtime.device import Device
from gemmary.runtime.packed import unwrapped
from gemmary.runtime.views import Form, View, dense_form


def form_on_device(form: Form) -> Form:
    """Copies are dense, and keep their original's orientation."""
    dense = dense_form(form.element, form.shape, _stays_column_major(form))
    return dense._replace(packing=form.packing)


def _stays_column_major(form: Form) -> bool:
    if form.packing and form.packing.element == "c32":
        return form.packing.layout == "col"
    return form.is_column_major


@contextmanager
def copies_on(
    device: Device,
    arrays: Mapping[str, Any],
    views: Mapping[str, View],
    results: Collection[str],
    stream: int,
) -> Iterator[dict[str, int]]:
    """Yields their addresses."""
    import numpy

    def in_copy_order(name: str) -> Any:
        array = unwrapped(arrays[name])
        return array.swapaxes(-1, -2) if _stays_column_major(views[name].form) else array

    with ExitStack() as stack:
        copies = {}
        for name, array in arrays.items():
            address = stack.enter_context(device.scratch(unwrapped(array).nbytes, stream))
            copies[name] = address
            if name not in (*results, "workspace"):
                dense = numpy.ascontiguousarray(in_copy_order(name))
                device.copy(address, dense.ctypes.data, dense.nbytes, stream)
        yield copies
        for name in results:
            out = in_copy_order(name)
            dense = out if out.flags.c_contiguous else numpy.empty(out.shape, out.dtype)
            device.copy(dense.ctypes.data, copies[name], dense.nbytes, stream)
            if dense is not out:
                out[...] = dense
