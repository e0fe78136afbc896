"""The emulator holds one cluster at a time, in any order: a mode that needed two would hang."""

import numpy as np
import pytest

from gemmary.profiler.workload import Row
from support import (
    exact_product,
    fetch,
    kernel_error,
    operation_of,
    place,
    source_of,
    whole_numbers,
)

MODES = ["serial", "parallel", "cluster", "stream"]
MAINLOOPS = {
    "warp_specialized": "tile: 64x64x64, stages: 3",
    "multistage": "tile: 32x32x32",
    "pipelined": "tile: 32x32x64, partitions_k: 2, store: direct",
}
RELU = "epilogue: linear_combination_relu"


def declare(mode, mainloop="warp_specialized", fields="element: f16, layout_b: col", entry=None):
    entry = f"mainloop: {mainloop}, {entry or MAINLOOPS[mainloop]}, split_k: {mode}"
    return f"{{{fields}, {RELU}, kernels: [{{{entry}}}]}}"


@pytest.mark.parametrize("mainloop", MAINLOOPS)
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_with_every_mainloop(mode, mainloop, device):
    source = source_of(declare(mode, mainloop))
    (kernel,) = source.kernels("op", None)
    for slices in (None, 1, 2, 5, 8):
        row = Row(70, 100, 1000, batch=3)
        assert kernel_error(source, kernel, device, row, split_k_slices=slices) <= 1


@pytest.mark.parametrize(
    ("mode", "mainloop", "fields", "entry"),
    [
        (
            "parallel",
            "warp_specialized",
            "element: bf16, layout_d: col",
            "tile: 128x128x64, cluster: 2x1",
        ),
        ("stream", "warp_specialized", "element: bf16", "tile: 128x128x64, cluster: 1x2"),
        ("cluster", "warp_specialized", "element: f16, output: f32", "tile: 128x128x64"),
        ("serial", "warp_specialized", "element: f16, layout_d: col", "tile: 128x128x64"),
        ("parallel", "pipelined", "element: s8, layout_d: col_interleaved32", "tile: 32x32x64"),
        ("cluster", "multistage", "element: f64", "tile: 32x32x16"),
        ("stream", "multistage", "element: f32", "tile: 32x32x8"),
        ("serial", "multistage", "element: b1", "tile: 32x32x512"),
    ],
)
def test_other_elements_and_layouts(mode, mainloop, fields, entry, device):
    source = source_of(declare(mode, mainloop, f"{fields}, layout_b: col", entry))
    (kernel,) = source.kernels("op", None)
    assert kernel_error(source, kernel, device, split_k_slices=3) <= 1


@pytest.mark.parametrize("multiprocessors", [3, 4, 7])
def test_stream_k_balances_an_unfilled_wave(multiprocessors):
    operation = operation_of(declare("stream"), "emulator", multiprocessors=multiprocessors)
    a, b = whole_numbers(64, 16384), whole_numbers(64 * (2 * multiprocessors + 1), 16384).T
    plan = operation.plan(a, b)
    assert f"cuts {multiprocessors + 1} tiles into {multiprocessors} even shares" in plan.explain()
    np.testing.assert_array_equal(plan.run(), np.maximum(exact_product(a, b), 0))


@pytest.mark.parametrize("mode", MODES)
def test_slices_are_neither_rounded_nor_activated(mode, device):
    # The first half overflows f16, and the second is negative.
    a = np.repeat(np.float16([[256, -256]]), 128, axis=1)
    b = np.full((1, 256), 256, np.float16).T
    b[-1] = 255
    assert operation_of(declare(mode), device)(a, b, split_k_slices=2) == 256


@pytest.mark.parametrize("mainloop", MAINLOOPS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("k", "slices"), [(100, 3), (8, 16), (0, 4)])
def test_short_slices_read_nothing_beyond_k(mode, mainloop, k, slices, device):
    frames = np.full((2, 17, 112), np.nan, np.float16)
    frames[:, :16, :k] = 1
    a, b = place(frames, device)[:, :16, :k]
    d = operation_of(declare(mode, mainloop), device)(a, b.T, split_k_slices=slices)
    np.testing.assert_array_equal(fetch(d), np.full((16, 16), k))


