import ml_dtypes
import numpy as np
import pytest

from support import (
    TINY,
    exact_product,
    fetch,
    kernel_error,
    operation_of,
    place,
    source_of,
    whole_numbers,
)

GELU = "epilogue: {inputs: {bias: per_column, gain: per_row}, d: gelu_tanh(gain * acc + bias)}"


@pytest.mark.parametrize(
    ("operation", "entry"),
    [
        ("layout_b: col", "tile: 128x128x64, warp_tile: 128x128x64, cluster: 2x2"),
        ("layout_b: row, layout_a: col", "tile: 192x96x32, cluster: 1x2"),
        ("layout_b: row", "tile: 128x96x128, warp_tile: 128x48x128, swizzle: identity"),
        ("layout_b: col, layout_a: col", "tile: 256x16x16, swizzle: horizontal, stages: 2"),
        ("layout_b: col, accumulator: f16", "tile: 64x128x64, stages: 3"),
        ("layout_b: col, output: f64", "tile: 64x40x64, stages: 2"),
        ("layout_b: row, output: e4m3", "tile: 64x64x64, stages: 2"),
        (f"layout_b: col, layout_d: col, {GELU}", "tile: 128x64x64, cluster: 4x1, stages: 3"),
    ],
)
def test_shapes_beyond_the_presets(operation, entry, device):
    source = source_of(f"{{element: f16, {operation}, kernels: [{{{entry}}}]}}")
    (kernel,) = source.kernels("op", None)
    assert kernel_error(source, kernel, device) <= 1


@pytest.mark.parametrize(("n", "pitch", "start"), [(72, 80, 0), (67, 72, 0), (67, 69, 1)])
def test_bytes_beside_d_are_untouched(n, pitch, start, device):
    a, b = whole_numbers(70, 64), whole_numbers(n, 64).T
    frame = place(np.full((72, pitch), 99, np.float16), device)
    window = np.s_[1:71, start : start + n]
    operation_of(TINY, device)(place(a, device), place(b, device), out=frame[window])
    expected = np.full((72, pitch), 99.0)
    expected[window] = exact_product(a, b)
    np.testing.assert_array_equal(fetch(frame), expected)


FUSED = (
    "output: f32, epilogue: {inputs: {scale: per_row, bias: per_column, x: matrix}, "
    "d: scale * acc + bias * x, outputs: {peak: row_max(acc)}}"
)
ELEMENTS = [
    "e4m3",
    "e5m2, element_b: e4m3, math: fast_accum",
    "s8, element_b: u8",
    "f32, math: tf32",
]


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        ("layout_b: col", "tile: 256x64x64, cluster: 1x2, split_k: stream"),
        (f"layout_b: row, {FUSED}", "tile: 128x64x32, split_k: serial"),
        ("layout_a: col, layout_b: col, layout_d: col", "tile: 64x32x256, split_k: cluster"),
        (
            "layout_a: col, layout_b: row, output: f32, epilogue: {d: acc_left * acc_right}",
            "tile: 64x64x96, split_k: parallel",
        ),
    ],
    ids=range(4),
)
def test_narrow_and_tf32_elements_in_every_layout_and_split(element, fields, entry, device):
    entry = f"{{mainloop: warp_specialized, stages: 2, {entry}}}"
    source = source_of(f"{{element: {element}, {fields}, kernels: [{entry}]}}")
    for slices in (1, 3):
        assert (
            kernel_error(source, source.kernels("op", None)[0], device, split_k_slices=slices) <= 1
        )


def test_promotion_keeps_long_fp8_sums_accurate(device):
    fields = "element: e4m3, math: [native, fast_accum], output: f32, layout_b: col"
    operation = operation_of(f"{{{fields}, kernels: [{{tile: 64x8x128}}]}}", device)
    a = np.random.default_rng(0).uniform(size=(8, 16384)).astype(ml_dtypes.float8_e4m3fn)
    promoted, fast = (
        abs(operation(a, a.T, math=math) / exact_product(a, a.T) - 1).max()
        for math in ("native", "fast_accum")
    )
    assert promoted < 2.0**-10 and fast > 8 * promoted


def test_tf32_operands_are_rounded_and_not_truncated(device):
    fields = "element: f32, math: tf32, layout_b: col"
    operation = operation_of(f"{{{fields}, kernels: [{{tile: 64x8x32}}]}}", device)
    a = np.float32([[1 + 3 * 2.0**-12], [1 + 2.0**-12], [-np.inf], [np.nan]])
    np.testing.assert_array_equal(operation(a, a[1:2]), [[1 + 2.0**-10], [1], [-np.inf], [np.nan]])


@pytest.mark.parametrize("output", ["f16", "f32", "s8"])
def test_a_plain_product_writes_only_d(output, device):
    kernels = "[{tile: 128x128x64, stages: 2}]"
    operation = operation_of(f"{{element: f16, output: {output}, kernels: {kernels}}}", device)
    a, b = whole_numbers(150, 16), whole_numbers(16, 144)
    dtype = {"f16": np.float16, "f32": np.float32, "s8": np.int8}[output]
    frame = place(np.full((152, 176), 99, dtype), device)
    operation(place(a, device), place(b, device), out=frame[1:151, 16:160])
    expected = np.pad(exact_product(a, b), [(1, 1), (16, 16)], constant_values=99)
    np.testing.assert_array_equal(fetch(frame), expected)
