import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import gemmary
from gemmary import OperandError
from gemmary.loading import device_opener
from gemmary.runtime.devices.device import HOST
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


@pytest.mark.parametrize("wrapper", [partial, jax.jit, jax.checkpoint], ids=lambda x: x.__name__)
def test_neither_a_transposed_weight_nor_its_gradient_is_copied(wrapper, put, device):
    @wrapper
    def layer(x, weight):
        return gemmary.matmul(x, weight.T, device=device)

    def step(x, weight, incoming):
        y, backward = jax.vjp(layer, x, weight)
        return y, *backward(incoming)

    x, incoming = A[0], whole_numbers(24, 16)
    operands = put(x), put(B.T.copy()), put(incoming)
    compiled = jax.jit(step).lower(*operands).compile()
    factors = (x, B), (incoming, B.T), (incoming.T, x)
    for found, pair in zip(compiled(*operands), factors, strict=True):
        np.testing.assert_array_equal(found, exact_product(*pair))
    for text in compiled.as_text(), custom_calls(layer, *operands[:2])[1]:
        assert not re.search(r"\[\d+,\d+\]\S* (transpose|copy|fusion)\(", text)


def test_a_symbolic_size_is_refused(device):
    from jax.export import symbolic_shape

    x = jax.ShapeDtypeStruct(symbolic_shape("tokens, 40"), "float16")
    with pytest.raises(OperandError, match="a has a symbolic size"):
        jax.eval_shape(partial(gemmary.matmul, device=device), x, B)


def custom_calls(function, *operands):
    """The targets of the compiled function's custom calls, and all of its text."""
    text = jax.jit(function).lower(*operands).compile().as_text()
    return re.findall(r'custom_call_target="(.*?)"', text), text


def test_a_call_runs_no_python(put, device):
    operation = operation_of(FUSED, device)
    layer = jax.jit(lambda a, b, bias: operation(a, b, bias=bias, split_k_slices=2)[0])
    operands = put(A), put(B), put(BIAS)
    assert custom_calls(layer, *operands)[0] == [f"gemmary.{device}"]
    d, _ = operation(A, B, bias=BIAS, split_k_slices=2)
    np.testing.assert_array_equal(layer(*operands), d)


def test_with_no_compiler_for_its_target_a_call_goes_through_python(
    put, device, monkeypatch, caplog
):
    from gemmary.integrations.xla import target

    operation = operation_of(FUSED, device)
    expected, _ = operation(A, B, bias=BIAS)
    # That call has loaded its kernel, as a bundle's would be.
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(target, "_target", target._target.__wrapped__)
    layer = jax.vmap(lambda a, b: operation(a, b, bias=put(BIAS))[0], (0, None))
    (called,), _ = custom_calls(layer, put(A), put(B))
    assert "python" in called and "Install g++" in caplog.text
    np.testing.assert_array_equal(layer(put(A), put(B)), expected)


@pytest.mark.parametrize(
    ("shapes", "axes", "is_one_call"),
    [
        ([(24, 40), (16, 40), (16,), ()], (0, None, None, None), True),
        ([(40,), (16, 40), (16,), ()], (0, None, None, None), True),
        ([(40,), (16, 40), (16,), ()], (None, 0, 0, None), True),
        ([(24, 40), (40,), (), ()], (1, 1, None, None), True),
        ([(2, 24, 40), (16, 40), (16,), ()], (None, None, 1, None), True),
        ([(24, 40), (2, 16, 40), (2, 16), ()], (2, None, None, None), True),
        ([(24, 40), (16, 40), (16,), ()], (0, None, None, 0), False),
    ],
)
def test_vmap_is_one_call_unless_a_scalar_is_mapped(shapes, axes, is_one_call, put, device):
    operation = operation_of(FUSED, device)

    def ours(a, w, bias, alpha):
        d, outputs = operation(a, w.mT if w.ndim > 1 else w, bias=bias, alpha=alpha)
        return d, outputs["total"]

    def theirs(a, w, bias, alpha):
        product = a @ w.mT if w.ndim > 1 else a @ w
        d = jax.nn.relu(alpha * product + (bias[..., None, :] if bias.ndim > 1 else bias))
        return d, product.sum(-1) if w.ndim > 1 else product

    shapes = [x if i is None else (*x[:i], 3, *x[i:]) for x, i in zip(shapes, axes, strict=True)]
    *arrays, alpha = (put(whole_numbers(*shape, 2)[..., 0]) for shape in shapes)
    operands = *arrays, 1 + abs(alpha.astype("float32"))
    found, expected = (jax.vmap(each, axes)(*operands) for each in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other.astype(one.dtype), strict=True)
    called, text = custom_calls(jax.vmap(ours, axes), *operands)
    assert len(called) == 1 and (" while(" not in text) == is_one_call


def test_vmap_copies_no_weight_and_has_gradients(put, device):
    def layer(x, weight):
        return gemmary.matmul(x, weight.T, device=device)

    x, weights = put(A), put(whole_numbers(2, 16, 40))
    for axes, operands in (((0, None), (x[0], weights[0])), (0, (x, weights))):
        _, text = custom_calls(jax.vmap(layer, axes), *operands)
        assert not re.search(r" (transpose|copy|fusion)\(", text)

    def gradients(layer):
        def loss(x, weight):
            return layer(x, weight).sum()

        overall = jax.grad(lambda w: jax.vmap(loss, (0, None))(x[0], w).sum())(weights[0])
        return overall, jax.vmap(jax.vmap(jax.grad(loss, 1), (0, None)))(x, weights)

    for one, other in zip(gradients(layer), gradients(lambda x, w: x @ w.T), strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_quantised_weight_is_shared_by_one_batched_call(put, device):
    codes = whole_numbers(128, 16, dtype=np.int8)
    weight = gemmary.Quantized(put(codes), put(np.ones((1, 16), np.float16)), "s8", "per_column")
    rows, x = jax.vmap(lambda x: gemmary.matmul(x, weight, device=device)), whole_numbers(5, 128)
    np.testing.assert_array_equal(rows(put(x)), exact_product(x, codes))
    assert " while(" not in custom_calls(rows, put(x))[1]


def test_a_target_refuses_arrays_of_another_platform():
    from gemmary.integrations.xla.target import target_for

    library = target_for(device_opener("emulator")(HOST))._library
    jax.ffi.register_ffi_target("misplaced", jax.ffi.pycapsule(library.gemmary_misplaced_call))
    with jax.default_device(jax.devices("cpu")[0]), pytest.raises(Exception, match="not where"):
        jax.ffi.ffi_call("misplaced", jax.ShapeDtypeStruct((1,), "uint8"))().block_until_ready()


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
    mesh = jax.make_mesh((2,), ("i",), axis_types=(kind,))
    shards, copies = (jax.device_put(x, NamedSharding(mesh, each)) for each in (P("i"), P()))
    for function in product, jax.jit(product):
        assert (function(copies, w) == x).all()
        with pytest.raises(Exception, match="a is sharded.*shard_map"):
            function(shards, w)
    mapped = jax.shard_map(product, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))
    for function in mapped, jax.jit(mapped):
        d = function(shards, jax.device_put(w, copies.sharding))
        assert not d.is_fully_replicated and (np.asarray(d) == x).all()
    of_x, of_w = jax.jit(jax.grad(lambda *given: mapped(*given).sum(), (0, 1)))(shards, w)
    assert (np.asarray(of_x) == 1).all() and (np.asarray(of_w).T == x.sum(0)).all()
"""


def test_shards_are_refused_outside_shard_map(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    assert subprocess.run([sys.executable, "-c", SHARDED]).returncode == 0
