"""`grouped_matmul` and grouped operations, as programs call them and get them wrong."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gemmary
from gemmary import ManifestError, OperandError
from grouped.drawn import by_k, by_rows, ends_of, exactly, group_of_row, matrices, permutation
from quantised.drawn import put, quantised
from support import catalog_of, manifest_of, operation_of

SIZES = (3, 0, 20, 7)


def small(device, rows=30):
    """A, B and the offsets; and their exact product."""
    (a, of_a), (b, of_b) = matrices(device, "f16", rows, 24), matrices(device, "f16", 4, 24, 16)
    return a, b, put(ends_of(SIZES), device), by_rows(of_a, of_b, SIZES)


def test_bs_axes_say_what_is_cut(device):
    a, b, offsets, expected = small(device)
    assert_array_equal(
        exactly(gemmary.grouped_matmul(a, b, offsets=offsets, device=device)), expected
    )
    d = gemmary.grouped_matmul(a.T, a, offsets=offsets, device=device)
    assert_array_equal(exactly(d), by_k(exactly(a).T, exactly(a), SIZES))


def test_indices_may_be_wide_or_strided(device):
    a, b, _, expected = small(device)
    offsets = put(ends_of(SIZES).astype(np.int64).repeat(3), device)[::3]
    gather = put(np.arange(30, dtype=np.int32).repeat(2), device)[1::2]
    d = gemmary.grouped_matmul(a, b, offsets=offsets, gather=gather, device=device)
    assert_array_equal(exactly(d), expected)


def test_thousands_of_groups(device):
    sizes = np.zeros(5000, int)
    sizes[[0, 255, 256, 4095, 4999]] = 2, 70, 1, 9, 3
    (a, of_a), (b, of_b) = matrices(device, "f16", 90, 8), matrices(device, "f16", 5000, 8, 8)
    d = gemmary.grouped_matmul(a, b, offsets=put(ends_of(sizes), device), device=device)
    assert_array_equal(exactly(d), by_rows(of_a, of_b, sizes))


@pytest.mark.parametrize(("rows", "k", "n"), [(0, 8, 8), (5, 0, 8), (5, 8, 0), (5, 8, 8)])
def test_nothing_to_multiply(device, rows, k, n):
    a, b = matrices(device, "f16", rows, k)[0], matrices(device, "f16", 2, k, n)[0]
    keywords = {"offsets": put(np.array([0, rows if k == 0 else 0]), device), "device": device}
    assert_array_equal(exactly(gemmary.grouped_matmul(a, b, **keywords)), np.zeros((rows, n)))
    assert_array_equal(exactly(gemmary.grouped_matmul(a.T, a, **keywords)), np.zeros((2, k, k)))


def test_rows_scatter_into_a_taller_out_and_leave_the_rest(device):
    a, b, offsets, product = small(device, rows=33)
    (out, expected), scatter = matrices(device, "f16", 50, 16), permutation(50)[:33]
    gemmary.grouped_matmul(
        a, b, offsets=offsets, scatter=put(scatter, device), out=out, device=device
    )
    expected[scatter] = product
    assert_array_equal(exactly(out), expected)


def test_an_out_that_is_copied_keeps_the_rest_too(device):
    """These planes pass through the workspace, and for a GPU they are copied from the host."""
    a, b, planes = np.ones((2, 8), "c8"), np.ones((1, 8, 4), "c8"), np.full((2, 3, 4), 5, "f4")
    indices = {"offsets": np.array([2]), "scatter": np.array([2, 0])}
    gemmary.grouped_matmul(a, b, out=(*planes,), device=device, **indices)
    assert planes[..., 0].tolist() == [[8, 5, 8], [0, 5, 0]]


def test_a_compiled_call_keeps_the_rest_too(device, torch):
    def function(a, b, offsets, scatter, out):
        gemmary.grouped_matmul(a, b, offsets=offsets, scatter=scatter, out=out, device=device)

    a, b, out = (torch.ones(each).half() for each in ((3, 8), (1, 8, 8), (5, 8)))
    indices = torch.tensor([2]), torch.tensor([4, 0, 1])
    torch.compile(function, backend="aot_eager", fullgraph=True)(a, b, *indices, out)
    assert out[:, 0].tolist() == [8, 0, 1, 1, 8]


def test_an_undeclared_input_may_have_a_row_for_each_group(device):
    a, b, offsets, product = small(device)
    (bias, of_bias), (factor, of_factor) = (matrices(device, "f16", *s) for s in ((4, 16), (30, 1)))
    keywords = {"epilogue": "(acc + bias) * factor", "offsets": offsets, "device": device}
    for each in (bias, bias[:, None]):
        d = gemmary.grouped_matmul(a, b, bias=each, factor=factor, **keywords)
        assert_array_equal(exactly(d), (product + of_bias[group_of_row(SIZES)]) * of_factor)


def test_a_weights_gradient_can_be_accumulated(device):
    a, _, offsets, _ = small(device)
    total, before = matrices(device, "f16", 4, 24, 24)
    gemmary.grouped_matmul(a.T, a, offsets=offsets, c=total, out=total, device=device)
    assert_array_equal(exactly(total), before + by_k(exactly(a).T, exactly(a), SIZES))


def test_halves_of_quantised_weights_and_a_quantised_result(device):
    a, of_a = matrices(device, "bf16", 33, 64)
    halves = [quantised(device, "s4", (4, 64, 32), (32, 1), seed=seed, few=True) for seed in (0, 1)]
    out = gemmary.quantize(
        put(np.ones((33, 32), np.float32), device), "s8", block="per_row", device=device
    )
    gemmary.grouped_matmul(
        a,
        tuple(each for each, _ in halves),
        offsets=put(ends_of(SIZES), device),
        epilogue="acc_left - acc_right",
        out=out,
        device=device,
    )
    expected = by_rows(of_a, halves[0][1] - halves[1][1], SIZES)
    half_a_step = np.abs(expected).max(1, keepdims=True) / 254
    assert (np.abs(exactly(out.dequantize()) - expected) <= half_a_step * 1.001).all()


def test_a_plan_reads_the_offsets_afresh(device):
    a, b, offsets, _ = small(device)
    plan = operation_of("{kind: gemm_grouped, element: f16}", device).plan(a, b, offsets=offsets)
    plan.run()
    offsets[:] = put(ends_of((0, 28, 0, 1)), device)
    assert_array_equal(exactly(plan.run()), by_rows(exactly(a), exactly(b), (0, 28, 0, 1)))
    assert "lay_groups" in plan.explain()


def test_prepare_loads_all_that_any_row_count_needs(monkeypatch):
    operation = operation_of(
        "{kind: gemm_grouped, element: f16, cuts: rows, layout_b: row}", "emulator"
    )
    a, b, offsets, _ = small("emulator")
    operation.prepare(a, b, offsets=offsets, max_m=4096)
    monkeypatch.setattr("gemmary.emulator.device.compile_for_host", None)
    for rows in (1, 100, 4096):
        operation.plan(np.zeros((rows, 24), np.float16), b, offsets=offsets)


WRONG_VALUES = {
    r"offsets\[1\] is 2, but must be from 3 to 30": {"offsets": [3, 2, 20, 30]},
    r"offsets\[0\] is -4, but": {"offsets": [-4, 3, 20, 30]},
    r"offsets\[2\] is 4294967301, but": {"offsets": [3, 3, 2**32 + 5, 2**33]},
    r"gather\[7\] is 30, but must be from 0 to 29": {"gather": [*range(7), 30, *range(22)]},
    r"gather\[0\] is -1, but": {"gather": [-1, *range(29)]},
    r"scatter\[29\] is 1099511627776, but": {"scatter": [*range(29), 2**40]},
}


@pytest.mark.parametrize("kernel", ["{}", "{mainloop: multistage}"])
@pytest.mark.parametrize("message", WRONG_VALUES)
def test_values_that_make_no_sense_do_no_harm_and_the_emulator_names_them(device, kernel, message):
    """The emulator would report a stray access or a hang instead."""
    operation = operation_of(f"{{kind: gemm_grouped, element: f16, kernels: [{kernel}]}}", device)
    a, b, offsets, expected = small(device)
    wrong = {name: put(np.array(each), device) for name, each in WRONG_VALUES[message].items()}
    for factors in ((a, b), (a.T, a)):
        if device == "cuda":
            operation(*factors, **{"offsets": offsets} | wrong)
        else:
            with pytest.raises(OperandError, match=message):
                operation(*factors, **{"offsets": offsets} | wrong)
        assert_array_equal(exactly(operation(a, b, offsets=offsets)), expected)


def test_the_indices_of_rows_in_no_group_may_be_anything():
    a, b, offsets, expected = small("emulator")
    both = np.array([*range(30), -1, 99])
    d = gemmary.grouped_matmul(a, b, offsets=offsets, gather=both, scatter=both, device="emulator")
    assert_array_equal(d[:30], expected)


A, B, OFFSETS, _ = small("emulator")
OUT = np.zeros((30, 16), np.float16)
MISTAKES = {
    "needs offsets=": {"offsets": None},
    "offsets is a list": {"offsets": [3, 3, 23, 30]},
    "offsets is f32. Pass one array of int32 or int64": {"offsets": OFFSETS.astype(np.float32)},
    "must have one axis": {"offsets": OFFSETS[None]},
    "b has 4 groups, but offsets has 5 values": {"offsets": np.array([0, *OFFSETS])},
    "offsets is empty": {"offsets": OFFSETS[:0], "b": B[:0]},
    "make no grouped product": {"a": A[None]},
    "24 columns must match b's 23 rows": {"b": B[:, :23]},
    "scatter has 4 indices for 30 rows": {"scatter": OFFSETS},
    "a has nothing for them to name": {"a": A[:0], "gather": OFFSETS},
    "out overlaps c": {"scatter": np.arange(30), "c": OUT, "out": OUT},
    "a row is in only one group": {"c": np.zeros((4, 30, 16), np.float16)},
    "may go by groups or by rows": {"a": A[:4], "epilogue": "acc + bias", "bias": B[:, 0]},
    "would cut k": {"a": A.T, "b": quantised("", "s8", (30, 16), (None, 1))[0]},
    "since its groups already do": {"a": A.T, "b": A, "split_k_slices": 2},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(OperandError, match=message):
        gemmary.grouped_matmul(
            **{"a": A, "b": B, "offsets": OFFSETS} | MISTAKES[message], device="emulator"
        )


def test_other_operations_keep_the_words_for_their_own():
    with pytest.raises(OperandError, match=r"Use gemmary\.grouped_matmul"):
        gemmary.matmul(A, B[0], offsets=OFFSETS, device="emulator")
    offsets = np.arange(16, dtype=np.float16)
    d = gemmary.matmul(A, B[0], epilogue="acc + offsets", offsets=offsets, device="emulator")
    assert_array_equal(d, exactly(A) @ exactly(B[0]) + offsets)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("cuts: rows", "only groups cut a product"),
        ("kind: gemm_grouped, epilogue: {inputs: {gather: per_row}, d: acc * gather}", "reserved"),
        ("kind: gemm_grouped, kernels: [{split_k: parallel}]", "it is none or cluster"),
        ("kind: gemm_grouped, element_b: s8, scale_b: per_column, cuts: k", "Try cuts: rows"),
        ("kind: gemm_grouped, layout_b: row_interleaved32", "row- or column-major"),
    ],
)
def test_a_manifests_mistake_is_named(fields, message):
    with pytest.raises(ManifestError, match=message):
        catalog_of(manifest_of(f"{{element: f16, {fields}}}"))


def test_jax_calls_and_differentiates_it():
    jax = pytest.importorskip("jax")
    a, b, offsets, gather = map(jax.numpy.asarray, (A, B, OFFSETS, np.arange(30) // 2))

    def ours(a, b):
        return gemmary.grouped_matmul(a, b, offsets=offsets, gather=gather, device="emulator").sum()

    def theirs(a, b):
        return jax.lax.ragged_dot(a[gather], b, jax.numpy.asarray(SIZES)).sum()

    with jax.default_device(jax.devices("cpu")[0]):
        a, b, offsets, gather = jax.device_put((a, b, offsets, gather), jax.devices("cpu")[0])
        found, expected = (jax.jit(jax.grad(f, (0, 1)))(a, b) for f in (ours, theirs))
    for pair in zip(found, expected, strict=True):
        assert_array_equal(*pair)


@pytest.mark.gpu
def test_a_graph_follows_offsets_that_the_kernel_before_it_wrote():
    import torch

    a, b, _, _ = small("cuda")
    sizes, graph = torch.tensor(SIZES, device="cuda"), torch.cuda.CUDAGraph()

    def both():
        offsets = sizes.cumsum(0)
        return [gemmary.grouped_matmul(*each, offsets=offsets) for each in ((a, b), (a.T, a))]

    both()
    with torch.cuda.graph(graph):
        of_rows, of_k = both()
    for seed in range(50):
        drawn = np.random.default_rng(seed).multinomial(30 - seed % 3, [0.25] * 4)
        sizes.copy_(torch.from_numpy(drawn))
        graph.replay()
        assert_array_equal(exactly(of_rows), by_rows(exactly(a), exactly(b), drawn))
        assert_array_equal(exactly(of_k), by_k(exactly(a).T, exactly(a), drawn))
