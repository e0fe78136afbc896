"""Each kernel that reads codes, on values whose sums are exact."""

import json

import numpy as np
import pytest

import gemmary
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import block_text
from quantised.drawn import got, plain_form, put, quantised, spread
from support import operation_of, whole_numbers

HOPPER = {"mainloop": "warp_specialized", "tile": "24x128x64", "stages": 2}
PORTABLE = {"mainloop": "multistage", "tile": "32x64x64", "warp_tile": "16x32x64"}
SWAPPED = {"operands": "swapped", "tile": "24x128x128", "stages": 2}
STRAIGHT = {"mainloop": "warp_specialized", "tile": "128x96x128", "stages": 2}
HALVES, NEIGHBOURS = "acc_left - 2 * acc_right", "acc_even - 2 * acc_odd"
families = pytest.mark.parametrize("entry", [HOPPER, PORTABLE], ids=["hopper", "portable"])


def declared(block, **others):
    return {"block": block_text([side or 0 for side in block]), **others}


def operation(device, entry, d="acc", **fields):
    fields = {"output": "f32", "epilogue": {"d": d}, "kernels": [entry], **fields}
    return operation_of(json.dumps(fields), device)


def paired(acc, d):
    if d == "acc":
        return acc
    left, right = np.split(acc, 2, -1) if d == HALVES else (acc[..., 0::2], acc[..., 1::2])
    return left - 2 * right


def check_weights(
    device, entry, half, code, block, zero_point=False, scales="f32", d="acc", **call
):
    m, n, k = call.pop("sides", (29, 166, 328))
    x = whole_numbers(m, k, dtype=ELEMENTS[half].dtype)
    w, values = quantised(device, code, (k, n), block, zero_point, scales)
    scale_b = declared(block, zero_point=zero_point, element=scales)
    product = operation(device, entry, d, element=half, element_b=code, scale_b=scale_b)
    expected = paired(x.astype(np.float64) @ values, d)
    np.testing.assert_array_equal(got(product(put(x, device), w, **call)), expected)


@families
@pytest.mark.parametrize(
    ("half", "code", "block", "zero_point", "scales"),
    [
        ("bf16", "u4", (128, 1), True, "bf16"),
        ("f16", "u4", (32, 1), True, "f32"),
        ("bf16", "s4", (48, 1), True, "f16"),
        ("f16", "s4", (None, 1), False, "f16"),
        ("bf16", "u8", (None, 1), True, "f32"),
        ("f16", "u8", (64, 1), True, "f32"),
        ("bf16", "s8", (None, None), False, "f32"),
        ("f16", "s8", (96, 24), True, "f32"),
        ("bf16", "e4m3", (128, 128), False, "f32"),
        ("f16", "e5m2", (128, None), False, "f32"),
        ("bf16", "e2m1", (32, 1), False, "bf16"),
        ("f16", "e2m1", (16, 1), False, "f16"),
        ("bf16", "nf4", (64, 1), False, "f32"),
    ],
)
def test_every_format_of_weight(entry, half, code, block, zero_point, scales, device):
    check_weights(device, entry, half, code, block, zero_point, scales)


@pytest.mark.parametrize(
    "entry",
    [
        {"tile": "32x128x256", "split_k": "cluster"},
        {"tile": "80x256x128", "split_k": "parallel"},
        {"tile": "16x192x64", "split_k": "stream", "cluster": "1x2"},
        {"tile": "16x64x128", "split_k": "serial"},
        PORTABLE | {"warp_tile": "16x32x32", "split_k": "parallel"},
    ],
    ids=lambda entry: entry["split_k"],
)
def test_weights_under_every_split(entry, device):
    sides = 90, 200, 3 * 256 + 40
    check_weights(device, entry, "bf16", "u4", (96, 1), True, sides=sides, split_k_slices=3)


