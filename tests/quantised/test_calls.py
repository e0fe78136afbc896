"""Calls on quantised operands: through `matmul`, manifests and bundles."""

import pickle

import numpy as np
import pytest

import gemmary
from gemmary import ManifestError, OperandError
from gemmary.building import OnDemand, build
from gemmary.catalog.derivations import Derivations
from gemmary.loading import device_opener
from quantised.drawn import BF16, as_torch, got, plain_form, put, quantised
from support import catalog_of, manifest_of, operation_of, whole_numbers

INT4 = (
    "{element: bf16, element_b: u4, scale_b: {block: 128x1, zero_point: true}, output: f32,"
    " kernels: [{tile: 16x128x64}]}"
)
GATED = (
    "{element: e4m3, scale_a: 1x128, scale_b: 128x128, scale_d: 1x128, output: [e4m3, s8],"
    " epilogue: {d: acc_left * acc_right}, kernels: [{operands: swapped, tile: 16x128x128}]}"
)


@pytest.mark.parametrize(("k", "n"), [(2880, 70), (130, 576)])
def test_matmul_takes_any_quantised_weight_and_gives_the_type_of_a(k, n, device):
    w, values = quantised(device, "e4m3", (k, n), (128, 128), few=True)
    x = whole_numbers(2, 3, k)
    d = gemmary.matmul(put(x, device), w, device=device)
    assert "float16" in str(d.dtype)
    np.testing.assert_array_equal(got(d), (x.astype(np.float64) @ values).astype(np.float16))
    np.testing.assert_array_equal(
        got(gemmary.matmul(put(x[0, 0], device), w, device=device)), got(d)[0, 0]
    )


def test_matmul_takes_an_epilogue_whose_inputs_have_any_name(device):
    w, values = quantised(device, "u4", (200, 40), (128, 1), True, "bf16")
    x, shift = whole_numbers(5, 200, dtype=BF16), whole_numbers(40, dtype=np.float32)
    epilogue = {"outputs": {"b_scales": "row_max(acc + scale_b)"}}
    given = {"epilogue": epilogue, "scale_b": put(shift, device), "device": device}
    results = gemmary.matmul(put(x, device), w, **given)
    np.testing.assert_array_equal(got(results["b_scales"]), (got(x) @ values + shift).max(1))


@pytest.mark.parametrize("output", ["e4m3", "s8"])
def test_one_result_is_the_next_operand(output, device):
    x, of_x = quantised(device, "e4m3", (3, 7, 128), (1, 128), few=True)
    up, of_up = quantised(device, "e4m3", (128, 2 * 200), (128, 128), few=True)
    down, of_down = quantised(device, output, (200, 30), (128, 128), few=True)
    gated = operation_of(GATED, device)
    hidden = gated(x, up, output=output)
    assert (hidden.shape, hidden.element, hidden.block) == ((3, 7, 200), output, (1, 128))

    exact = np.multiply(*np.split(of_x @ of_up, 2, -1))
    stored = exact.astype(BF16 if output == "e4m3" else np.float32)
    expected = gemmary.quantize(put(stored, device), output, block=(1, 128), device=device)
    np.testing.assert_array_equal(got(hidden.dequantize()), got(expected.dequantize()))

    plan = gated.plan(x, up, out=expected)
    assert plan.run() is expected and "repack" not in plan.explain()
    d = gemmary.matmul(hidden, down, output="f32", device=device)
    bound = 2.0**-10 * np.abs(got(hidden.dequantize())) @ np.abs(of_down)
    assert (np.abs(got(d) - got(hidden.dequantize()) @ of_down) <= bound).all()


@pytest.mark.parametrize("scales", ["f32", "bf16", "f16"])
def test_a_bundle_takes_scales_of_any_type(scales, int4_bundle):
    w, values = quantised("emulator", "u4", (200, 40), (128, 1), True, scales)
    operation, x = int4_bundle["op"], whole_numbers(5, 200, dtype=BF16)
    for each in (operation, pickle.loads(pickle.dumps(operation))):
        np.testing.assert_array_equal(each(x, w), got(x) @ values)
    assert f"_b_128x1_zp_{scales}_" in operation.plan(x, w).kernel.name


@pytest.fixture(scope="module")
def int4_bundle(tmp_path_factory):
    report = build(
        OnDemand(catalog_of(manifest_of(INT4))), ["sm_90a"], tmp_path_factory.mktemp("out")
    )
    return gemmary.load(report.bundle, device="emulator")


def test_gradients_that_pass_by_a_weight_can_go_into_a_bundle():
    torch = pytest.importorskip("torch")
    fields = (
        "{element: bf16, element_b: s8, scale_b: per_column, gradients: true,"
        " epilogue: {d: relu(acc)}, kernels: [{tile: 16x128x64}]}"
    )
    catalog = Derivations(catalog_of(manifest_of(fields)).documents)
    operation = gemmary.Library(OnDemand(catalog), device_opener("emulator"))["op"]
    (backward, _), *others = catalog.for_bundle("op", {"sm_90a": operation.kernels})
    assert backward.saving and backward.products and not others

    plain, values = plain_form("s8", (64, 40), (None, 1), few=True)
    w = gemmary.Quantized(**plain | {n: as_torch(plain[n]) for n in ("codes", "scales")})
    x = as_torch(whole_numbers(5, 64, dtype=BF16)).requires_grad_()
    (gradient,) = torch.autograd.grad(operation(x, w).sum(), x)
    np.testing.assert_array_equal(got(gradient), (got(x.detach()) @ values > 0) @ values.T)


