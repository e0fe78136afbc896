"""`Quantized` and `quantize`."""

import copy
import pickle

import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Quantized
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import CODE_ELEMENTS, NF4_LEVELS
from quantised.drawn import BF16, E2M1, as_torch, got, plain_form, put, spread


def in_library(library, array):
    if not isinstance(array, np.ndarray) or library == "numpy":
        return array
    pytest.importorskip(library)
    return as_torch(array) if library == "torch" else __import__("jax").numpy.asarray(array)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
@pytest.mark.parametrize(
    ("element", "shape", "block", "zero_point"),
    [
        ("u4", (200, 7), (128, 1), True),
        ("s4", (2, 3, 45, 5), (None, 1), True),
        ("s8", (2, 5, 70), (1, 32), False),
        ("e4m3", (130, 140), (128, 128), False),
        ("e2m1", (40, 9), (16, 1), False),
        ("nf4", (40, 9), (None, None), False),
    ],
)
def test_it_gives_back_its_plain_form_and_its_values(library, element, shape, block, zero_point):
    fields, values = plain_form(element, shape, block, zero_point)
    made = Quantized(**{name: in_library(library, each) for name, each in fields.items()})
    for w in (made, pickle.loads(pickle.dumps(made)), copy.deepcopy(made)):
        assert (w.shape, w.element) == (shape, element)
        np.testing.assert_array_equal(got(w.dequantize()), values)
        for name in fields.keys() - {"element", "block"}:
            np.testing.assert_array_equal(got(getattr(w, name)), got(fields[name]))


def test_a_permutation_says_which_rows_share_a_block():
    order = np.arange(32).reshape(16, 2).T.ravel()
    scales = np.array([[1], [10]], np.float32)
    w = Quantized(np.ones((32, 1), int), scales, "u4", (16, 1), permutation=order, tensor_scale=2)
    for each in (w, pickle.loads(pickle.dumps(w))):
        assert each.dequantize().ravel().tolist() == [2, 20] * 16


def test_four_bit_weights_are_held_once_in_about_four_bits():
    fields, _ = plain_form("u4", (1024, 256), (128, 1), True, "bf16")
    assert Quantized(**fields).nbytes == 1024 * 256 * (4 + 24 / 128) / 8


def test_a_weight_with_one_scale_stays_a_weight():
    codes = np.zeros((24, 90), np.int8).T
    w = pickle.loads(pickle.dumps(Quantized(codes, 1.0, "s8", "per_tensor")))
    assert w._blocking.layout == "col"


def test_a_pickle_holds_the_plain_form():
    fields, _ = plain_form("u4", (128, 4), (128, 1), True)
    state = Quantized(**fields).__reduce_ex__(4)[2]
    assert state.keys() == {*fields, "layout"}
    np.testing.assert_array_equal(state["codes"], fields["codes"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"element": "u3"}, "u3 is not an element of codes"),
        ({"codes": np.full((64, 8), 16)}, "codes must be whole numbers from 0 to 15"),
        ({"codes": np.full((64, 8), 0.5)}, "codes must be whole numbers"),
        ({"codes": [[1]]}, "codes is a list"),
        ({"codes": np.zeros(64, int)}, "a matrix has two axes"),
        ({"codes": np.zeros((0, 8), int)}, "nothing along K"),
        ({"scales": np.ones((8, 2), np.float32)}, r"scales has shape \(8, 2\).* need \(2, 8\)"),
        ({"scales": np.ones((2, 8), np.uint8)}, "scales holds uint8"),
        ({"zero_points": np.full((2, 8), -1)}, "zero_points must be whole numbers from 0"),
        ({"element": "nf4"}, "nf4 is a float, so it has no zero points"),
        ({"block": (8, 1)}, "a multiple of 16"),
        ({"block": (0, 1)}, "Pass its rows and columns"),
        ({"block": 32}, "Pass its rows and columns"),
        ({"permutation": np.zeros(64, int)}, "each of 0 to 63 once"),
        ({"levels": np.zeros(16)}, "Only nf4 has levels"),
        ({"tensor_scale": np.ones(3)}, "one number, or one for each matrix"),
    ],
)
def test_a_plain_form_that_makes_no_sense_is_refused(changes, message):
    with pytest.raises(OperandError, match=message):
        Quantized(**plain_form("u4", (64, 8), (32, 1), True)[0] | changes)


