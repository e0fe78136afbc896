"""Integers and sizes in an epilogue, against Python's own."""

import numpy as np
import pytest

import gemmary
from support import exact_product, whole_numbers

A, B = whole_numbers(6, 8), whole_numbers(8, 10)
LARGE = np.array([2**62 + 1, -(2**62) - 3, 2**24 + 1, -7, 0, -(2**63)])[:, None]


def as_s32(device, a=A, b=B, **expressions):
    outputs = {name: {"value": text, "element": "s32"} for name, text in expressions.items()}
    return lambda **inputs: gemmary.matmul(
        a, b, device=device, epilogue={"outputs": outputs}, **inputs
    )


def test_they_are_exact_beyond_a_floats_precision(device):
    texts = {
        "equal": "x + column == x + 3",
        "quotient": "x // (column - 4) % 1000003",
        "rest": "x % (column - 4)",
        "index": "(row + 2**20) * 1021 + column",
        "logic": "x > 2**24 and not x == 2**62 or column >= n - 2",
    }
    results = as_s32(device, **texts)(x=LARGE)
    names = {"x": LARGE, "row": np.arange(6)[:, None], "column": np.arange(10), "n": 10}
    texts["logic"] = "(x > 2**24) & ~(x == 2**62) | (column >= n - 2)"
    for name, text in texts.items():
        with np.errstate(all="ignore"):
            wanted = np.broadcast_to(eval(text, {}, names), (6, 10))
        np.testing.assert_array_equal(results[name], wanted, name)


def test_their_reductions_are_exact(device):
    values = np.array([2**40, 2**40 + 1, -(2**40), 5, 2**40 + 1, -(2**40) - 1, 0, -(2**40), 0, 0])
    results = as_s32(device, total="row_sum(x)", top="row_argmax(x)", low="row_argmin(x)")(x=values)
    assert [each[0] for each in results.values()] == [6, 1, 5]


def test_a_product_that_could_overflow_is_real(device):
    d = gemmary.matmul(
        A, B, device=device, output="f32", epilogue="(row + 1) * 10**9 * 10**9 * 100"
    )
    np.testing.assert_allclose(d[:, 0], np.arange(1, 7) * 1e20, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"layout_d": "col"}, {"split_k_slices": 2}], ids=str)
def test_the_sizes_are_those_of_one_product(options, device):
    a, b = whole_numbers(3, 6, 300), whole_numbers(300, 10)
    d = gemmary.matmul(
        a, b, device=device, output="f32", epilogue="m + 100 * n + 10000 * k + row / 4", **options
    )
    assert (d == 3001006 + np.arange(6)[:, None] / 4).all()


def test_n_counts_both_columns_of_a_pair(device):
    d = gemmary.matmul(A, B, device=device, epilogue="acc_even - acc_odd + n")
    product = exact_product(A, B)
    np.testing.assert_array_equal(d, product[:, ::2] - product[:, 1::2] + 10)


def test_k_counts_packed_elements(device):
    a, b = whole_numbers(6, 13) > 0, whole_numbers(13, 10) > 0
    packed = gemmary.pack(a.astype("u1"), "b1", "row"), gemmary.pack(b.astype("u1"), "b1", "col")
    d = gemmary.matmul(*packed, device=device, epilogue="k - 2 * acc")
    np.testing.assert_array_equal(d, (2 * a - 1) @ (2 * b - 1))
