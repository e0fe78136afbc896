"""Grouped problems of small whole numbers, and their exact results."""

import numpy as np

from gemmary.hardware.elements import ELEMENTS
from quantised.drawn import put
from support import whole_numbers

# Empty groups first, last and together; one row; and more than any tile or cluster has.
SIZES = (0, 5, 0, 0, 1, 301, 64, 17, 0)
SPARE_ROWS = 9


def ends_of(sizes):
    return np.cumsum(sizes, dtype=np.int32)


def group_of_row(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def matrices(device, element, *shape, layout="row", seed=0):
    """An array where the device reads it, and its values."""
    values = whole_numbers(*shape, dtype=np.float64, seed=seed)
    if ELEMENTS[element].part:
        values = values + 1j * whole_numbers(*shape, dtype=np.float64, seed=seed + 100)
    stored = values.astype(ELEMENTS[element].dtype)
    if layout == "col":
        return put(stored.swapaxes(-1, -2).copy(), device).swapaxes(-1, -2), values
    return put(stored, device), values


def by_rows(a, b, sizes):
    """The product of each group's rows, and zeros for the rest."""
    d = np.zeros((len(a), b.shape[-1]), np.result_type(a, b))
    for weight, end, size in zip(b, ends_of(sizes), sizes, strict=True):
        d[end - size : end] = a[end - size : end] @ weight
    return d


def by_k(a, b, sizes):
    spans = [slice(end - size, end) for end, size in zip(ends_of(sizes), sizes, strict=True)]
    return np.stack([a[:, span] @ b[span] for span in spans])


def live(values, sizes):
    """With zeros past the last group."""
    return np.concatenate([values[: sum(sizes)], np.zeros_like(values[sum(sizes) :])])


def indices(count, bound, seed=0):
    return np.random.default_rng(seed).integers(0, bound, count)


def permutation(count, seed=0):
    return np.random.default_rng(seed).permutation(count).astype(np.int32)


def exactly(array):
    """On the host, in a type that holds any element."""
    if hasattr(array, "cpu"):
        return (array if array.is_complex() else array.double()).cpu().numpy()
    return array.astype(complex if array.dtype.kind == "c" else float)
