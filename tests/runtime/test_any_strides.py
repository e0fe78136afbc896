"""Any size, stride, offset, batch and number of slices, with guard bytes round every buffer."""

import random

import numpy as np
import pytest

import gemmary
from support import TINY, exact_product, fetch, operation_of, place, whole_numbers

EPILOGUE = "{inputs: {bias: per_column}, d: alpha * acc + beta * c + bias}"
ENTRIES = [
    "mainloop: warp_specialized, tile: 64x64x64, stages: 3, split_k: parallel",
    "mainloop: warp_specialized, tile: 128x32x64, stages: 2, split_k: stream, cluster: 1x2",
    "mainloop: multistage, tile: 32x32x32, alignment: 2, split_k: serial",
    "mainloop: pipelined, tile: 32x32x32, split_k: cluster, store: direct",
]


def declare(entry):
    return f"{{element: f16, layout_b: col, epilogue: {EPILOGUE}, kernels: [{{{entry}}}]}}"


def guarded(generator, values):
    """The values, at odd strides inside a buffer that is otherwise NaN."""
    order = list(range(values.ndim))
    if generator.random() < 0.5:
        generator.shuffle(order)
    strides, extent = [0] * values.ndim, 1
    for axis in reversed(order):
        strides[axis] = extent * generator.choice([1, 1, 1, 1, 2])
        extent = strides[axis] * values.shape[axis] + generator.choice([0, 1, 3])
        extent += generator.choice([0, -extent % 8])
    buffer = np.full(extent + 64, np.nan, np.float16)
    start = generator.choice([24, 24, 25, 28])
    view = np.ndarray(values.shape, values.dtype, buffer, 2 * start, [2 * s for s in strides])
    view = view[tuple(slice(None, None, generator.choice([1] * 7 + [-1])) for _ in order)]
    view[...] = values
    return view


def whole_buffer(view, placed):
    """The buffer that `placed` is a view of, as it is now."""
    if placed is view:
        return view.base
    import cupy

    start = placed.data - (view.ctypes.data - view.base.ctypes.data)
    return cupy.ndarray(view.base.shape, view.dtype, start).get()


def check(seed, device):
    generator = random.Random(seed)
    m, n, k = (
        generator.choice([1, 2, 8, 64, generator.randint(1, top)]) for top in (150, 150, 300)
    )
    k = generator.choice([k, k + 200])
    batch = [generator.randint(1, 3) for _ in range(generator.choice([0, 0, 1, 2, 3]))]

    def operand(*sides, broadcasts=True):
        leading = [generator.choice([size, size, 1]) if broadcasts else size for size in batch]
        return guarded(generator, whole_numbers(*leading, *sides, seed=seed))

    host = {"a": operand(m, k, broadcasts=False), "b": operand(k, n), "c": operand(m, n)}
    host |= {"bias": operand(n), "out": operand(m, n, broadcasts=False)}
    expected = exact_product(host["a"], host["b"]) + host["c"] + host["bias"][..., None, :]
    placed = {name: place(view, device) for name, view in host.items()}
    operation = operation_of(declare(ENTRIES[seed % len(ENTRIES)]), device, seed=seed)
    slices = generator.choice([None, 1, 2, 3, 8])
    size = operation.plan(**placed, split_k_slices=slices).workspace_size
    frame = place(np.full(size + 64, 0xFF, np.uint8), device)
    operation(**placed, split_k_slices=slices, workspace=frame[32 : 32 + size])

    after = whole_buffer(host["out"], placed["out"]).copy()
    host["out"].base[...] = np.nan
    host["out"][...] = expected
    np.testing.assert_array_equal(after, host["out"].base)
    assert (np.delete(fetch(frame), np.s_[32 : 32 + size]) == 0xFF).all()


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_on_the_emulator(first):
    for seed in range(first, first + 30):
        check(seed, "emulator")


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(0, 2000, 250))
def test_on_the_gpu(first):
    for seed in range(first, first + 250):
        check(seed, "cuda")


@pytest.mark.parametrize(("m", "n", "k"), [(2, 4, 3), (1, 105, 107)])
def test_odd_sizes(m, n, k, device):
    a, b = whole_numbers(m, k), whole_numbers(k, n)
    frame = place(np.full(m * n + 16, 99, np.float16), device)
    out = frame[8:-8].reshape(m, n)
    gemmary.matmul(place(a, device), place(b, device), out=out, device=device)
    np.testing.assert_array_equal(fetch(frame), np.pad((a @ b).ravel(), 8, constant_values=99))


@pytest.mark.parametrize("shifted", ["a", "b", "bias", "out"])
def test_odd_addresses(shifted, device):
    bias = whole_numbers(64)
    arrays = {}
    for name, values in {"a": 1, "b": 1, "bias": bias, "out": np.nan}.items():
        shape = (64,) if name == "bias" else (64, 64)
        buffer = np.empty(64 * 64 + 8, np.float16)
        view = buffer[int(name == shifted) :][: np.prod(shape)].reshape(shape)
        view[...] = values
        arrays[name] = place(view.T if name == "b" else view, device)
    plan = operation_of(declare(ENTRIES[0]), device).plan(**arrays)
    assert (f"{shifted} is repacked" in plan.explain()) == (shifted in ("a", "b"))
    np.testing.assert_array_equal(fetch(plan.run()), np.broadcast_to(64 + bias, (64, 64)))


@pytest.mark.parametrize(
    "view",
    [lambda a: a[:, :16], lambda a: a[::-1, 16:], lambda a: a[:, ::-2]],
)
def test_slices_act_as_their_copies(view, device):
    a, b = whole_numbers(16, 32), whole_numbers(8, 16).T
    d = operation_of(TINY, device)(view(place(a, device)), place(b, device))
    np.testing.assert_array_equal(fetch(d), exact_product(view(a), b))


def test_a_repeated_row_is_repacked_for_tma(device):
    a, b = np.broadcast_to(whole_numbers(1, 16), (24, 16)), whole_numbers(8, 16).T
    d = operation_of(TINY, device)(place(a, device), place(b, device))
    np.testing.assert_array_equal(fetch(d), exact_product(a, b))


@pytest.mark.parametrize("element", [np.int8, np.float32, np.float64])
def test_every_element_size_is_repacked(element, device):
    a, b = whole_numbers(9, 37, dtype=element), whole_numbers(37, 11, dtype=element)
    d = gemmary.matmul(place(a[::-1], device), place(b, device), device=device)
    np.testing.assert_array_equal(fetch(d), exact_product(a[::-1], b))
