import numpy as np
import pytest

from gemmary.errors import ManifestError
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.plan import Plan
from support import (
    exact_product,
    fetch,
    kernel_error,
    operation_of,
    place,
    source_of,
    whole_numbers,
)

INPUTS = (
    "epilogue: {inputs: {scale: per_row, bias: per_column, x: matrix}, "
    "d: scale * acc + bias * x, outputs: {raw: acc}}"
)
REDUCTIONS = (
    "epilogue: {d: acc, outputs: "
    "{rows: row_sum(acc * acc), columns: column_max(acc), all: sum(abs(acc))}}"
)
HALVES = "epilogue: {inputs: {bias: per_column}, d: silu(acc_left + bias) * acc_right}"
NEIGHBOURS = HALVES.replace("left", "even").replace("right", "odd")
TOKENS = "layout_b: col, kernels: [{operands: swapped, tile: 96x64x64, stages: 2}]"


def swapped(fields, entry):
    source = source_of(f"{{{fields}, kernels: [{{operands: swapped, {entry}}}]}}")
    return source, source.kernels("op", None)[0]


@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        ("element: bf16, layout_b: col", "tile: 256x128x64, cluster: 1x2, stages: 2"),
        ("element: bf16, layout_b: col", "tile: 192x128x64, warp_tile: 192x128x64, stages: 2"),
        ("element: f16, layout_b: row", "tile: 64x256x64, cluster: 2x1, stages: 2"),
        ("element: f16, layout_b: col", "tile: 40x192x32, cluster: 2x2, stages: 3"),
        ("element: f16, layout_a: col, layout_d: col", "tile: 48x64x128, stages: 2"),
        ("element: f16, layout_b: col, accumulator: f16", "tile: 32x128x64, stages: 2"),
        ("element: f16, layout_b: col, output: f32", "tile: 64x64x64, store: direct, stages: 2"),
        ("element: f16, layout_b: col, output: e4m3", "tile: 32x128x64, stages: 2"),
        (f"element: f16, layout_b: col, output: s8, {NEIGHBOURS}", "tile: 32x128x64, stages: 2"),
        ("element: e4m3, element_b: e5m2, layout_b: col", "tile: 32x128x128, stages: 2"),
        ("element: s8, element_b: u8, layout_b: col", "tile: 48x64x128, stages: 2"),
        ("element: f32, math: tf32, layout_b: col", "tile: 24x64x32, stages: 2"),
        ("element: f32, math: tf32, layout_b: row", "tile: 40x256x32, cluster: 2x1, stages: 2"),
        (f"element: f32, math: tf32, layout_b: row, {HALVES}", "tile: 24x128x16, stages: 2"),
    ],
)
def test_elements_layouts_and_tiles(fields, entry, device):
    assert kernel_error(*swapped(fields, entry), device) <= 1


def test_a_row_major_b_of_tf32_is_read_in_place():
    fields = "element: f32, math: tf32, layout_b: row, kernels: {operands: swapped, tile: 24x64x32}"
    a, b = whole_numbers(24, 64, dtype="f4"), whole_numbers(64, 64, dtype="f4")
    assert "repacked" not in operation_of(f"{{{fields}}}", "emulator").plan(a, b).explain()


def test_only_a_lean_epilogue_leaves_registers_for_192_sums():
    entry = "tile: 192x128x64, warp_tile: 192x128x64"
    assert swapped(f"element: f16, layout_b: col, {HALVES}", entry)[1].tile.m == 192
    with pytest.raises(ManifestError, match="192 sums, and there are registers for 160"):
        swapped(f"element: f16, layout_b: col, {INPUTS}", entry)


@pytest.mark.parametrize("split", ["parallel", "serial", "cluster", "stream"])
@pytest.mark.parametrize("epilogue", [INPUTS, REDUCTIONS, HALVES, NEIGHBOURS], ids=range(4))
def test_every_epilogue_under_every_split(epilogue, split, device):
    entry = f"tile: 64x128x64, stages: 3, split_k: {split}"
    source, kernel = swapped(f"element: f16, layout_b: col, {epilogue}", entry)
    for slices in (1, 3):
        assert kernel_error(source, kernel, device, split_k_slices=slices) <= 1


@pytest.mark.parametrize("epilogue", [INPUTS, REDUCTIONS], ids=range(2))
@pytest.mark.parametrize("m", [1, 8, 61, 64, 65, 200])
def test_epilogues_on_tiles_of_any_height(epilogue, m, device):
    entry = "tile: 64x128x64, stages: 3, split_k: parallel"
    source, kernel = swapped(f"element: f16, layout_b: col, {epilogue}", entry)
    assert kernel_error(source, kernel, device, Row(m, 200, 72), split_k_slices=1) <= 1


