"""Epilogues with every mainloop, store, split-K mode and layout of D."""

import numpy as np
import pytest

from gemmary import OperandError
from gemmary.bundle.records import contract_of
from gemmary.profiler.workload import Row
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


def everything(acc):
    return (
        "{inputs: {bias: per_column, gain: {shape: per_row, element: f32}, other: matrix,"
        f" s: scalar}}, let: {{z: gain * ({acc}) + bias}},"
        " d: 'where(column <= 2 * row, silu(z), other * s)',"
        " outputs: {kept: {value: z, element: f32}, across: row_sum(z * z),"
        " down: column_max(z - 99), least: min(abs(z) + row + 1),"
        " best: column_argmin(z), total: row_logsumexp(z)}}"
    )


WHOLE, GATED = everything("acc"), everything("acc_left - 2 * acc_right")
PAIRED = everything("acc_even - 2 * acc_odd")
HOPPER = "mainloop: warp_specialized"


@pytest.mark.parametrize("epilogue", [WHOLE, GATED, PAIRED], ids=["whole", "gated", "paired"])
@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        ("layout_b: col", f"{HOPPER}, tile: 64x64x64, stages: 3, split_k: parallel"),
        (
            "layout_b: row, layout_d: col",
            f"{HOPPER}, tile: 128x64x64, cluster: 2x1, split_k: stream",
        ),
        ("layout_b: col", f"{HOPPER}, tile: 64x64x64, cluster: 2x1, stages: 3, store: direct"),
        (
            "layout_b: row",
            "mainloop: multistage, tile: 32x64x32, warp_tile: 32x32x32, split_k: cluster",
        ),
        (
            "layout_b: row, layout_d: col",
            "mainloop: pipelined, op_class: simt, tile: 16x64x8, split_k: serial",
        ),
        (
            "layout_b: col, layout_d: row_interleaved8",
            "instruction: 8x8x4, tile: 32x32x16, warp_tile: 16x32x16, split_k: parallel",
        ),
        (
            "layout_b: row_interleaved8, accumulator: f16",
            "instruction: 8x8x4, tile: 32x32x16, warp_tile: 32x16x16, store: direct",
        ),
        (
            "layout_b: col, layout_d: col_interleaved32",
            "op_class: wmma, tile: 32x64x32, warp_tile: 16x32x32, store: direct",
        ),
    ],
)
def test_every_feature_on_every_kind_of_kernel(fields, entry, epilogue, device):
    source = source_of(f"{{element: f16, {fields}, epilogue: {epilogue}, kernels: [{{{entry}}}]}}")
    (kernel,) = source.kernels("op", None)
    for slices in (1,) if kernel.split_k == "none" else (1, 3):
        assert kernel_error(source, kernel, device, split_k_slices=slices) <= 1
    assert kernel_error(source, kernel, device, Row(70, 160, 64)) <= 1


@pytest.mark.parametrize(
    ("acc", "entry"),
    [
        ("acc", "tile: 128x128x64, stages: 3"),
        ("acc_left * acc_right", "operands: swapped, tile: 48x256x64, warp_tile: 48x128x64"),
    ],
)
def test_other_matrices_share_the_staging_of_d(acc, entry, device):
    outputs = "{kept: z, sign: {value: z > 0, element: u8}}"
    epilogue = f"{{let: {{z: {acc}}}, d: relu(z), outputs: {outputs}}}"
    fields = f"element: bf16, layout_b: col, epilogue: {epilogue}"
    source = source_of(f"{{{fields}, kernels: [{{{entry}}}]}}")
    (kernel,) = source.kernels("op", None)
    assert contract_of(kernel).traits.unrolls_epilogue
    assert all(f"{name}_output_map" in source.source(kernel.name) for name in ("kept", "sign"))
    # The last has rows that suit TMA in 16 bits, but not in 8.
    for row in (None, Row(150, 544, 64), Row(150, 528, 64), Row(150, 264, 64)):
        assert kernel_error(source, kernel, device, row) <= 1


A, B = whole_numbers(2, 70, 16), whole_numbers(40, 16).T
PRODUCT = exact_product(A, B)
NAMES = [f"{axis}{rule}" for axis in ("row_", "column_", "") for rule in ("sum", "max", "min")]
OUTPUTS = ", ".join(f"{name}: {name}(acc + other)" for name in NAMES)
REDUCING = f"{TINY[:-1]}, epilogue: {{inputs: {{other: matrix}}, d: acc, outputs: {{{OUTPUTS}}}}}}}"


