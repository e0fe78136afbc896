"""Operations that only reduce, and the reductions that give an index or a logsumexp."""

import numpy as np
import pytest

import gemmary
from gemmary.profiler.workload import Row
from support import exact_product, kernel_error, operation_of, source_of, whole_numbers

NAMES = [
    f"{axis}_{rule}" for axis in ("row", "column") for rule in ("logsumexp", "argmax", "argmin")
]
HOPPER = "mainloop: warp_specialized, tile: 64x32x64, stages: 3"
SWAPPED = "operands: swapped, tile: 64x128x64"
PORTABLE = "mainloop: multistage, tile: 32x32x32, warp_tile: 16x16x32"


def reducing(names, entry, terms="acc + other", fields="element: f16"):
    outputs = ", ".join(f"{name}: {name}({terms})" for name in names)
    inputs = "{other: {shape: matrix, element: f32}}" if "other" in terms else "{}"
    epilogue = f"{{inputs: {inputs}, outputs: {{{outputs}}}}}"
    return f"{{{fields}, layout_b: col, epilogue: {epilogue}, kernels: [{{{entry}}}]}}"


def awkward_terms():
    """Each line of the first eight has a case, and the rest have ties."""
    terms = 8.0 * whole_numbers(150, 150, dtype=np.float32)
    for lines in (terms[:, 8:], terms.T[:, 8:]):
        lines[0, [140, 33, 90]] = np.nan
        lines[1, [77, 5]], lines[1, 100] = np.inf, np.nan
        lines[2, [130, 61]], lines[2, [3, 120]] = np.inf, -np.inf
        lines[3, [141, 70]], lines[3, 9] = 3e38, -3e38
        lines[4] = np.linspace(-1e30, 1e30, 142)
    return terms


def check_against_torch(outputs, terms):
    torch = pytest.importorskip("torch")
    for name, actual in outputs.items():
        axis, rule = name.split("_")
        wanted = getattr(torch, rule)(torch.from_numpy(terms), -1 if axis == "row" else -2).numpy()
        if rule == "logsumexp":
            np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-6, err_msg=name)
        else:
            assert actual.dtype == np.int32
            np.testing.assert_array_equal(actual, wanted, name)


@pytest.mark.parametrize(
    "entry",
    [
        *(f"{HOPPER}, split_k: {mode}" for mode in ("parallel", "serial", "cluster", "stream")),
        f"{SWAPPED}, split_k: cluster",
        f"{PORTABLE}, split_k: stream",
    ],
)
def test_they_follow_torch_in_every_split(entry, device):
    operation = operation_of(reducing(NAMES, entry), device)
    a, b = whole_numbers(150, 200), whole_numbers(150, 200, seed=1).T
    uniform = [np.full((150, 150), each, np.float32) for each in (np.inf, -np.inf, np.nan)]
    for other in (awkward_terms(), *uniform):
        for slices in (1, 3):
            outputs = operation(a, b, other=other, split_k_slices=slices)
            assert list(outputs) == NAMES
            check_against_torch(outputs, np.float32(exact_product(a, b)) + other)


def test_zeros_of_either_sign_tie(device):
    operation = operation_of(reducing(NAMES, HOPPER, "other * (acc + 1)"), device)
    other = np.where(whole_numbers(70, 70) > 0, 0.0, -0.0).astype(np.float32)
    outputs = operation(np.zeros((70, 8), "f2"), np.zeros((8, 70), "f2"), other=other)
    check_against_torch(outputs, other)


def test_with_no_terms_there_is_no_index(device):
    operation = operation_of(reducing(NAMES, HOPPER, "acc"), device)
    outputs = operation(np.ones((3, 8), "f2"), np.ones((8, 0), "f2"))
    assert [outputs[name].tolist() for name in NAMES[:3]] == [[-np.inf] * 3, [-1] * 3, [-1] * 3]