def representable(element):
    kind = ELEMENTS[element]
    if element in ("e2m1", "nf4"):
        return E2M1 if element == "e2m1" else np.array(NF4_LEVELS)
    values = np.arange(256, dtype=np.uint8).view(kind.dtype).astype(np.float64)
    return (
        values[np.isfinite(values)] if kind.is_float else np.arange(kind.lowest, kind.highest + 1)
    )


@pytest.mark.parametrize(
    ("element", "shape", "block", "zero_point", "dtype"),
    [
        *((each, (200, 37), None, None, BF16) for each in CODE_ELEMENTS),
        ("s4", (2, 100, 5), (48, 1), True, np.float16),
        ("e4m3", (3, 5, 300), (1, 128), None, np.float32),
        ("s8", (3, 4200), "per_row", None, np.float16),
        ("e4m3", (2, 33, 50), "per_tensor", None, np.float64),
    ],
)
def test_quantize_takes_the_nearest_code(element, shape, block, zero_point, dtype, device):
    generator = np.random.default_rng(0)
    x = (generator.normal(size=shape) * 10.0 ** generator.integers(-2, 2, shape[-1])).astype(dtype)
    w = gemmary.quantize(put(x, device), element, block=block, zero_point=zero_point, device=device)
    assert (w.shape, w.zero_points is not None) == (shape, bool(zero_point or element[0] == "u"))
    x, scales = got(x), spread(got(w.scales), w.block, shape)
    shifts = 0 if w.zero_points is None else spread(got(w.zero_points), w.block, shape)
    least = np.abs((x / scales + shifts)[..., None] - representable(element)).min(-1)
    assert (
        np.abs(got(w.dequantize()) - x) <= (least + 1e-6 * ELEMENTS[element].highest) * scales
    ).all()

    # No scale is larger than its block needs.
    for corner in np.ndindex(w.scales.shape[-2:]):
        values = x[
            (..., *(slice(i * n, (i + 1) * n) for i, n in zip(corner, w.block, strict=True)))
        ]
        high, low = values.max((-2, -1)).clip(0), values.min((-2, -1)).clip(None, 0)
        needed = np.maximum(high, -low) / ELEMENTS[element].highest
        if w.zero_points is not None:
            needed = (high - low) / (2 ** ELEMENTS[element].bits - 1)
        ratios = got(w.scales)[(..., *corner)] / needed
        assert (ratios >= 1 - 1e-6).all() and (ratios <= 1 + 2**-7).all()


@pytest.mark.parametrize("element", CODE_ELEMENTS)
def test_zeros_stay_zeros_and_nothing_becomes_finite(element, device):
    x = np.ones((32, 6), np.float32)
    x[:, 0], x[3, 1], x[4, 2], x[5, 3], x[:, 4] = 0, np.inf, -np.inf, np.nan, 1e-38
    x = x.astype(BF16)
    w = gemmary.quantize(put(x, device), element, block=(None, 1), device=device)
    values = got(w.dequantize())
    assert (values[:, 0] == 0).all() and np.isnan(values[:, 1:4]).all()
    np.testing.assert_allclose(values[:, 4:], got(x)[:, 4:], rtol=0.08)


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (np.ones((32, 2), np.int8), {"element": "s8"}, "values holds int8"),
        (np.ones((32, 2)), {"element": "u4", "zero_point": False}, "Use s4 instead"),
        (np.ones((32, 2)), {"element": "e4m3", "zero_point": True}, "has no zero points"),
        (np.ones((32, 2)), {"element": "f16"}, "not an element of codes"),
    ],
)
def test_quantize_says_what_it_cannot_do(values, keywords, message):
    with pytest.raises(OperandError, match=message):
        gemmary.quantize(values, **keywords, device="emulator")
