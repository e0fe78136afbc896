import os
import re
import subprocess
import sys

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


def test_a_transposed_weight_is_not_copied(put, device):
    def layer(x, weight):
        return gemmary.matmul(x, weight.T, device=device)

    def gradients(x, weight, incoming):
        return jax.vjp(layer, x, weight)[1](incoming)[0]

    x, weight, incoming = put(A[0]), put(B.T.copy()), put(whole_numbers(24, 16))
    for function, operands, expected in (
        (layer, (x, weight), exact_product(A[0], B)),
        (gradients, (x, weight, incoming), exact_product(whole_numbers(24, 16), B.T)),
    ):
        compiled = jax.jit(function).lower(*operands).compile()
        np.testing.assert_array_equal(compiled(*operands), expected)
        assert not re.search(r" (transpose|copy|fusion)\(", compiled.as_text())


def test_numpys_a_goes_with_a_traced_b(put, device):
    def product(b):
        return gemmary.matmul(A, b, device=device)

    np.testing.assert_array_equal(jax.jit(product)(put(B)), exact_product(A, B))
    gradient = jax.grad(lambda b: product(b).sum())(put(B))
    np.testing.assert_array_equal(gradient[:, 0], A.sum((0, 1)))


SHARDED = """
import gemmary, jax, numpy as np, pytest
from functools import partial
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

x, w = np.arange(32.0, dtype="f4").reshape(4, 8), np.eye(8, dtype="f4")
product = partial(gemmary.matmul, device="emulator")
for kind in AxisType.Auto, AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("i",), (kind,))
    shards, copies = (jax.device_put(x, NamedSharding(mesh, each)) for each in (P("i"), P()))
    for function in product, jax.jit(product):
        assert (function(copies, w) == x).all()
        with pytest.raises(Exception, match="a is sharded.*shard_map"):
            function(shards, w)
    mapped = jax.shard_map(product, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))
    d = jax.jit(mapped)(shards, w)
    assert not d.is_fully_replicated and (np.asarray(d) == x).all()
    of_x, of_w = jax.jit(jax.grad(lambda *given: mapped(*given).sum(), (0, 1)))(shards, w)
    assert (np.asarray(of_x) == 1).all() and (np.asarray(of_w).T == x.sum(0)).all()
"""


def test_shards_are_refused_outside_shard_map(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    assert subprocess.run([sys.executable, "-c", SHARDED]).returncode == 0