@pytest.mark.parametrize("mode", MODES)
def test_dirty_memory_and_empty_results(mode, device):
    operation = operation_of(declare(mode), device)
    a, b = place(whole_numbers(70, 512), device), place(whole_numbers(72, 512), device).T
    size = operation.plan(a, b, split_k_slices=4).workspace_size
    workspace = place(np.full(size // 4, np.nan, np.float32), device)
    out = place(np.full((70, 72), np.nan, np.float16), device)
    for _ in range(2):
        operation(a, b, out=out, workspace=workspace, split_k_slices=4)
        np.testing.assert_array_equal(fetch(out), np.maximum(exact_product(fetch(a), fetch(b)), 0))
    assert operation(a[:0], b, split_k_slices=4).shape == (0, 72)
    assert operation(a[None][:0], b, split_k_slices=4).shape == (0, 70, 72)


@pytest.mark.parametrize("mode", MODES)
def test_the_bits_do_not_depend_on_the_order_of_blocks(mode):
    a, b = np.random.default_rng(0).normal(size=(2, 70, 1024)).astype(np.float16)
    operation = declare(mode, fields="element: f16, layout_b: col, output: f32")
    results = {
        operation_of(operation, "emulator", seed=seed)(a, b.T, split_k_slices=slices).tobytes()
        for seed in range(5)
        for slices in (2, 7)
    }
    assert len(results) == 2


def test_the_kind_makes_parallel_the_default(device):
    entry = "{arch: sm_80, mainloop: pipelined, tile: [64x64x32, 128x128x32], store: direct}"
    fields = "kind: gemm_splitk_parallel, element: f16, output: f32, layout_a: col"
    operation = operation_of(f"{{{fields}, kernels: [{entry}]}}", device)
    assert {kernel.split_k for kernel in operation.kernels} == {"parallel"}
    x = whole_numbers(9000, 24)
    plan = operation.plan(x.T, x, alpha=1 / 64, split_k_slices=77)
    assert "77 slices" in plan.explain()
    np.testing.assert_array_equal(plan.run(), exact_product(x.T, x) / 64)


@pytest.mark.gpu
@pytest.mark.parametrize("mainloop", ["warp_specialized", "multistage"])
@pytest.mark.parametrize("mode", MODES)
def test_a_thousand_repeats_give_the_same_bits_on_a_busy_card(mode, mainloop):
    torch = pytest.importorskip("torch")
    operation = operation_of(
        declare(mode, mainloop, "element: f16, layout_b: col, output: f32"), "cuda"
    )
    a, b, noise = torch.randn(3, 2048, 4096, device="cuda", dtype=torch.half)
    plan = operation.plan(a[:500], b[:300].T, split_k_slices=7)
    first, other_stream = plan.run().view(torch.int32), torch.cuda.Stream()
    torch.cuda.synchronize()
    differences = torch.zeros((), device="cuda", dtype=torch.int64)
    for repeat in range(2000):
        if repeat >= 1000:
            with torch.cuda.stream(other_stream):
                noise @ noise.T
                noise.T @ noise
        differences += (plan.run().view(torch.int32) != first).sum()
    assert differences.item() == 0
    assert first.any()


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
def test_two_streams_share_no_counters(mode):
    torch = pytest.importorskip("torch")
    operation = operation_of(declare(mode), "cuda")
    ones = torch.ones(16, 8192, device="cuda", dtype=torch.half)
    plans = [operation.plan(scale * ones, ones.T, split_k_slices=8) for scale in (1, 2)]
    streams, results = [torch.cuda.Stream() for _ in plans], [[], []]
    torch.cuda.synchronize()
    for _ in range(5000):
        for plan, stream, kept in zip(plans, streams, results, strict=True):
            with torch.cuda.stream(stream):
                kept.append(plan.run())
    torch.cuda.synchronize()
    assert [torch.stack(kept).unique().tolist() for kept in results] == [[8192], [16384]]


@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["torch", "cupy"])
@pytest.mark.parametrize("mode", MODES)
def test_a_graph_keeps_its_own_workspace(mode, framework):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    operation = operation_of(declare(mode), "cuda")
    a, b, large = (torch.ones(n, 2048, device="cuda", dtype=torch.half) for n in (64, 64, 512))
    d = torch.empty(64, 64, device="cuda", dtype=torch.half)
    wrap = cupy.asarray if framework == "cupy" else lambda tensor: tensor
    plan = operation.plan(wrap(a), wrap(b).T, out=wrap(d), split_k_slices=4)
    plan.run()
    stream = torch.cuda.Stream()
    with cupy.cuda.Stream.from_external(stream):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            plan.run()
        # These would get the graph's workspace, had it gone back to a pool.
        bystanders = [cupy.full(plan.workspace_size + 1 - i, 7, "u1") for i in range(2)]
    bystanders.append(torch.full((plan.workspace_size,), 7, device="cuda", dtype=torch.uint8))
    operation(wrap(large), wrap(large).T, split_k_slices=8)
    torch.cuda.synchronize()
    a.fill_(2)
    graph.replay()
    torch.cuda.synchronize()
    assert (d == 4096).all()
    assert all((each == 7).all() for each in bystanders)