def check_reductions(outputs, terms):
    assert list(outputs) == NAMES
    for name, output in outputs.items():
        axis, _, rule = name.rpartition("_")
        start = {"sum": 0, "max": -np.inf, "min": np.inf}[rule]
        axes = {"row": -1, "column": -2, "": (-2, -1)}[axis]
        np.testing.assert_array_equal(fetch(output), getattr(terms, rule)(axes, initial=start))


@pytest.mark.parametrize("shift", [-100, 100, np.nan])
def test_reductions_ignore_padding_and_keep_nan(shift, device):
    other = np.full((70, 40), np.nan_to_num(shift), np.float16)
    other[3, 5] = shift
    d, outputs = operation_of(REDUCING, device)(
        *(place(x, device) for x in (A, B)), other=place(other, device)
    )
    np.testing.assert_array_equal(fetch(d), PRODUCT)
    check_reductions(outputs, PRODUCT + other)


@pytest.mark.parametrize(("a", "b"), [(A[:, :0], B), (A, B[:, :0]), (A[:0], B), (A[0], B)])
def test_reductions_of_nothing_and_of_one_matrix(a, b, device):
    _, outputs = operation_of(REDUCING, device)(a, b, other=np.zeros((1, 1), np.float16))
    check_reductions(outputs, exact_product(a, b))


def test_reductions_do_not_depend_on_the_order_of_blocks():
    a, other = np.random.default_rng(0).normal(size=(2, 300, 64)).astype(np.float16)
    results = {
        b"".join(
            x.tobytes()
            for x in operation_of(REDUCING, "emulator", seed=seed)(a, a.T, other=other[:, :1])[
                1
            ].values()
        )
        for seed in range(4)
    }
    assert len(results) == 1


def test_outputs_may_be_given_and_updated(device):
    operation, other = operation_of(REDUCING, device), np.zeros((1, 1), np.float16)
    first, second = np.zeros((2, 2, 140), np.float32)[..., ::2]
    plan = operation.plan(A, B, other=other, outputs={"row_sum": first})
    assert plan.run()[1]["row_sum"] is first
    plan.update(a=-A, outputs={"row_sum": second})
    plan.run()
    np.testing.assert_array_equal([first, -second], [PRODUCT.sum(-1)] * 2)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"row_sun": np.zeros(1, "f4")}, "Try row_sum"),
        ({"row_sum": np.zeros(70, "f4")}, r"must have shape \(2, 70\)"),
        ({"row_sum": np.zeros((2, 70), "f2")}, "row_sum is f16"),
        (dict.fromkeys(["row_sum", "row_max"], np.zeros((2, 70), "f4")), "overlaps"),
        ([], "Pass a dict"),
    ],
)
def test_bad_outputs_are_refused(outputs, message):
    with pytest.raises(OperandError, match=message):
        operation_of(REDUCING, "emulator")(A, B, other=np.zeros((1, 1), "f2"), outputs=outputs)


@pytest.mark.parametrize("other_shape", [(2, 70, 40), (70, 40), (1, 40), (70, 1)])
@pytest.mark.parametrize("bias_shape", [(40,), (2, 40), (1,)])
def test_inputs_broadcast(other_shape, bias_shape, device):
    epilogue = "{inputs: {bias: per_column, other: matrix}, d: acc + bias + other}"
    operation = operation_of(f"{TINY[:-1]}, epilogue: {epilogue}}}", device, multiprocessors=1)
    bias, other = whole_numbers(*bias_shape), whole_numbers(*other_shape)
    expected = PRODUCT + bias[..., None, :] + other
    np.testing.assert_array_equal(operation(A, B, bias=bias, other=other), expected)
    one_row = operation(A[:, :1], B, bias=bias, other=other[..., :1, :])
    np.testing.assert_array_equal(one_row, expected[:, :1])


def test_halves_need_an_even_n(device):
    operation = operation_of(f"{TINY[:-1]}, epilogue: {{d: acc_left - 2 * acc_right}}}}", device)
    np.testing.assert_array_equal(operation(A, B), PRODUCT[..., :20] - 2 * PRODUCT[..., 20:])
    with pytest.raises(OperandError, match="two equal halves"):
        operation(A, B[:, :39])


def test_an_s32_epilogue_is_exact(device):
    epilogue = "{inputs: {bias: per_column}, d: abs(acc) + bias, outputs: {top: row_max(-bias)}}"
    operation = operation_of(
        f"{{element: s8, layout_b: col, epilogue: {epilogue}, kernels: [{{tile: 32x32x64}}]}}",
        device,
    )
    bias = np.arange(40, dtype=np.int32) + 2**30 + 1
    d, outputs = operation(A.astype(np.int8), B.astype(np.int8), bias=bias)
    np.testing.assert_array_equal(d, abs(PRODUCT) + bias)
    assert (outputs["top"] == -(2**30) - 1).all()
