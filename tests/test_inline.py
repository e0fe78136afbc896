"""`matmul(epilogue=...)`."""

import numpy as np
import pytest

import gemmary
from gemmary.emulator import device as emulator
from support import exact_product, fetch, place, whole_numbers

A, B = whole_numbers(2, 12, 16), whole_numbers(16, 20)
PRODUCT = exact_product(A, B)


def matmul(epilogue, a=A, b=B, **keywords):
    return gemmary.matmul(a, b, epilogue=epilogue, device="emulator", **keywords)


@pytest.mark.parametrize(
    "shape", [(), (20,), (1, 1, 20), (12, 1), (2, 12, 1), (12, 20), (2, 1, 20)]
)
def test_an_input_broadcasts_as_in_numpy(shape, device):
    x = np.array(whole_numbers(1, *shape, dtype=np.float32)[0])
    a, b, placed = (place(each, device) for each in (A, B, x))
    d = gemmary.matmul(a, b, epilogue="relu(acc + x)", x=placed, device=device)
    np.testing.assert_array_equal(fetch(d), np.maximum(PRODUCT + x, 0))


@pytest.mark.parametrize(
    ("a", "b", "shape"),
    [(A, B[:, :12], (12,)), (A, B[:, 0], (12,)), (A[0, 0], B, (20,)), (A[:, :1], B, (2, 1, 20))],
)
def test_even_where_d_is_square_or_a_vector(a, b, shape):
    x = whole_numbers(*shape, dtype=np.float32)
    np.testing.assert_array_equal(matmul("relu(acc + x)", a, b, x=x), np.maximum(a @ b + x, 0))


def test_it_is_compiled_once_whatever_its_numbers(monkeypatch):
    matmul("acc * scale + row // size", scale=0.5, size=3)
    monkeypatch.setattr(emulator, "compile_for_host", None)
    d = matmul("acc * scale + row // size", size=5, scale=2.0)
    np.testing.assert_array_equal(d, 2 * PRODUCT + np.arange(12)[:, None] // 5)


@pytest.mark.parametrize("kind", [dict, gemmary.EpilogueDeclaration])
def test_a_declaration_keeps_its_own_shapes(kind):
    outputs = {"picked": "row_sum(where(column == label, acc + bias, 0))"}
    label, bias = np.arange(12), whole_numbers(20)
    results = matmul(kind(inputs={"label": "per_row"}, outputs=outputs), label=label, bias=bias)
    np.testing.assert_array_equal(results["picked"], (PRODUCT + bias)[:, label, label])


def test_it_takes_matmuls_own_keywords_and_operands():
    out = np.zeros(PRODUCT.shape, np.float32)
    assert matmul("linear_combination_relu", alpha=2, out=out) is out
    np.testing.assert_array_equal(out, np.maximum(2 * PRODUCT, 0))
    np.testing.assert_array_equal(matmul("acc_left + acc_right", b=(B, 2 * B)), 3 * PRODUCT)
    turned = matmul("acc * exp(1j * angle)", A.astype("c8"), B.astype("c8"), angle=np.pi / 3)
    np.testing.assert_allclose(turned, PRODUCT * np.exp(1j * np.pi / 3), rtol=1e-6)


@pytest.mark.parametrize(
    ("epilogue", "keywords", "message"),
    [
        ("relu(acc + bias)", {}, r"`bias` \(character 12\).*pass it to matmul by keyword"),
        ("relu(acc + bias)", {"bais": 1}, r"`bias` \(character 12\).*Try bais"),
        ("acc + rleu(acc)", {}, r"`rleu` \(character 7\).*Try relu"),
        ("relu(acc", {}, "Close the parenthesis"),
        ("where((row > 0) & (column > 0), acc, 0)", {}, r"\(character 7\).*Use `and`"),
        ("acc if row > 0 else 0", {}, "Use where"),
        ("acc_even * acc_odd", {"b": (B, B)}, "b is two arrays, and a is f16"),
        ("acc", {"bias": 1}, "bias=: no expression uses"),
        ("acc + kind", {"kind": 1}, "the name `kind` is reserved"),
        ("row_sum(acc)", {}, "an entry under outputs"),
        ({"inputs": {"x": "per_row"}, "d": "acc + x"}, {}, "needs x="),
        ({"e": "acc"}, {}, "no such field"),
        ([], {}, "must be a mapping"),
        ("acc + x", {"x": np.ones(12, "f2")}, r"x has shape \(12,\).*give it the shape \(12, 1\)"),
        ("acc + x", {"x": [1]}, "x is a list"),
        ("acc", {"a": 1}, "a is a number"),
        ("acc", {"b": B.astype("f4")}, "no instruction multiplies f16 by f32"),
    ],
)
def test_a_mistake_is_named(epilogue, keywords, message):
    with pytest.raises(gemmary.GemmaryError, match=message) as caught:
        matmul(epilogue, **keywords)
    assert "operations." not in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [bool, np.int8, np.int64, np.float16, np.float64])
def test_a_number_may_be_of_any_type(kind):
    np.testing.assert_array_equal(matmul("acc + x", x=kind(1)), PRODUCT + 1)
