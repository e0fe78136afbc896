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