@pytest.mark.parametrize(
    "names", [NAMES[:2], NAMES[3:5], [NAMES[0], NAMES[5], "sum"]], ids=["rows", "columns", "both"]
)
@pytest.mark.parametrize(
    "entry", [f"{HOPPER}, cluster: 2x1", f"{SWAPPED}, split_k: stream", f"{PORTABLE}, stages: 16"]
)
def test_tiles_that_share_slots(entry, names, device):
    source = source_of(reducing(names, entry, "acc"))
    (kernel,) = source.kernels("op", None)
    # Enough that each job takes several tiles along the axes that are reduced.
    tiles = (240, 240) if device == "cuda" else (14, 14)
    m, n = kernel.tile.mn * kernel.cluster * gemmary.MatrixCoord(*tiles)
    row = Row(m - 5, n - 3, 16)
    assert kernel_error(source, kernel, device, row, settings={"multiprocessors": 1}) <= 1


def test_shared_slots_do_not_depend_on_the_order_of_blocks():
    a = np.random.default_rng(0).normal(size=(900, 16)).astype(np.float16)
    declaration = reducing([NAMES[0], NAMES[5], "sum"], f"{HOPPER}, cluster: 2x1", "acc")
    operations = (
        operation_of(declaration, "emulator", seed=s, multiprocessors=2) for s in (1, 2, 3)
    )
    results = {b"".join(x.tobytes() for x in each(a, a.T).values()) for each in operations}
    assert len(results) == 1


def test_the_workspace_stops_growing_with_n():
    operation = gemmary.load(device="emulator:limit=1e15")["token_loss"]

    def workspace(m, n):
        a, b = np.empty((m, 64), "f2"), np.empty((n, 64), "f2").T
        return operation.plan(a, b, label=np.empty(m, np.int64)).workspace_size

    assert workspace(8192, 2**17) == workspace(8192, 2**20) < 2**25
    assert workspace(2**20, 2**17) <= 32 * 2**20


def test_the_stock_operations(device):
    library, generator = gemmary.load(device=device), np.random.default_rng(0)
    a, b = whole_numbers(2, 45, 24), whole_numbers(300, 24).T
    product, label = exact_product(a, b), generator.integers(0, 300, (2, 45))
    outputs = library["token_loss"](a, b, label=label)
    wanted = np.take_along_axis(product, label[..., None], -1)[..., 0] - np.log(
        np.exp(product).sum(-1)
    )
    np.testing.assert_allclose(outputs["picked"] - outputs["lse"], wanted, atol=1e-5)

    distances = ((a[..., None].astype("f4") - b) ** 2).sum(-2)
    found = library["nearest"](a, b, norm=(b.astype("f4") ** 2).sum(0))
    np.testing.assert_array_equal(found["cluster"], distances.argmin(-1))


def test_there_is_no_out_to_pass():
    nearest, a = gemmary.load(device="emulator")["nearest"], whole_numbers(4, 8)
    norm, cluster = np.zeros(4, "f4"), np.full(4, -5, np.int32)
    with pytest.raises(gemmary.OperandError, match="It has no D"):
        nearest(a, a.T, norm=norm, out=np.zeros((4, 4), "f2"))
    assert nearest(a, a.T, norm=norm, outputs={"cluster": cluster})["cluster"] is cluster
    np.testing.assert_array_equal(cluster, exact_product(a, a.T).argmax(1))


def test_an_integer_product_is_real_only_if_it_must_be(device):
    a, b = whole_numbers(9, 32, dtype=np.int8), whole_numbers(20, 32, dtype=np.int8).T
    product = exact_product(a, b)

    def reduced(text):
        return gemmary.matmul(a, b, epilogue={"outputs": {"x": text}}, device=device)["x"]

    total, lse = reduced("row_sum(acc)"), reduced("row_logsumexp(acc / 8)")
    assert (total.dtype, lse.dtype) == (np.int32, np.float32)
    np.testing.assert_array_equal(total, product.sum(1))
    np.testing.assert_allclose(lse, np.log(np.exp(product / 8).sum(1)), rtol=1e-6)
