import os

import numpy as np
import pytest

import gemmary
from gemmary import OperandError
from support import exact_product, operation_of, whole_numbers

# Otherwise JAX takes most of the GPU's memory from the other tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")

A, B, BIAS = whole_numbers(2, 24, 40), whole_numbers(40, 16), whole_numbers(16)
FUSED = (
    "{element: f16, epilogue: {inputs: {bias: per_column}, d: relu(alpha * acc + bias), "
    "outputs: {total: row_sum(acc)}}, kernels: [{tile: 64x64x16, stages: 3, split_k: parallel}]}"
)


@pytest.fixture
def put(device):
    place = jax.devices("gpu" if device == "cuda" else "cpu")[0]
    with jax.default_device(place):
        yield lambda array, dtype=None: jax.device_put(array.astype(dtype or array.dtype), place)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_an_operation_takes_its_place_among_jaxs_own(wrap, put, device):
    operation = operation_of(FUSED, device)

    def layer(a, b, bias, alpha):
        d, outputs = operation(a + 1, b, bias=bias, alpha=alpha, split_k_slices=2)
        return -d, outputs["total"]

    for alpha in (2.0, -1.0):
        d, total = wrap(layer)(put(A), put(B), put(BIAS), alpha)
        product = exact_product(A + 1, B)
        assert isinstance(d, jax.Array) and d.dtype == np.float16
        np.testing.assert_array_equal(d, -np.maximum(alpha * product + BIAS, 0))
        np.testing.assert_array_equal(total, product.sum(-1))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "int8", "complex64"])
def test_matmul_takes_each_kind_of_element(dtype, put, device):
    d = gemmary.matmul(put(A, dtype), put(B, dtype), device=device)
    np.testing.assert_array_equal(np.asarray(d).astype(complex), exact_product(A, B))


def test_vmap_planes_and_empty_arrays(put, device):
    a, b = put(A, "float32"), put(B, "float32")
    d = jax.vmap(lambda a: gemmary.matmul((a, a), (b, 0 * b), device=device))(a)
    np.testing.assert_array_equal(d, (1 + 1j) * exact_product(A, B))
    assert not gemmary.matmul(a[..., :0], b[:0], device=device).any()


def test_what_jax_cannot_do_is_refused(put, device):
    a, b = put(A), put(B)
    with pytest.raises(OperandError, match="takes no out="):
        gemmary.matmul(a, b, out=a, device=device)
    with pytest.raises(OperandError, match="must match"):
        jax.jit(lambda a: gemmary.matmul(a, a, device=device))(a)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(lambda a: gemmary.matmul(a, b, device=device), (a,), (a,))
    with pytest.raises(OperandError, match=r"no gradient for packed or planar.*stop_gradient"):
        jax.grad(lambda a: gemmary.matmul((a, a), (b, b), device=device).real.sum())(a)
    with pytest.raises(OperandError, match="read-only"):
        gemmary.load(device=device)["gemm"].plan(a, b, out=put(A[..., :16]))


def test_an_inline_epilogue_with_no_d(put, device):
    epilogue = {"outputs": {"best": "row_argmax(acc_left + scale * acc_right + bias)"}}

    @jax.jit
    def best(a, b, bias, scale):
        return gemmary.matmul(a, (b, -b), epilogue=epilogue, bias=bias, scale=scale, device=device)

    found = best(put(A), put(B), put(BIAS), 3.0)["best"]
    np.testing.assert_array_equal(found, (BIAS - 2 * exact_product(A, B)).argmax(-1))


def test_nothing_of_64_bits_is_silently_narrowed(put, device):
    d = gemmary.matmul(put(A), put(B), epilogue="acc + x % 7", x=2**40, device=device)
    np.testing.assert_array_equal(d, exact_product(A, B) + 2**40 % 7)
    with pytest.raises(OperandError, match=r"label is s64.*jax_enable_x64"):
        gemmary.load(device=device)["token_loss"](put(A), put(B), label=np.arange(24))