def test_a_kernel_that_is_not_listed_is_found_by_name():
    name = "op__bf16xu4_f32_f32_rcr_b_128x1_zp_f32_sm80_ms_16x64x64_w16x32x64_i16x8x16_s3_a8"
    w, values = quantised("emulator", "u4", (200, 40), (128, 1), True)
    x = whole_numbers(5, 200, dtype=BF16)
    np.testing.assert_array_equal(
        operation_of(INT4, "emulator")(x, w, kernel=name), got(x) @ values
    )


def test_prepare_covers_every_m_of_a_quantised_a(monkeypatch):
    operation = operation_of(GATED, "emulator")
    up = quantised("emulator", "e4m3", (128, 64), (128, 128))[0]
    operation.prepare(quantised("emulator", "e4m3", (2, 128), (1, 128))[0], up, max_m=40)
    device = operation._table.open_device(-1)
    loaded = set(device._functions)
    for m in (1, 17, 40):
        operation(quantised("emulator", "e4m3", (m, 128), (1, 128))[0], up)
    assert set(device._functions) == loaded


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (("u4", (256, 8), (64, 1), True), "b has blocks of 64x1, but op takes 128x1"),
        (("u4", (256, 8), (128, 1), False), "b has no zero points, but op takes them"),
        (("s4", (256, 8), (128, 1), True), "b is s4, but op takes u4"),
        (("u4", (128, 8), (128, 1), True), "a's 256 columns must match b's 128 rows"),
    ],
)
def test_a_weight_of_another_format_is_refused(weight, message):
    with pytest.raises(OperandError, match=message):
        operation_of(INT4, "emulator")(np.ones((2, 256), BF16), quantised("emulator", *weight)[0])


def test_scales_are_never_ignored_or_assumed():
    x, (w, _) = np.ones((2, 256), BF16), quantised("emulator", "s8", (256, 8), (128, 1))
    with pytest.raises(OperandError, match="op takes b as a Quantized"):
        operation_of(INT4, "emulator")(x, np.ones((256, 8), np.uint8))
    with pytest.raises(OperandError, match="b is a Quantized, but gemm_mixed has no scales"):
        gemmary.load(device="emulator")["gemm_mixed"](x, w)
    with pytest.raises(OperandError, match=r"a is f32 and b is s8, but .* under f16 or bf16"):
        gemmary.matmul(x.astype(np.float32), w, device="emulator")
    with pytest.raises(OperandError, match="scales change too often along K"):
        by_rows = gemmary.Quantized(**plain_form("s8", (256, 32), (1, 16))[0])
        gemmary.matmul(x, by_rows, device="emulator")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("element: bf16, element_b: nf4", "nf4 weights need scales"),
        ("element: bf16, element_b: u4, scale_b: 1x128", "rows lie along K.* multiple of 16"),
        ("element: e4m3, scale_a: 1x16", "columns lie along K.* multiple of 32"),
        ("element: f32, scale_b: 128x1", "scales are for weights of 8 bits or fewer"),
        ("element: s8, scale_b: {block: 128x1, zero_point: true}", "only integer weights under"),
        ("element: e4m3, scale_b: {block: 128x1, element: f16}", "the scales of e4m3 are f32"),
        ("element: e4m3, scale_b: 128x1, math: fast_accum", "need sums that are promoted"),
        (
            "element: f16, element_b: u4, scale_b: 128x1, layout_b: row",
            "scaled operands lie along K",
        ),
        ("element: f16, element_b: u4, scale_b: 128", "`128` is not a block"),
        ("element: f16, element_b: u4, scale_b: {block: 128x0}", "is not a block"),
        ("element: f16, scale_d: 1x128, output: f16", "the output is e4m3, e5m2 or s8"),
        (
            "element: f16, element_b: u4, scale_b: 128x1,"
            " kernels: {operands: straight, mainloop: warp_specialized}",
            "only with swapped",
        ),
    ],
)
def test_a_manifest_that_cannot_be_says_why(fields, message):
    with pytest.raises(ManifestError, match=message):
        catalog_of(manifest_of(f"{{{fields}}}"))


def test_a_target_takes_those_of_the_stock_operations_that_it_can_run():
    w, values = quantised("emulator", "u4", (200, 40), (128, 1), True)
    x, library = whole_numbers(5, 200, dtype=BF16), gemmary.load(device="emulator:sm_80")
    np.testing.assert_array_equal(library["linear_int4"](x, w), (got(x) @ values).astype(BF16))
    assert library["block_fp8"].kernels == ()


def test_jax_takes_and_returns_them_under_jit_and_differentiates_past_them():
    jax = pytest.importorskip("jax")

    def on_jax(*arguments, **keywords):
        fields, values = plain_form(*arguments, **keywords)
        arrays = {n: jax.numpy.asarray(v) for n, v in fields.items() if isinstance(v, np.ndarray)}
        return gemmary.Quantized(**fields | arrays), values

    w, values = on_jax("u4", (200, 40), (128, 1), True, "bf16")
    x = jax.numpy.asarray(whole_numbers(5, 200, dtype=BF16))
    loss = jax.jit(jax.grad(lambda x, w: gemmary.matmul(x, w, device="emulator")[:, 3].sum()))
    np.testing.assert_array_equal(got(loss(x, w)), np.tile(values[:, 3], (5, 1)))
    codes = jax.jit(lambda x: gemmary.quantize(x, "e4m3", block=(1, 128), device="emulator"))(x)
    np.testing.assert_allclose(got(codes.dequantize()), got(x), rtol=1e-6)
