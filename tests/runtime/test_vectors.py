"""A or B with one axis, by numpy.matmul's rule."""

import numpy as np
import pytest

import gemmary
from gemmary import OperandError
from support import TINY, exact_product, fetch, operation_of, place, whole_numbers

SHAPES = [
    ((16,), (16, 24)),
    ((9, 16), (16,)),
    ((16,), (16,)),
    ((16,), (3, 16, 24)),
    ((2, 3, 9, 16), (16,)),
]
FUSED = TINY[:-1] + (
    ", epilogue: {inputs: {bias: per_column, scale: per_row}, d: scale * acc * acc + bias + c,"
    " outputs: {across: row_sum(acc), down: column_sum(acc)}}}"
)


@pytest.mark.parametrize(("of_a", "of_b"), SHAPES)
def test_a_vector_loses_its_axis(of_a, of_b, device):
    a, b = whole_numbers(*of_a), whole_numbers(*of_b, seed=1)
    expected = exact_product(a, b)
    operation, operands = operation_of(TINY, device), (place(a, device), place(b, device))
    d = operation(*operands)
    assert d.shape == expected.shape
    np.testing.assert_array_equal(fetch(d), expected)
    assert operation(*operands, c=d, out=d) is d
    np.testing.assert_array_equal(fetch(d), 2 * expected)


def fused_call(of_a, of_b):
    """Arguments for FUSED, and a function of them, in torch, that gives its results."""
    torch = pytest.importorskip("torch")
    batch, m, n = (*of_a[:-2], *of_b[:-2]), of_a[-2:-1], of_b[1:][-1:]
    shapes = {"a": of_a, "b": of_b, "bias": n, "scale": m, "c": (*batch, *m, *n)}
    given = {name: torch.tensor(whole_numbers(*s, seed=1) / 4) for name, s in shapes.items()}

    def in_torch(a, b, bias, scale, c):
        acc = (a if m else a[None]) @ (b if n else b[:, None])
        d = scale.reshape(-1, 1) * acc * acc + bias + c.reshape(acc.shape)
        return (
            d.reshape(c.shape),
            acc.sum(-1).reshape((*batch, *m)),
            acc.sum(-2).reshape((*batch, *n)),
        )

    return torch, given, in_torch


@pytest.mark.parametrize(("of_a", "of_b"), SHAPES)
def test_inputs_outputs_and_gradients_lose_it_too(of_a, of_b):
    torch, given, in_torch = fused_call(of_a, of_b)
    ours = {name: each.float().requires_grad_() for name, each in given.items()}
    theirs = {name: each.double().requires_grad_() for name, each in given.items()}
    d, outputs = operation_of(
        FUSED.replace("f16", "f32").replace("64x64x64", "32x32x8"), "emulator"
    )(**ours)
    for results in ((d, *outputs.values()), expected := in_torch(**theirs)):
        sum((weight * each).sum() for weight, each in enumerate(results, 1)).backward()
    actual = [d, *outputs.values(), *(each.grad for each in ours.values())]
    wanted = [*expected, *(each.grad for each in theirs.values())]
    torch.testing.assert_close(actual, wanted, check_dtype=False, rtol=0, atol=0)


def test_an_input_may_keep_the_axis():
    a, b, bias = whole_numbers(9, 16), whole_numbers(16), whole_numbers(1) + 3
    biased = TINY[:-1] + ", epilogue: {inputs: {bias: per_column}, d: acc + bias}}"
    d = operation_of(biased, "emulator")(a, b, bias=bias)
    np.testing.assert_array_equal(d, exact_product(a, b) + bias)
    torch = pytest.importorskip("torch")
    varied = torch.tensor(bias, requires_grad=True)
    operation_of(biased, "emulator")(torch.tensor(a), torch.tensor(b), bias=varied).sum().backward()
    assert varied.grad.tolist() == [9]


def test_vectors_can_be_traced():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    operation, a, v = operation_of(TINY, "emulator"), whole_numbers(9, 16), whole_numbers(16)
    compiled = torch.compile(lambda a, v: operation(a, v), fullgraph=True, backend="aot_eager")
    np.testing.assert_array_equal(compiled(torch.tensor(a), torch.tensor(v)), exact_product(a, v))
    np.testing.assert_array_equal(jax.jit(lambda a, v: operation(a, v))(a, v), exact_product(a, v))


def test_what_a_vector_cannot_do_is_refused():
    with pytest.raises(ValueError, match="a's 16 columns must match b's 9 rows"):
        gemmary.matmul(whole_numbers(9, 16), whole_numbers(9), device="emulator")
    with pytest.raises(OperandError, match="1 columns, which do not make two equal halves"):
        gemmary.load(device="emulator")["swiglu"](whole_numbers(9, 16), whole_numbers(16))
