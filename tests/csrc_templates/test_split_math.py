"""`math: split` keeps f32's accuracy on any input."""

import numpy as np
import pytest

from support import kernel_error, operation_of, source_of

ENTRIES = {
    "wgmma": "mainloop: warp_specialized, tile: 128x40x64, store: direct",
    "mma": "mainloop: multistage, tile: 32x32x16",
    "simt": "op_class: simt, tile: 32x32x16",
}
M, N, K = 70, 50, 200


def scaled(rows, columns, row_decades, column_decades, spread, random):
    exponents = random.uniform(-1, 1, (rows, 1)) * row_decades
    exponents = exponents + random.uniform(-1, 1, (1, columns)) * column_decades
    exponents = exponents + random.uniform(-1, 1, (rows, columns)) * spread
    return random.normal(size=(rows, columns)) * 10**exponents


def opposed(random):
    """The small values of each operand meet the large ones of the other, so all of them count."""
    scales = 10 ** random.uniform(-28, 28, K)
    return random.normal(size=(M, K)) * scales, random.normal(size=(K, N)) / scales[:, None]


def one_outlier(random):
    a = random.normal(size=(M, K))
    a[3, 7] *= 1e-12
    return a, np.eye(K, N)


DATA = {
    "normal": lambda r: (r.normal(size=(M, K)), r.normal(size=(K, N))),
    "positive": lambda r: (r.uniform(size=(M, K)), r.uniform(size=(K, N))),
    "tiny by huge": lambda r: (r.normal(size=(M, K)) * 1e-30, r.normal(size=(K, N)) * 1e30),
    "rows and columns": lambda r: (scaled(M, K, 16, 0, 0, r), scaled(K, N, 0, 16, 0, r)),
    "within rows": lambda r: (scaled(M, K, 0, 0, 15, r), scaled(K, N, 0, 0, 15, r)),
    "near the limit": lambda r: (scaled(M, K, 0, 0, 3, r), np.eye(K, N)),
    "sparse": lambda r: (r.normal(size=(M, K)) * (r.uniform(size=(M, K)) < 0.01), np.ones((K, N))),
    "largest": lambda r: (np.eye(M, K) * np.finfo(np.float32).max, np.full((K, N), 0.5)),
    "opposed": opposed,
    "one outlier": one_outlier,
}


def split(element, entry, device):
    kernels = f"[{{{ENTRIES[entry]}}}]"
    if element == "c64":
        kernels = kernels.replace("128x40", "64x24")
    fields = f"element: {element}, math: split, layout_b: row, epilogue: convert"
    return operation_of(f"{{{fields}, kernels: {kernels}}}", device)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("element", ["f32", "c64"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_every_element_of_d_is_accurate(entry, element, data, device):
    a, b = (each.astype(np.float32) for each in DATA[data](np.random.default_rng(0)))
    if element == "c64":
        a, b = a * np.complex64(0.6 + 0.8j), b * np.complex64(0.8 - 0.6j)
    wide_a, wide_b = a.astype(np.complex128), b.astype(np.complex128)
    error = abs(split(element, entry, device)(a, b) - wide_a @ wide_b)
    # Three products of 22-bit operands, and the roundings of the sum. tf32 errs 500 times as much.
    assert (error <= 2.0**-20 * (abs(wide_a) @ abs(wide_b))).all()


@pytest.mark.parametrize("entry", ENTRIES)
def test_infinities_and_nans_land_where_f32_puts_them(entry, device):
    a, b = np.ones((M, K), np.float32), np.ones((K, N), np.float32)
    a[1, 3], a[2, 70], a[2, 150], a[40, 199], b[9, 5] = np.inf, np.inf, -np.inf, np.nan, -np.inf
    b[3, 8] = a[60] = 0
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_array_equal(split("f32", entry, device)(a, b), expected)


@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        ("layout_a: col, layout_b: col", "tile: 64x64x64, cluster: 1x2, split_k: stream"),
        ("layout_b: row, layout_d: col", "tile: 128x128x64, split_k: serial"),
        ("layout_b: col, output: f16", "tile: 128x64x64, split_k: cluster"),
        ("layout_b: row, epilogue: {d: acc_left * acc_right}", "split_k: parallel"),
    ],
)
def test_it_combines_with_the_other_options(fields, entry, device):
    source = source_of(f"{{element: f32, math: split, {fields}, kernels: [{{{entry}}}]}}")
    assert kernel_error(source, source.kernels("op", None)[0], device, split_k_slices=3) <= 1


@pytest.mark.parametrize("k", [0, 1, 64])
def test_any_strides_and_broadcasts(k, device):
    random = np.random.default_rng(0)
    a = random.integers(-9, 9, (2, 1, 5, 2 * k)).astype(np.float32)[..., ::-1, ::2]
    b = random.integers(-9, 9, (3, 1, k)).astype(np.float32).swapaxes(-1, -2)
    np.testing.assert_array_equal(split("f32", "wgmma", device)(a, b), a @ b)


LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(
    ("x", "y"),
    [(LARGEST, 1), (-1, LARGEST), (LARGEST / 2, 2), (LARGEST / 2**64, 2**64), (LARGEST, 2)],
)
def test_only_a_product_that_overflows_f32_is_infinite(x, y, entry, device):
    a, b = np.full((1, 1), x, np.float32), np.full((1, 1), y, np.float32)
    with np.errstate(over="ignore"):
        assert split("f32", entry, device)(a, b) == a * b
