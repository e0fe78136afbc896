"""Every mainloop, store and format under both ways of cutting, against exact results."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grouped.drawn import (
    SIZES,
    SPARE_ROWS,
    by_k,
    by_rows,
    ends_of,
    exactly,
    group_of_row,
    indices,
    live,
    matrices,
    permutation,
)
from quantised.drawn import put, quantised
from support import operation_of

ROWS = sum(SIZES) + SPARE_ROWS
PORTABLE = "{mainloop: multistage, tile: 64x64x32}"
SWAPPED = "{operands: swapped, tile: 64x128x64}"
STRAIGHT = "{tile: 128x64x64}"


def grouped(device, kernel, cuts="rows", element="f16", more="", arch="sm_90a"):
    fields = f"kind: gemm_grouped, cuts: {cuts}, element: {element}, kernels: [{kernel}]"
    return operation_of(f"{{{fields}, {more}}}", device, arch=arch)


def check_rows(device, operation, a, b, sizes=SIZES, finish=lambda acc: acc, **keywords):
    """As they are, gathered, and scattered too. `a` and `b` are each an array and its values."""
    (a, of_a), (b, of_b), rows = a, b, sum(sizes) + SPARE_ROWS
    keywords["offsets"] = put(ends_of(sizes), device)
    assert_array_equal(
        exactly(operation(a, b, **keywords)), live(finish(by_rows(of_a, of_b, sizes)), sizes)
    )
    gather, scatter = indices(rows, rows), permutation(rows)
    expected = live(finish(by_rows(of_a[gather], of_b, sizes)), sizes)
    keywords["gather"] = put(gather, device)
    assert_array_equal(exactly(operation(a, b, **keywords)), expected)
    d = operation(a, b, **keywords, scatter=put(scatter, device))
    assert_array_equal(exactly(d)[scatter], expected)


@pytest.mark.parametrize(
    ("element", "layout_b", "kernel"),
    [
        ("f16", "col", SWAPPED),
        ("f16", "row", "{operands: swapped, tile: 160x128x128, cluster: 2x1}"),
        ("f16", "col", "{operands: swapped, tile: 96x64x32, cluster: 1x2, store: direct}"),
        ("f16", "row", "{tile: 128x64x64, cluster: 2x2, swizzle: horizontal}"),
        ("f16", "col", "{tile: 64x64x16, warp_tile: 64x64x16, swizzle: identity}"),
        ("f16", "row", PORTABLE),
        ("f16", "col", "{mainloop: pipelined, tile: 64x64x32, store: direct}"),
        ("s8", "col", "{operands: swapped, tile: 64x128x128}"),
        ("f32", "row", "{}"),
        ("c64", "col", "{}"),
    ],
)
def test_groups_of_rows(device, element, layout_b, kernel):
    operation = grouped(device, kernel, element=element, more=f"layout_b: {layout_b}")
    b = matrices(device, element, len(SIZES), 200, 136, layout=layout_b)
    check_rows(device, operation, matrices(device, element, ROWS, 200), b)


@pytest.mark.parametrize("kernel", [SWAPPED, STRAIGHT, PORTABLE])
def test_sizes_and_layouts_that_suit_no_box(device, kernel):
    operation = grouped(device, kernel, more="layout_b: col")
    a, b = matrices(device, "f16", ROWS, 37, layout="col"), matrices(device, "f16", 9, 37, 13)
    check_rows(device, operation, a, b)


@pytest.mark.parametrize("kernel", ["operands: swapped, tile: 32x128x64", PORTABLE[1:-1]])
def test_a_cluster_cuts_k_within_a_group(device, kernel):
    operation, sizes = grouped(device, f"{{{kernel}, split_k: cluster}}"), (0, 40, 0, 3)
    a, b = matrices(device, "f16", 43 + SPARE_ROWS, 200), matrices(device, "f16", 4, 200, 136)
    check_rows(device, operation, a, b, sizes, split_k_slices=3)


@pytest.mark.parametrize(
    ("element", "kernel"),
    [
        ("f16", "{tile: 128x128x64, cluster: 2x1}"),
        ("f16", "{tile: 64x96x32, warp_tile: 64x96x32, cluster: 1x2}"),
        ("f16", PORTABLE),
        ("f16", "{mainloop: pipelined, tile: 64x64x32}"),
        ("s8", "{}"),
        ("f64", "{}"),
    ],
)
def test_groups_of_k(device, element, kernel):
    operation, offsets = grouped(device, kernel, "k", element), put(ends_of(SIZES), device)
    a, of_a = matrices(device, element, 141, ROWS, layout="col")
    b, of_b = matrices(device, element, ROWS, 104)
    assert_array_equal(exactly(operation(a, b, offsets=offsets)), by_k(of_a, of_b, SIZES))
    gather, scatter = indices(ROWS, 50), indices(ROWS, 70, seed=1)
    d = operation(a, b[:50], offsets=offsets, gather=put(gather, device))
    assert_array_equal(exactly(d), by_k(of_a, of_b[gather], SIZES))
    both = {"gather": put(gather, device), "scatter": put(scatter, device)}
    d = operation(a[:, :70], b[:50], offsets=offsets, **both)
    assert_array_equal(exactly(d), by_k(of_a[:, scatter], of_b[gather], SIZES))


@pytest.mark.parametrize("kernel", [SWAPPED, STRAIGHT, PORTABLE])
def test_a_nan_stays_in_its_group_of_rows(device, kernel):
    (a, of_a), (b, of_b) = matrices(device, "f16", ROWS, 72), matrices(device, "f16", 9, 72, 64)
    a[5], a[sum(SIZES) :] = np.nan, np.nan
    b[0], b[2], b[4], b[8] = (np.nan,) * 4
    d = exactly(grouped(device, kernel)(a, b, offsets=put(ends_of(SIZES), device)))
    expected = by_rows(of_a, of_b, SIZES)
    expected[5] = np.nan
    assert_array_equal(d, expected)


@pytest.mark.parametrize("kernel", [STRAIGHT, PORTABLE])
def test_a_nan_stays_in_its_group_of_k(device, kernel):
    a, of_a = matrices(device, "f16", 64, ROWS, layout="col")
    b, of_b = matrices(device, "f16", ROWS, 64)
    a[:, 5], b[5], a[:, sum(SIZES) :], b[sum(SIZES) :] = (np.nan,) * 4
    expected = by_k(of_a, of_b, SIZES)
    expected[4] = np.nan
    for gather in (None, put(np.arange(ROWS), device)):
        d = grouped(device, kernel, "k")(a, b, offsets=put(ends_of(SIZES), device), gather=gather)
        assert_array_equal(exactly(d), expected)


@pytest.mark.parametrize("kernel", [SWAPPED, PORTABLE])
def test_an_empty_groups_weights_are_never_read(kernel):
    """The emulator stops at any read outside the arrays, which here end before the last weights."""
    operation = grouped("emulator", kernel)
    (a, of_a), (b, of_b) = matrices("", "f16", 20, 64), matrices("", "f16", 3, 64, 64)
    plan = operation.plan(a, b, offsets=np.array([8, 20, 20]))
    regions = plan._executable.regions

    def without_the_last(values):
        for region in regions(values):
            is_b = region[0] == b.ctypes.data
            yield (region[0], region[1] - b[2].nbytes, False) if is_b else region

    plan._executable.regions = without_the_last
    assert_array_equal(plan.run(), by_rows(of_a, of_b, (8, 12, 0)))


EVERYTHING = """epilogue: {
  inputs: {bias: per_column, shared: per_column, factor: per_row, residual: matrix},
  let: {z: (acc + bias + shared) * factor + residual},
  d: z, outputs: {kept: -z, peak: row_max(z), sums: column_sum(z), total: sum(z)}}"""


@pytest.mark.parametrize("kernel", [SWAPPED, "{tile: 128x64x64, cluster: 2x1}", PORTABLE])
def test_every_shape_of_input_and_output(device, kernel):
    shapes = {"bias": (9, 72), "shared": (72,), "factor": (ROWS,), "residual": (ROWS, 72)}
    drawn = {name: matrices(device, "f16", *shape) for name, shape in shapes.items()}
    (a, of_a), (b, of_b) = matrices(device, "f16", ROWS, 40), matrices(device, "f16", 9, 40, 72)
    d, outputs = grouped(device, kernel, more=EVERYTHING)(
        a, b, offsets=put(ends_of(SIZES), device), **{n: each[0] for n, each in drawn.items()}
    )
    bias, shared, factor, residual = (values for _, values in drawn.values())
    group = np.pad(group_of_row(SIZES), (0, SPARE_ROWS))
    z = live(
        (by_rows(of_a, of_b, SIZES) + bias[group] + shared) * factor[:, None] + residual, SIZES
    )
    sums = np.stack([z[group == each].sum(0) for each in range(9)])
    assert_array_equal(exactly(d), z)
    for name, expected in {
        "kept": -z,
        "peak": z.max(1),
        "sums": sums,
        "total": sums.sum(1),
    }.items():
        assert_array_equal(exactly(outputs[name]), expected)


@pytest.mark.parametrize("kernel", [SWAPPED, PORTABLE])
def test_with_no_d(device, kernel):
    operation = grouped(device, kernel, more="epilogue: {outputs: {best: row_argmax(acc)}}")
    (a, of_a), (b, of_b) = matrices(device, "f16", ROWS, 40), matrices(device, "f16", 9, 40, 200)
    best = operation(a, b, offsets=put(ends_of(SIZES), device))["best"]
    assert_array_equal(exactly(best), by_rows(of_a, of_b, SIZES).argmax(1))


@pytest.mark.parametrize("kernel", ["{operands: swapped, tile: 64x256x64}", STRAIGHT, PORTABLE])
@pytest.mark.parametrize("sums", ["acc_left - 2 * acc_right", "acc_even - 2 * acc_odd"])
def test_pairs_of_columns(device, kernel, sums):
    def finish(acc):
        pair = np.split(acc, 2, 1) if "left" in sums else (acc[:, 0::2], acc[:, 1::2])
        return pair[0] - 2 * pair[1]

    operation = grouped(device, kernel, more=f"layout_b: col, epilogue: {{d: {sums}}}")
    b = matrices(device, "f16", 9, 72, 272, layout="col")
    check_rows(device, operation, matrices(device, "f16", ROWS, 72), b, finish=finish)


@pytest.mark.parametrize("kernel", [SWAPPED, "{mainloop: multistage, tile: 64x128x64}"])
@pytest.mark.parametrize(
    ("code", "block", "zero_point"),
    [
        ("u4", (32, 1), True),
        ("nf4", (64, 1), False),
        ("s8", (None, 1), False),
        ("e4m3", (128, 128), False),
    ],
)
def test_quantised_weights(device, kernel, code, block, zero_point):
    text = "x".join(str(side or "all") for side in block)
    scale = f"scale_b: {{block: {text}, zero_point: {zero_point}, element: f32}}"
    operation = grouped(device, kernel, more=f"element_b: {code}, output: f32, {scale}")
    b = quantised(device, code, (9, 200, 136), block, zero_point)
    check_rows(device, operation, matrices(device, "f16", ROWS, 200), b)


@pytest.mark.parametrize(
    "kernel",
    ["{operands: swapped, tile: 64x128x128}", "{tile: 256x64x128}", "{mainloop: multistage}"],
)
@pytest.mark.parametrize("of_a", ["1x128", "per_row"])
def test_quantised_activations(device, kernel, of_a):
    scales = f"output: f32, scale_a: {of_a}, scale_b: 128x128"
    operation = grouped(device, kernel, element="e4m3", more=scales)
    a = quantised(device, "e4m3", (ROWS, 300), (1, 128 if of_a == "1x128" else None), few=True)
    check_rows(device, operation, a, quantised(device, "e4m3", (9, 300, 136), (128, 128), few=True))


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_120"])
def test_other_architectures_have_presets(arch):
    operation = operation_of("{kind: gemm_grouped, element: bf16}", "emulator", arch=arch)
    (a, of_a), (b, of_b) = matrices("", "bf16", ROWS, 24), matrices("", "bf16", 9, 24, 40)
    assert_array_equal(exactly(operation(a, b, offsets=ends_of(SIZES))), by_rows(of_a, of_b, SIZES))
    assert_array_equal(
        exactly(operation(a[:20].T, a[:20], offsets=np.array([3, 20]))),
        by_k(of_a.T, of_a, (3, 17)),
    )
