import itertools

import numpy as np
import pytest

import gemmary
from families import FAMILIES, kernel_for
from gemmary import DeviceError
from gemmary.building import OnDemand
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler.workload import Row
from support import (
    exact_product,
    fetch,
    kernel_error,
    operation_of,
    whole_numbers,
)

NO_CONFLICTS = {"check_banks": 1}


def error_of(operation, entry, device, **keywords):
    source, kernel = kernel_for(f"{{{operation}, kernels: [{{{entry}}}]}}", "sm_90a")
    return kernel_error(source, kernel, device, **keywords)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_right_and_free_of_bank_conflicts(family, device):
    source, kernel = kernel_for(FAMILIES[family], "sm_90a")
    assert kernel_error(source, kernel, device, settings=NO_CONFLICTS) <= 1


@pytest.mark.parametrize(
    ("operation", "entry"),
    [
        ("element: f16", "mainloop: pipelined, tile: 128x128x64"),
        ("element: f16", "op_class: wmma, mainloop: multistage, tile: 64x64x32"),
        ("element: f16", "instruction: 8x8x4, mainloop: pipelined, tile: 64x64x32"),
        ("element: f32, math: tf32", "mainloop: multistage, tile: 64x64x32"),
        ("element: f32", "tile: 128x64x16"),
        ("element: f64", "tile: 64x64x16"),
        ("element: s8", "mainloop: multistage, tile: 64x128x64"),
        ("element: bf16, element_b: s8", "mainloop: pipelined, tile: 64x64x32"),
    ],
)
@pytest.mark.parametrize(
    "layouts", ["layout_a: row, layout_b: row", "layout_a: col, layout_b: col"]
)
def test_full_size_tiles_are_free_of_bank_conflicts(operation, entry, layouts):
    entry = f"{entry}, stages: 2, store: direct"
    assert error_of(f"{operation}, {layouts}", entry, "emulator", settings=NO_CONFLICTS) <= 1


def test_a_bank_conflict_would_be_noticed():
    class Unswizzled(OnDemand):
        def source(self, program):
            return super().source(program).replace("kSwizzleGranule = 16", "kSwizzleGranule = 128")

    for element in ("f16", "f32"):
        entry = "{mainloop: pipelined, tile: 64x64x32, store: direct}"
        operation = f"{{element: {element}, layout_b: col, kernels: [{entry}]}}"
        source, kernel = kernel_for(operation, "sm_90a")
        with pytest.raises(DeviceError, match="bank conflict"):
            kernel_error(Unswizzled(source.catalog), kernel, "emulator", settings=NO_CONFLICTS)


@pytest.mark.parametrize(
    ("operation", "entry"),
    [
        ("element: f16, layout_b: row", "tile: 64x64x32, alignment: 1"),
        ("element: f16, layout_b: row", "tile: 64x64x32, alignment: 2, mainloop: multistage"),
        ("element: s8, layout_b: col, output: s8", "tile: 32x32x64, alignment: 1"),
        (
            "element: f32, layout_b: col, layout_d: col",
            "tile: 32x64x8, alignment: 1, swizzle: identity",
        ),
        ("element: u8, element_b: f16, layout_b: row", "tile: 64x32x32, alignment: 4"),
        ("element: bf16, layout_b: col", "tile: 32x32x128, partitions_k: 4, swizzle: horizontal"),
        ("element: f32, layout_b: row", "tile: 32x32x16, partitions_k: 2, store: direct"),
        ("element: f16, layout_b: col", "op_class: wmma, tile: 32x32x64, partitions_k: 2"),
        (
            "element: f16, layout_b: col",
            "mainloop: warp_specialized, tile: 64x72x64, stages: 2, store: direct",
        ),
        (
            "element: s8, output: s8, epilogue: linear_combination_clamp,"
            " layout_a: col_interleaved32, layout_b: row_interleaved32,"
            " layout_d: col_interleaved32",
            "tile: 64x64x64, mainloop: pipelined",
        ),
        (
            "element: s4, layout_a: col_interleaved64, layout_b: row_interleaved64",
            "tile: 32x32x128",
        ),
        (
            "element: f32, layout_a: row_interleaved4, layout_b: row_interleaved32,"
            " layout_d: row_interleaved8",
            "tile: 32x32x8, store: direct",
        ),
    ],
)
def test_each_option(operation, entry, device):
    assert error_of(operation, entry, device) <= 1


@pytest.mark.parametrize("swizzle", ["identity", "horizontal", "grouped"])
def test_each_swizzle_visits_every_tile(swizzle, device):
    entry = f"mainloop: pipelined, tile: 32x32x32, swizzle: {swizzle}"
    assert error_of("element: f16, layout_b: col", entry, device, row=Row(730, 150, 8)) <= 1


def test_integer_sums_are_exact(device):
    operation = operation_of(
        "{element: s8, layout_b: col, kernels: [{tile: 32x32x64, alignment: 1}]}", device
    )
    a = np.full((1, 1041), 127, np.int8)
    assert operation(a, a.T) == 16790289


@pytest.mark.parametrize("mainloop", ["pipelined", "multistage", "warp_specialized"])
def test_offsets_are_64_bit(mainloop, device):
    entry = f"{{mainloop: {mainloop}, tile: 64x64x64, stages: 2}}"
    operation = operation_of(f"{{element: f16, layout_b: col, kernels: [{entry}]}}", device)
    module = pytest.importorskip("cupy") if device == "cuda" else np
    # Untouched pages cost nothing.
    rows = module.empty((3, 2**30), np.float16)
    a, out = rows[:, :8], rows[:, 8:16]
    a[...] = 1
    operation(a, module.ones((8, 8), np.float16).T, out=out)
    np.testing.assert_array_equal(fetch(out.copy()), np.full((3, 8), 8))


@pytest.mark.parametrize("mainloop", ["pipelined", "multistage"])
def test_batches_broadcast_and_k_may_be_empty(mainloop, device):
    entry = f"{{mainloop: {mainloop}, tile: 64x64x64, stages: 2}}"
    operation = operation_of(f"{{element: f16, layout_b: col, kernels: [{entry}]}}", device)
    for k, (left, right) in itertools.product((0, 24), [((2, 1, 2), (3, 1)), ((), (5,))]):
        a, b = whole_numbers(*left, 9, k), whole_numbers(*right, 7, k).swapaxes(-1, -2)
        np.testing.assert_array_equal(operation(a, b), exact_product(a, b))


@pytest.mark.parametrize("layout_d", ["row", "col"])
@pytest.mark.parametrize(
    ("a", "b", "op_class"),
    [
        (("s8", -1), ("u8", 200), "tensorop"),
        (("u8", 200), ("s8", -1), "simt"),
        (("s4", -1), ("u4", 12), "tensorop"),
        (("e4m3", -1.125), ("e5m2", 1024), "tensorop"),
    ],
)
def test_mixed_operands_keep_their_own_formats(a, b, op_class, layout_d, device):
    def filled(element, value, layout):
        held = np.int8 if element in ("s4", "u4") else ELEMENTS[element].dtype
        return gemmary.pack(np.full((4, 4), value, held), element, layout)

    fields = f"element: {a[0]}, element_b: {b[0]}, layout_b: col, layout_d: {layout_d}"
    entry = f"{{mainloop: multistage, op_class: {op_class}}}"
    operation = operation_of(f"{{{fields}, kernels: [{entry}]}}", device)
    assert (operation(filled(*a, "row"), filled(*b, "col")) == 4 * a[1] * b[1]).all()
