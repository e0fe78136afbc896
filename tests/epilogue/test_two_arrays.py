"""A B that is given as its two halves."""

import numpy as np
import pytest

import gemmary
from support import exact_product, fetch, operation_of, place, whole_numbers

A = whole_numbers(2, 70, 72)
GATE, UP = whole_numbers(88, 72), whole_numbers(88, 72, seed=1)


def gated(entry, fields="element: f16, layout_b: col"):
    return f"{{{fields}, epilogue: {{d: acc_left - 2 * acc_right}}, kernels: [{{{entry}}}]}}"


def wanted(left, right, a=A):
    return exact_product(a, left) - 2 * exact_product(a, right)


def with_pitch(matrix, pitch):
    wider = np.full((len(matrix), pitch), np.nan, matrix.dtype)
    wider[:, : matrix.shape[1]] = matrix
    return wider[:, : matrix.shape[1]]


@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize(
    "entry",
    [
        "tile: 64x64x64, cluster: 2x1",
        "operands: swapped, tile: 64x128x64, warp_tile: 64x128x64",
        "mainloop: multistage, tile: 32x64x32",
    ],
)
def test_they_are_read_where_they_lie_or_else_copied(entry, layout, device):
    operation = operation_of(gated(entry, f"element: f16, layout_b: {layout}"), device)

    def stored(weight, pitch):
        return with_pitch(weight, pitch).T if layout == "col" else with_pitch(weight.T, pitch)

    batched = np.stack([stored(UP, 88).T, stored(-UP, 88).T]).swapaxes(1, 2)
    for left, right, is_copied in [
        (stored(GATE, 88), stored(UP, 128), False),
        (stored(GATE, 88), stored(UP, 91), True),
        (stored(GATE, 91), stored(UP, 88), True),
        (np.broadcast_to(stored(GATE, 88), batched.shape), batched, False),
    ]:
        plan = operation.plan(place(A, device), (place(left, device), place(right, device)))
        np.testing.assert_array_equal(fetch(plan.run()), wanted(left, right))
        assert (plan.workspace_size > 0) == is_copied


def test_the_stock_swiglu_at_changing_token_counts(device):
    swiglu, halves = gemmary.load(device=device)["swiglu"], (GATE.T, UP.T)
    for a in (A[0, :5], A[0, :9], A[0, 0]):
        np.testing.assert_array_equal(swiglu(a, halves), swiglu(a, np.concatenate([GATE, UP]).T))


def test_in_a_complex_product_a_pair_is_still_planar(device):
    operation = operation_of(gated("stages: 3", "element: [f32, c64], layout_b: col"), device)
    a, real, imag = (each.astype("f4") for each in (A[0], GATE.T, UP.T))
    np.testing.assert_array_equal(operation(a, (real, imag)), wanted(real, imag, a))
    product = a @ (real + 1j * imag)
    for same in (a.astype("c8"), (a, 0 * a)):
        np.testing.assert_array_equal(
            operation(same, (real, imag)), product[:, :44] - 2 * product[:, 44:]
        )


@pytest.mark.parametrize(
    ("right", "message"),
    [(UP[:80].T, r"shapes \(72, 88\) and \(72, 80\)"), (UP.T.astype("f4"), "are f16 and f32")],
)
def test_halves_that_differ_are_refused(right, message):
    with pytest.raises(gemmary.OperandError, match=message):
        gemmary.load(device="emulator")["swiglu"](A, (GATE.T, right))


def test_a_result_may_not_overlap_the_right_half():
    right = np.zeros((72, 72), "f2")
    with pytest.raises(gemmary.OperandError, match=r"out overlaps b\[1\]"):
        gemmary.load(device="emulator")["swiglu"](right.copy(), (GATE[:72].T, right), out=right)


def test_it_can_be_prepared():
    operation = operation_of(gated("tile: 64x64x64"), "emulator")
    operation.prepare(A[0], (GATE.T, UP.T), max_m=300)
    np.testing.assert_array_equal(operation(A[1], (GATE.T, UP.T)), wanted(GATE.T, UP.T, A[1]))


def test_a_plan_for_two_arrays_takes_two_like_them():
    a, b = whole_numbers(8, 16), whole_numbers(16, 8)
    plan = gemmary.load(device="emulator")["swiglu"].plan(a, (b, b))
    with pytest.raises(
        gemmary.OperandError, match=r"b\[1\] is an array with strides \(1, 16\), but"
    ):
        plan.update(b=(b, np.asfortranarray(b)))