@pytest.mark.parametrize(
    "entry", [HOPPER | {"tile": "24x256x64"}, PORTABLE], ids=["hopper", "portable"]
)
@pytest.mark.parametrize(
    ("d", "code", "block"),
    [(HALVES, "u4", (32, 1)), (HALVES, "s8", (None, 1)), (NEIGHBOURS, "u4", (32, 1))],
)
def test_weights_whose_columns_pair_up(entry, d, code, block, device):
    check_weights(device, entry, "bf16", code, block, True, d=d, sides=(9, 2 * 139, 100))


@pytest.mark.parametrize(
    "entry", [HOPPER | {"tile": "24x256x64"}, PORTABLE], ids=["hopper", "portable"]
)
def test_halves_keep_their_own_scales_and_levels(entry, device):
    (left, of_left), (right, of_right) = (
        plain_form("nf4", (100, 139), (64, 1), seed=seed) for seed in (1, 2)
    )
    right |= {"levels": -right["levels"], "tensor_scale": 4.0}
    halves = [{name: put(each, device) for name, each in x.items()} for x in (left, right)]
    x = whole_numbers(9, 100)
    product = operation(device, entry, HALVES, element="f16", element_b="nf4", scale_b="64x1")
    d = product(put(x, device), tuple(gemmary.Quantized(**each) for each in halves))
    np.testing.assert_array_equal(got(d), x @ of_left + 8 * (x @ of_right))


@families
def test_a_batch_of_weights_with_a_permutation(entry, device):
    fields, values = plain_form("u4", (3, 200, 70), (128, 1), True, "bf16")
    order = np.random.default_rng(0).permutation(200)
    rows = order.argsort()
    fields |= {"codes": fields["codes"][:, rows], "permutation": order}
    fields["tensor_scale"] = factors = np.array([1, 2, 0.5], np.float32)
    w = gemmary.Quantized(**{name: put(each, device) for name, each in fields.items()})
    x = whole_numbers(2, 1, 5, 200, dtype=ELEMENTS["bf16"].dtype)
    scale_b = {"block": "128x1", "zero_point": True, "element": "bf16"}
    d = operation(device, entry, element="bf16", element_b="u4", scale_b=scale_b)(put(x, device), w)
    expected = x.astype(np.float64) @ (values[:, rows] * factors[:, None, None])
    np.testing.assert_array_equal(got(d), expected)


@families
@pytest.mark.parametrize(("half", "code"), [("f16", "e4m3"), ("bf16", "e4m3"), ("bf16", "s8")])
def test_every_code_has_its_value(entry, half, code, device):
    codes = np.zeros((16, 256), np.uint8)
    codes[np.arange(256) % 16, np.arange(256)] = np.arange(256)
    codes = codes.view(ELEMENTS[code].dtype)
    w = gemmary.Quantized(put(codes, device), 1.0, code, "per_tensor")
    product = operation(device, entry, element=half, element_b=code, scale_b="per_tensor")
    d = product(put(np.ones((1, 16), ELEMENTS[half].dtype), device), w)
    np.testing.assert_array_equal(got(d)[0], codes.astype(np.float64).sum(0))


def test_scales_below_the_range_of_f16_keep_their_precision(device):
    fields, values = plain_form("s8", (64, 40), (64, 1))
    small = np.float32(1.2345e-6)
    fields |= {
        "scales": put(fields["scales"] * small, device),
        "codes": put(fields["codes"], device),
    }
    product = operation(device, HOPPER, element="f16", element_b="s8", scale_b="64x1")
    d = product(put(np.eye(64, dtype=np.float16), device), gemmary.Quantized(**fields))
    # Each value is then one of f16's subnormal numbers, or nearly.
    np.testing.assert_allclose(got(d), values * small, rtol=0, atol=2.0**-23)


@pytest.mark.parametrize("code", ["s8", "u8"])
def test_bytes_with_no_scales_are_converted_in_registers_too(code, device):
    x, w = whole_numbers(29, 200), plain_form(code, (70, 200), (1, None))[0]["codes"]
    entry = {"operands": "swapped", "tile": "24x128x64"}
    product = operation(device, entry, element="f16", element_b=code, layout_b="col")
    d = product(put(x, device), put(w.astype(ELEMENTS[code].dtype), device).T)
    np.testing.assert_array_equal(got(d), x.astype(np.float64) @ w.T)