@pytest.mark.parametrize("m", [1, 7, 8, 9, 33, 95, 96, 97, 185, 193, 290])
@pytest.mark.parametrize(("n", "pitch", "start"), [(144, 160, 8), (67, 72, 0), (67, 69, 1)])
def test_any_m_fills_d_and_nothing_beside_it(m, n, pitch, start, device):
    a, b = whole_numbers(m, 64), whole_numbers(n, 64).T
    frame = place(np.full((m + 2, pitch), 99, np.float16), device)
    window = np.s_[1:-1, start : start + n]
    operation = operation_of(f"{{element: f16, {TOKENS}}}", device)
    operation(place(a, device), place(b, device), out=frame[window])
    expected = np.full((m + 2, pitch), 99.0)
    expected[window] = exact_product(a, b)
    np.testing.assert_array_equal(fetch(frame), expected)


@pytest.mark.parametrize("swap", ["straight", "swapped"])
def test_overlapping_tiles_update_d_in_place_only_once(swap, device):
    entry = f"{{operands: {swap}, tile: 64x64x64, stages: 2}}"
    operation = operation_of(f"{{element: f16, layout_b: col, kernels: [{entry}]}}", device)
    a, b, c = whole_numbers(133, 64), whole_numbers(152, 64).T, whole_numbers(133, 152)
    d = place(c.copy(), device)
    operation(place(a, device), place(b, device), c=d, beta=1, out=d)
    np.testing.assert_array_equal(fetch(d), exact_product(a, b) + c)


@pytest.mark.parametrize(
    ("fields", "entry", "rule"),
    [
        ("element: c32", "tile: 64x64x64", "cannot be swapped"),
        ("element: f16", "mainloop: multistage", "only warp_specialized swaps"),
        ("element: f16", "tile: 64x96x64", "N must be a multiple of 64"),
        ("element: f16", "tile: 64x128x64, warp_tile: 32x128x64", "all of the tile's M"),
    ],
)
def test_what_cannot_be_swapped_says_why(fields, entry, rule):
    with pytest.raises(ManifestError, match=rule):
        swapped(fields, entry)


@pytest.mark.parametrize("swap", ["straight", "swapped"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_short_epilogue_is_right_where_tiles_overlap(swap, in_place, device):
    epilogue = "{inputs: {s: per_row, bias: per_column, x: matrix}, d: s * acc + bias + x}"
    entry = f"{{operands: {swap}, tile: 64x64x64, stages: 2}}"
    fields = f"{{element: f16, layout_b: col, epilogue: {epilogue}, kernels: [{entry}]}}"
    a, b, x = whole_numbers(133, 32), whole_numbers(152, 32).T, whole_numbers(133, 152)
    s, bias = whole_numbers(133, 1)[:, 0].clip(-1, 1), whole_numbers(1, 152)[0]
    given = {"s": place(s, device), "bias": place(bias, device), "x": place(x.copy(), device)}
    out = given["x"] if in_place else place(np.zeros_like(x), device)
    operation_of(fields, device)(place(a, device), place(b, device), out=out, **given)
    np.testing.assert_array_equal(fetch(out), s[:, None] * exact_product(a, b) + bias + x)


@pytest.mark.parametrize("cluster", ["1x1", "2x1"])
@pytest.mark.parametrize("row_tiles", [0, 4, 6, 30])
def test_m_can_be_cut_into_any_number_of_tiles(cluster, row_tiles, device):
    entry = f"{{operands: swapped, tile: 96x64x64, stages: 2, cluster: {cluster}}}"
    operation = operation_of(f"{{element: f16, layout_b: col, kernels: [{entry}]}}", device)
    a, b = whole_numbers(203, 64), whole_numbers(72, 64).T
    choice = Choice(operation.kernels[0], False, 1, row_tiles)
    plan = Plan(operation._table, {"a": place(a, device), "b": place(b, device)}, choice)
    heights = {0: 72 if cluster == "1x1" else 56, 4: 56, 6: 40, 30: 8}
    assert f"fitted to {heights[row_tiles]} rows" in plan.explain()
    np.testing.assert_array_equal(fetch(plan.run()), exact_product(a, b))


@pytest.mark.parametrize("function", ["relu", "gelu"], ids=["unrolled", "looped"])
@pytest.mark.parametrize("split", ["parallel", "stream"])
def test_the_pieces_of_a_matrix_input_take_turns(split, function, device):
    epilogue = f"{{inputs: {{x: matrix}}, d: {function}(acc + x), outputs: {{s: row_sum(x)}}}}"
    fields = f"element: f16, layout_b: col, epilogue: {epilogue}"
    source, kernel = swapped(fields, f"tile: 128x128x64, stages: 6, split_k: {split}")
    assert source.catalog.blueprints[kernel.name].design.held_turns > 1
    for slices in (1, 2):
        assert kernel_error(source, kernel, device, Row(459, 328, 136), split_k_slices=slices) <= 1
