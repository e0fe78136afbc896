"""Results that are easy to get nearly right: each is compared with its exact value."""

import json

import numpy as np
import pytest

import gemmary
from gemmary.epilogue.scaling import plain_when
from support import TINY, catalog_of, manifest_of, operation_of, source_of

S32_MAX, S32_MIN = 2**31 - 1, -(2**31)
ONES = np.ones((4, 4), np.float16)
NANS = np.full((4, 4), np.nan, np.float16)


def with_epilogue(epilogue, fields="element: f16", kernel="tile: 64x64x64"):
    return f"{{{fields}, layout_b: col, epilogue: {json.dumps(epilogue)}, kernels: [{{{kernel}}}]}}"


@pytest.mark.parametrize(
    "written",
    [
        "|\n        2 * acc  # scale\n        + 100",
        ">\n        2 * acc  # scale\n        + 100",
        ">- # the whole\n        # first; scale\n        2 * acc  # scale\n        + 100  # scale",
        '"2 * acc  # scale\n        + 100"',
        "'2 * acc  # it''s scaled\n        + 100'",
        '"2 * acc  # scale\\n+ 100"',
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_comment_ends_with_its_line(written, newline, write):
    text = f"# é 🙂\noperations:\n  op:\n    element: f16\n    epilogue:\n      d: {written}\n"
    operation = gemmary.load(write(text.replace("\n", newline)), device="emulator")["op"]
    assert repr(operation) == "<gemmary.Operation op: d = 2 * acc + 100>"
    assert (operation(ONES, ONES) == 108).all()


@pytest.mark.parametrize("split", ["none", "parallel"])
@pytest.mark.parametrize("sign", [1, -1])
def test_integers_saturate(sign, split, device):
    outputs = {
        "total": "sum(acc)",
        "rows": "row_sum(100 * acc)",
        "balanced": "sum(where(row < 32, acc, -acc) * 3000)",
        "peak": "max(acc * acc)",
        "wide": {"value": "sum(acc)", "element": "f64"},
        "narrow": {"value": "acc * 4096 + 5", "element": "s8"},
        "size": "abs(d_min + 0 * acc)",
    }
    epilogue = {"d": "clamp(alpha * acc + beta * c, d_min, d_max)", "outputs": outputs}
    declaration = with_epilogue(epilogue, "element: s8", f"tile: 64x64x32, split_k: {split}")
    a, c = np.full((64, 64), 127, np.int8), np.full((64, 64), -sign * S32_MAX, np.int32)
    operation, slices = operation_of(declaration, device), 1 if split == "none" else 2
    acc, far = sign * 64 * 127**2, S32_MAX if sign > 0 else S32_MIN

    d, results = operation(sign * a, a, alpha=3000, split_k_slices=slices)
    assert d.dtype == results["total"].dtype == np.int32
    found = {name: np.unique(each).tolist() for name, each in {"d": d, **results}.items()}
    assert found == {
        **{name: [far] for name in ("d", "total", "rows")},
        **{name: [S32_MAX] for name in ("peak", "size")},
        "balanced": [0],
        "wide": [4096 * acc],
        "narrow": [127 if sign > 0 else -128],
    }
    # Only the result has to fit.
    d, _ = operation(sign * a, a, alpha=3000, c=c, split_k_slices=slices)
    assert (d == 3000 * acc - sign * S32_MAX).all()


@pytest.mark.parametrize("name", ["gemm", "linear_combination", "linear_combination_relu"])
@pytest.mark.parametrize("slices", [1, 2])
def test_a_zero_alpha_ignores_the_product(name, slices, device):
    operation, a = gemmary.load(device=device)[name], np.full((4, 512), np.nan, np.float16)
    assert (operation(a, a.T, alpha=0, c=3 * ONES, split_k_slices=slices) == 3).all()
    assert np.isnan(operation(a, a.T, alpha=1e-3, c=3 * ONES, split_k_slices=slices)).all()


def test_so_does_a_complex_one(device):
    a, c = np.full((4, 4), np.inf + 1j, np.complex64), np.full((4, 4), 3j, np.complex64)
    assert (gemmary.matmul(a, a, alpha=0, c=c, device=device) == 3j).all()


@pytest.mark.parametrize(
    ("epilogue", "a", "keywords", "expected"),
    [
        ({"d": "-alpha / 2 * exp(acc) + 3"}, NANS, {"alpha": 0}, 3),
        ({"let": {"s": "2 * alpha"}, "d": "acc * s + 3"}, NANS, {"alpha": 0}, 3),
        ({"d": "alpha * acc + acc"}, NANS, {"alpha": 0}, np.nan),
        ({"d": "acc + 2 * beta * c * c"}, ONES, {"beta": 0, "c": NANS}, 4),
        ({"d": "acc + beta * log(c)"}, ONES, {"beta": 0, "c": 2 * ONES}, 4),
        ({"let": {"y": "c + 1"}, "d": "acc + beta * y"}, ONES, {"beta": 0, "c": NANS}, 4),
        ({"d": "beta * acc + (1 - beta) * c"}, ONES, {"beta": 0, "c": 3 * ONES}, 3),
        ({"d": "acc + c + beta"}, ONES, {"beta": 0, "c": 3 * ONES}, 7),
        ({"d": "acc + c + beta"}, ONES, {}, 4),
    ],
)
def test_a_zero_alpha_or_beta_zeroes_its_own_product_alone(epilogue, a, keywords, expected, device):
    d = operation_of(with_epilogue(epilogue), device)(a, ONES, **keywords)
    np.testing.assert_array_equal(d, np.full((4, 4), expected))


@pytest.mark.parametrize("size", [2.0**-149, 2.0**127 * 1.75])
def test_a_complex_quotient_is_right_at_the_ends_of_the_range(size, device):
    operation = operation_of(with_epilogue({"d": "c / acc"}, "element: c64", "stages: 3"), device)
    one, divisor = np.ones((1, 1), np.complex64), (1 + 0.5j) * (2.0**-100 if size < 1 else 4)
    d = operation(one, divisor * one, c=np.full_like(one, size * (1 + 1j)))
    np.testing.assert_allclose(d, size * (1 + 1j) / divisor, rtol=1e-6)


def test_a_c32_reduction_needs_a_pair_where_arrays_have_no_c32():
    epilogue = {"d": "acc", "outputs": {"sums": {"value": "row_sum(acc)", "element": "c32"}}}
    operation = operation_of(with_epilogue(epilogue, "element: c64", "stages: 3"), "emulator")
    a, pair = np.full((4, 4), 1 + 1j, np.complex64), tuple(np.zeros((2, 4), np.float16))
    with pytest.raises(gemmary.OperandError, match=r"sums is c32 of shape \(4,\).*outputs="):
        operation.plan(a, a)
    operation(a, a, outputs={"sums": pair})
    np.testing.assert_array_equal(pair, [[0] * 4, [32] * 4])


def test_halves_that_an_interleaved_b_cannot_align_are_refused_by_name():
    declaration = "{element: f16, layout_b: col_interleaved32, epilogue: {d: acc_left * acc_right}}"
    b = gemmary.pack(np.ones((4, 6), np.float16), layout="col_interleaved32")
    with pytest.raises(gemmary.OperandError, match="Each half of b must be a multiple of 8"):
        operation_of(declaration, "emulator")(ONES, b)


@pytest.mark.parametrize(
    ("epilogue", "scalars"),
    [
        ({"d": "alpha*acc+beta*c"}, {"alpha": 1, "beta": 0}),
        ({"d": "(c * beta) + (acc * alpha)  # BLAS"}, {"alpha": 1, "beta": 0}),
        ({"let": {"x": "alpha * acc"}, "d": "x - 2 * beta * c"}, {"alpha": 1, "beta": 0}),
        ({"d": "alpha * acc"}, {"alpha": 1}),
        ({"d": "+(acc)"}, {}),
        ({"d": "alpha * acc + c"}, None),
        ({"d": "beta * c - alpha * acc"}, None),
        ({"d": "beta * acc + alpha * c"}, None),
        ({"d": "acc + alpha"}, None),
        ({"d": "acc", "outputs": {"total": "sum(acc)"}}, None),
    ],
)
def test_a_plain_product_is_known_by_its_tree(epilogue, scalars):
    assert plain_when(catalog_of(manifest_of(with_epilogue(epilogue))).epilogues["op"]) == scalars


def test_spaces_do_not_change_the_generated_code():
    def generated(declaration):
        source = source_of(declaration)
        return source.source(source.kernels("op", None)[0].name)

    unspaced = TINY.replace("kernels", "epilogue: {d: alpha*acc+beta*c}, kernels")
    assert generated(unspaced) == generated(TINY)
    assert "kMayBePlain = true" in generated(unspaced)


@pytest.mark.parametrize("element", ["f16", "s8"])
def test_a_deep_chain_of_lets_compiles(element, device):
    """Written out, it has 3^24 terms, and nvcc would never finish."""
    let = {"z0": "acc", **{f"z{i + 1}": f"z{i} * z{i} + z{i}" for i in range(24)}}
    declaration = with_epilogue({"let": let, "d": "z24 + z1"}, f"element: {element}")
    source, one = source_of(declaration), np.ones((1, 1), {"f16": "f2", "s8": "i1"}[element])
    assert source.cubin(source.kernels("op", None)[0].name, ["sm_90a"])
    # -1 is sent to 0, which stays.
    assert operation_of(declaration, device)(-one, one) == 0