def check_bytes(device, entry, code, of_a, of_b, d="acc", sides=((150,), 200, 328), **call):
    rows, n, k = sides
    fields, operands, values = {}, [], []
    for name, shape, block in (("a", (*rows, k), of_a), ("b", (k, n), of_b)):
        if block:
            operand, exact = quantised(device, code, shape, block, few=True)
            fields[f"scale_{name}"] = declared(block)
        else:
            exact = whole_numbers(*shape, dtype=np.float64)
            operand = put(exact.astype(ELEMENTS[code].dtype), device)
        operands.append(operand)
        values.append(exact)
    result = operation(device, entry, d, element=code, **fields)(*operands, **call)
    np.testing.assert_array_equal(got(result), paired(values[0] @ values[1], d))


@pytest.mark.parametrize(
    "entry", [SWAPPED, STRAIGHT, PORTABLE], ids=["swapped", "straight", "portable"]
)
@pytest.mark.parametrize(
    ("code", "of_a", "of_b"),
    [
        ("e4m3", (1, 128), (128, 128)),
        ("e4m3", (1, None), (None, 1)),
        ("s8", (1, None), (None, None)),
        ("s8", (1, 96), (32, 1)),
        ("e4m3", (32, 256), None),
        ("e5m2", (None, None), (64, 40)),
    ],
)
def test_two_operands_of_eight_bits(entry, code, of_a, of_b, device):
    check_bytes(
        device, entry | ({"tile": "32x128x128"} if entry is SWAPPED else {}), code, of_a, of_b
    )


@pytest.mark.parametrize(
    ("entry", "d", "n"),
    [
        (SWAPPED | {"tile": "24x256x128"}, HALVES, 2 * 139),
        (STRAIGHT | {"tile": "128x128x128"}, HALVES, 2 * 192),
        (STRAIGHT, NEIGHBOURS, 2 * 139),
        (PORTABLE, HALVES, 2 * 139),
    ],
)
def test_blocks_whose_columns_pair_up(entry, d, n, device):
    check_bytes(device, entry, "e4m3", (1, 128), (128, 128), d, ((70,), n, 200))


def test_a_half_that_starts_inside_a_run_of_scales_is_refused(device):
    with pytest.raises(gemmary.OperandError, match="Each half of b must be a multiple of 64"):
        entry = STRAIGHT | {"tile": "128x128x128"}
        check_bytes(device, entry, "e4m3", (1, 128), (128, 128), HALVES, ((70,), 2 * 144, 200))


@pytest.mark.parametrize("rows", [(1,), (3, 1), (3, 7)])
@pytest.mark.parametrize("of_a", [(1, 128), (32, 256)])
def test_leading_axes_of_a_keep_their_scales(rows, of_a, device):
    entry = SWAPPED | {"split_k": "parallel"}
    check_bytes(device, entry, "e4m3", of_a, (128, 128), sides=(rows, 70, 600), split_k_slices=2)


@pytest.mark.parametrize("entry", [HOPPER, PORTABLE], ids=["hopper", "portable"])
def test_a_scale_that_is_not_finite_reaches_only_its_own_column(entry, device):
    fields, values = plain_form("u4", (200, 70), (128, 1), True, "bf16")
    fields["scales"][1, 5], fields["scales"][0, 66] = np.nan, np.inf
    w = gemmary.Quantized(**{name: put(each, device) for name, each in fields.items()})
    x = whole_numbers(5, 200, dtype=ELEMENTS["bf16"].dtype)
    scale_b = {"block": "128x1", "zero_point": True, "element": "bf16"}
    d = got(
        operation(device, entry, element="bf16", element_b="u4", scale_b=scale_b)(put(x, device), w)
    )
    is_spoilt = ~np.isfinite(spread(fields["scales"], (128, 1), (200, 70))).all(0)
    assert not np.isfinite(d[:, is_spoilt]).any()
    np.testing.assert_array_equal(d[:, ~is_spoilt], (x.astype(np.float64) @ values)[:, ~is_spoilt])
