import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Status
from support import TINY, exact_product, fetch, operation_of, place, whole_numbers

A, B, C = whole_numbers(24, 16), whole_numbers(40, 16).T, whole_numbers(24, 40)
PRODUCT = exact_product(A, B)
BIASED = TINY[:-1] + ", epilogue: {inputs: {bias: per_column}, d: relu(acc + bias)}}"


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, PRODUCT),
        ({"alpha": 0.5}, 0.5 * PRODUCT),
        ({"c": C}, PRODUCT + C),
        ({"c": C, "alpha": np.float32(2), "beta": -3}, 2 * PRODUCT - 3 * C),
        ({"c": C[:1].copy()}, PRODUCT + C[:1]),
        ({"c": np.asfortranarray(C)}, PRODUCT + C),
        ({"c": C, "beta": np.array([2], np.float32)}, PRODUCT + 2 * C),
        ({"c": np.full_like(C, np.nan), "beta": 0, "out": np.full_like(C, np.nan)}, PRODUCT),
    ],
)
def test_alpha_beta_and_c(keywords, expected, device):
    arguments = {"a": A, "b": B, **keywords}
    placed = {k: place(v.copy("K"), device) if np.ndim(v) else v for k, v in arguments.items()}
    np.testing.assert_array_equal(fetch(operation_of(TINY, device)(**placed)), expected)


def test_out_may_be_c(device):
    c = place(C.copy(), device)
    assert operation_of(TINY, device)(place(A, device), place(B, device), c=c, out=c) is c
    np.testing.assert_array_equal(fetch(c), PRODUCT + C)


@pytest.mark.parametrize(
    ("leading_a", "leading_b"),
    [((3,), ()), ((), (3,)), ((2, 1), (3,)), ((2, 1, 2), (1, 3, 1)), ((2, 3), (2, 3))],
)
def test_leading_axes_broadcast(leading_a, leading_b, device):
    a, b = whole_numbers(*leading_a, 24, 16), whole_numbers(*leading_b, 40, 16).swapaxes(-1, -2)
    d = operation_of(TINY, device)(place(a, device), place(b, device))
    np.testing.assert_array_equal(fetch(d), exact_product(a, b))


def test_a_column_major_result(device):
    d = fetch(operation_of(TINY, device)(A, B, layout_d="col"))
    assert d.flags.f_contiguous
    np.testing.assert_array_equal(d, PRODUCT)


def test_no_k_leaves_only_the_epilogue(device):
    operation, a, b = operation_of(TINY, device), A[:, :0], B[:0]
    np.testing.assert_array_equal(operation(a, b, out=np.full_like(C, np.nan)), 0 * C)
    np.testing.assert_array_equal(operation(a, b, c=np.ones_like(C), beta=2), 0 * C + 2)


@pytest.mark.parametrize(("a", "b"), [(A[:0], B), (A, B[:, :0]), (A[None][:0], B)])
def test_an_empty_result_has_the_right_shape(a, b, device):
    assert operation_of(TINY, device)(a, b).shape == (a @ b).shape


def test_matmul_finds_the_operation_for_the_output(device):
    for keywords in ({"output": "f32"}, {"out": np.empty((24, 40), np.float32)}):
        d = gemmary.matmul(A, B, device=device, **keywords)
        assert d.dtype == np.float32
        np.testing.assert_array_equal(d, PRODUCT)


READ_ONLY = np.broadcast_to(C.copy(), C.shape)
SQUARE = whole_numbers(16, 16)


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"b": A}, Status.INVALID_PROBLEM, "16 columns must match b's 24 rows"),
        ({"a": A[0, 0, ...]}, Status.INVALID_PROBLEM, "at least one axis"),
        ({"a": np.stack([A] * 2), "b": np.stack([B] * 3)}, Status.INVALID_PROBLEM, "broadcast"),
        ({"a": A.tolist()}, Status.INVALID_DATA_TYPE, "a is a list"),
        ({"a": A.astype("f4")}, Status.INVALID_DATA_TYPE, "a is f32, but op takes f16"),
        ({"b": B.astype("i2")}, Status.INVALID_DATA_TYPE, "b holds int16"),
        ({"a": A.astype(">f2")}, Status.INVALID_DATA_TYPE, "byte order"),
        ({"a": np.ma.array(A)}, Status.NOT_SUPPORTED, "masked"),
        ({"out": C.T.copy()}, Status.INVALID_PROBLEM, "out has shape"),
        ({"out": READ_ONLY}, Status.INVALID_PROBLEM, "read-only"),
        ({"a": SQUARE, "b": SQUARE.T, "out": SQUARE}, Status.INVALID_PROBLEM, "out overlaps a"),
        ({"beta": 2}, Status.INVALID_PROBLEM, "there is no c"),
        ({"alpha": 1e39}, Status.INVALID_DATA_TYPE, "cannot hold"),
        ({"alpha": "2"}, Status.INVALID_DATA_TYPE, "alpha is a str"),
        ({"c": A}, Status.INVALID_PROBLEM, "c has shape"),
        ({"alhpa": 2}, Status.INVALID_PROBLEM, "Try alpha"),
        ({"kernel": "nothing"}, Status.NOT_SUPPORTED, "no kernel nothing"),
        ({"math": "tf32"}, Status.NOT_SUPPORTED, "math is tf32"),
        ({"stream": "fast"}, Status.INVALID_PROBLEM, "stream is a str"),
    ],
)
def test_a_bad_call_is_refused_before_any_write(changes, status, message):
    operation, out = operation_of(TINY, "emulator"), C.copy()
    arguments = {"a": A, "b": B, "out": out} | changes
    with pytest.raises(OperandError, match=message) as refusal:
        operation(**arguments)
    assert refusal.value.status is operation.can_implement(**arguments) is status
    assert not status
    np.testing.assert_array_equal(out, C)


def test_an_epilogues_inputs_are_exactly_those_it_uses():
    operation, bias = operation_of(BIASED, "emulator"), whole_numbers(40)
    np.testing.assert_array_equal(operation(A, B, bias=bias), np.maximum(PRODUCT + bias, 0))
    with pytest.raises(OperandError, match="needs bias="):
        operation(A, B)
    with pytest.raises(OperandError, match="takes no alpha"):
        operation(A, B, bias=bias, alpha=2)


def test_halves_of_one_array_do_not_overlap():
    both = whole_numbers(24, 56)
    operation_of(TINY, "emulator")(both[:, :16], B, out=both[:, 16:])
    np.testing.assert_array_equal(both[:, 16:], exact_product(both[:, :16], B))


def test_torch_tensors_are_read_or_refused():
    torch = pytest.importorskip("torch")
    operation, a, b = operation_of(TINY, "emulator"), torch.from_numpy(A), torch.from_numpy(B)
    weight = torch.nn.Parameter(b)
    with torch.no_grad():
        assert torch.equal(operation(a, weight), a @ b)
    unreadable = {
        "requires grad": weight,
        "is on meta": b.to("meta"),
        "no strided memory": b.to_sparse(),
    }
    for cause, tensor in unreadable.items():
        with pytest.raises(OperandError, match=cause):
            operation.plan(a, tensor)


def test_a_library_is_a_read_only_mapping():
    library = gemmary.load(device="emulator")
    assert "gemm" in library and "nothing" not in library and len(library) == len(list(library))
    with pytest.raises(KeyError, match="Try gemm"):
        library["gem"]
    with pytest.raises(TypeError):
        library["gemm"] = None
