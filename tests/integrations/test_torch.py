import copy
import inspect
import subprocess
import sys

import pytest

import gemmary
from gemmary import OperandError
from support import operation_of, whole_numbers

torch = pytest.importorskip("torch")
F, prune = torch.nn.functional, pytest.importorskip("torch.nn.utils.prune")

SMALL = "kernels: [{tile: 16x16x8, op_class: simt, split_k: parallel}]"
GATED = (
    "{element: f64, layout_b: col, epilogue: {inputs: {bias: per_column, gain: per_row, "
    "s: scalar}, let: {z: gain * acc + bias}, d: s * gelu_tanh(z), "
    f"outputs: {{energy: row_sum(z * z), pre: z}}}}, {SMALL}}}"
)


@pytest.fixture
def draw(device):
    torch.manual_seed(0)
    torch.compiler.reset()

    def draw(*shape, dtype=torch.float64, grad=True):
        where = "cuda" if device == "cuda" else "cpu"
        return torch.randn(shape, dtype=dtype, device=where, requires_grad=grad)

    return draw


def assert_same_gradients(ours, theirs, operands, **tolerances):
    def results_and_gradients(function):
        results = torch.utils._pytree.tree_leaves(function(*operands))
        torch.manual_seed(1)
        weights = [torch.randn(r.shape, dtype=r.dtype, device=r.device) for r in results]
        return results, torch.autograd.grad(results, operands, weights)

    torch.testing.assert_close(*map(results_and_gradients, (ours, theirs)), **tolerances)


def gated(a, b, bias, gain, s):
    z = gain[..., None] * (a @ b) + bias
    return s * F.gelu(z, approximate="tanh"), {"energy": (z * z).sum(-1), "pre": z}


def gated_call(device):
    operation = operation_of(GATED, device)
    return lambda a, b, bias, gain, s: operation(a, b, bias=bias, gain=gain, s=s)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "shapes", [((9, 5), (5, 7)), ((3, 9, 5), (5, 7)), ((2, 1, 9, 5), (3, 5, 7))]
)
def test_matmuls_gradients(shapes, dtype, draw, device):
    operands = [draw(*shape, dtype=dtype) for shape in (*shapes, (7,))]
    assert_same_gradients(
        lambda a, b, c: gemmary.matmul(a, b.conj(), c=c, alpha=2, beta=-3, device=device),
        lambda a, b, c: 2 * a @ b.conj() - 3 * c,
        operands,
    )


def test_a_declared_epilogues_gradients(draw, device):
    operands = draw(2, 9, 5), draw(7, 5).T, draw(7), draw(2, 9), draw()
    assert_same_gradients(gated_call(device), gated, operands)


def test_halves_and_transforms_have_gradients(draw, device):
    epilogue = "{d: abs(acc_left) * real(acc_right)}"
    fields = f"element: c128, layout_b: row, transform_a: conjugate, epilogue: {epilogue}"

    def theirs(a, b):
        left, right = (a.conj() @ b).chunk(2, -1)
        return left.abs() * right.real

    operands = draw(9, 5, dtype=torch.complex128), draw(5, 8, dtype=torch.complex128)
    assert_same_gradients(operation_of(f"{{{fields}, {SMALL}}}", device), theirs, operands)


def test_gradients_have_gradients(draw, device):
    operation = operation_of(f"{{element: f64, epilogue: {{d: tanh(acc)}}, {SMALL}}}", device)
    assert torch.autograd.gradgradcheck(operation, (draw(2, 3), draw(3, 2)))


def test_gradient_products_are_ours(draw, device):
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments, keywords=None):
            called.append(str(function))
            return function(*arguments, **keywords or {})

    called, d = [], gemmary.matmul(draw(4, 4), draw(4, 4), device=device)
    with Recorder():
        d.sum().backward()
    assert [name for name in called if "mm" in name] == ["gemmary.product.default"] * 2


def test_a_gradient_is_never_dropped(draw, device):
    a = draw(16, 16, dtype=torch.float32)
    quantising = operation_of(f"{{element: f32, output: s8, {SMALL}}}", device)
    with pytest.raises(OperandError, match="no gradient for s8"):
        quantising(a, a)
    with pytest.raises(OperandError, match="no gradient for packed or planar"):
        gemmary.matmul((a, a), (a, a), device=device)
    with pytest.raises(OperandError, match="requires grad"):
        quantising.plan(a, a)
    plain = a.detach()
    gemmary.matmul(plain, plain, device=device)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(OperandError, match="tangent"):
        gemmary.matmul(torch.autograd.forward_ad.make_dual(plain, plain), plain, device=device)
    assert gemmary.matmul(a, a, out=torch.empty_like(plain), device=device).grad_fn


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_compiles_into_one_graph(dynamic, draw, device):
    call = gated_call(device)

    def ours(a, b, bias, gain, s):
        d, outputs = call(a.sin(), b, bias, gain, s)
        return gemmary.matmul(d, b.mT, alpha=0.5, device=device) + 1, outputs

    def theirs(a, b, bias, gain, s):
        d, outputs = gated(a.sin(), b, bias, gain, s)
        return 0.5 * d @ b.mT + 1, outputs

    compiled = torch.compile(ours, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for m in (9, 20):
        operands = draw(m, 5), draw(7, 5).T, draw(7), draw(m), draw()
        assert_same_gradients(compiled, theirs, operands)


def test_inductor_takes_a_library_and_its_buffers(draw, device):
    library = gemmary.load(device=device)

    @torch.compile(fullgraph=True)
    def run(a, b, out):
        library["gemm"](a + 1, b, out=out, split_k_slices=1)
        return library["gemm"](out, b, layout_d="col") * 2

    a, b, out = (draw(8, 8, grad=False) for _ in range(3))
    torch.testing.assert_close([run(a, b, out), out], [(a + 1) @ b @ b * 2, (a + 1) @ b])


def test_packed_and_planar_operands_compile(draw, device):
    values = (draw(20, 64, grad=False) * 2).clamp(-8, 7).to(torch.int8)
    a, b = gemmary.pack(values, "s4"), gemmary.pack(values.T, "s4", "col")
    fields = "element: s4, layout_b: col, layout_d: col_interleaved8"
    operation = operation_of(f"{{{fields}, kernels: [{{tile: 32x32x128}}]}}", device)
    x = draw(4, 4, grad=False)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def run(a, b, x):
        return operation(a, b), gemmary.matmul((x, x), (x, -x), device=device)

    packed, planar = run(a, b, x)
    assert torch.equal(packed.unpack().double(), values.double() @ values.double().T)
    torch.testing.assert_close(planar, (2 * x @ x).to(planar.dtype))


def test_the_custom_op_passes_opcheck(draw, device):
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments, keywords=None):
            if function is torch.ops.gemmary.product.default:
                calls.append(arguments)
            return function(*arguments, **keywords or {})

    calls, call = [], gated_call(device)
    operands = draw(9, 5), draw(5, 7), draw(7), draw(9)
    halves = [draw(16, 16, dtype=torch.float16, grad=False) for _ in range(2)]
    with Recorder():
        call(*operands, 2.0)
        gemmary.matmul(*halves, layout_d="col", device=device)
    assert len(calls) == 2
    for arguments in calls:
        assert set(torch.library.opcheck(torch.ops.gemmary.product, arguments).values()) == {
            "SUCCESS"
        }


def test_swapped_layers_compute_and_learn_the_same(draw, device):
    x = draw(2, 5, 8, grad=False)
    layers = torch.nn.Linear(8, 12), torch.nn.ReLU(), torch.nn.Linear(12, 3, bias=False)
    theirs = torch.nn.Sequential(*layers).to(x)
    ours = copy.deepcopy(theirs)
    assert gemmary.torch.swap_linear_layers(ours, runs_on=device) == 2
    assert isinstance(ours[0], gemmary.torch.Linear)
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for model, rows in ((ours, x), (ours, x[0, 0]), (compiled, x)):
        d, expected = model(rows), theirs(rows)
        torch.testing.assert_close(d, expected)
        torch.testing.assert_close(
            torch.autograd.grad(d.square().sum(), list(ours.parameters())),
            torch.autograd.grad(expected.square().sum(), list(theirs.parameters())),
        )


def test_linear_follows_autocast(draw, device):
    x = draw(4, 16, dtype=torch.float32)
    layer = gemmary.torch.Linear(16, 8, runs_on=device, device=x.device)
    with torch.autocast(x.device.type, torch.bfloat16):
        d, expected = layer(x), F.linear(x, layer.weight, layer.bias)
    torch.testing.assert_close(d, expected)
    d.sum().backward()
    assert (layer.bias.grad == 4).all() and layer.weight.grad.dtype == torch.float32


def test_a_repeated_call_is_checked_like_the_first(draw, device):
    operation = operation_of(f"{{element: f64, {SMALL}}}", device)
    a, b, c = (draw(8, 8, grad=False) for _ in range(3))
    for alpha in (1, 2.5):
        torch.testing.assert_close(operation(a, b, alpha=alpha, beta=0), alpha * a @ b)
        torch.testing.assert_close(operation(b, a, split_k_slices=2), b @ a)
        expected = a @ b + c
        torch.testing.assert_close(operation(a, b, c=c, out=c), expected)
    with pytest.raises(OperandError, match="no c"):
        operation(a, b, alpha=1, beta=1)
    with pytest.raises(OperandError, match="cannot hold"):
        operation(a, b, alpha=1j, beta=0)
    with pytest.raises(OperandError, match="overlaps"):
        operation(a, b, c=c, out=b)
    torch.testing.assert_close(operation(torch._neg_view(b), a, split_k_slices=2), -b @ a)
    assert operation(b.clone().requires_grad_(), a, split_k_slices=2).grad_fn
    assert "alpha" in inspect.signature(operation).parameters


def test_compiling_does_not_read_the_table_of_modules(draw, device):
    # torch.compile would walk it, and fail if another thread imported anything meanwhile.
    operation, sources = operation_of(f"{{element: f64, {SMALL}}}", device), []

    @torch._dynamo.optimize("eager", nopython=True, guard_export_fn=sources.extend)
    def run(x):
        x = gemmary.matmul(operation(x, x), x, device=device)
        return gemmary.matmul(x, x, epilogue="acc + bias", bias=x[0], device=device)

    run(draw(8, 8, grad=False))
    assert sources and not [each.name for each in sources if "sys" in each.name]


def test_a_programs_very_first_call_may_be_compiled(device):
    where = "cuda" if device == "cuda" else "cpu"
    script = f"""
import gemmary, torch
a = torch.ones(8, 8, dtype=torch.float64, device="{where}")
square = lambda a: gemmary.matmul(a, a, device="{device}")
square = torch.compile(square, fullgraph=True, backend="eager")
print(int(square(a).sum()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "512\n"


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("bias", [False, True])
def test_a_layer_follows_its_parameters_and_takes_any_input(bias, dtype, device):
    place = "cuda" if device == "cuda" else "cpu"
    layer = gemmary.torch.Linear(16, 24, bias, place, dtype, runs_on=device).requires_grad_(False)
    x = torch.tensor(whole_numbers(3, 5, 16)).to(place, dtype)
    for seed in range(3):
        for each in layer.parameters():
            each.data = torch.tensor(whole_numbers(*each.shape, seed=seed)).to(x)
        if seed == 2:
            prune.l1_unstructured(layer, "weight", 0.5)
        for given in (x, x[0], x[0, 0], x.transpose(0, 1), x[:, 1:3], x[:0]):
            expected = torch.nn.functional.linear(given, layer.weight, layer.bias)
            assert torch.equal(layer(given), expected)


def test_a_layer_may_hold_int8_weights():
    layer = gemmary.torch.Linear(32, 8, runs_on="emulator").half().requires_grad_(False)
    layer.weight.data, x = torch.full((8, 32), 2, dtype=torch.int8), torch.ones(4, 32).half()
    layer.bias.fill_(1)
    assert (layer(x) == 65).all()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_inline_epilogue_with_no_d(is_compiled, draw, device):
    label = torch.arange(5, device=draw(1).device)[:, None]
    outputs = {
        "best": "row_argmax(acc)",
        "lse": "row_logsumexp(scale * acc + bias)",
        "picked": "row_sum(where(column == label, acc, 0))",
    }

    def ours(a, b, bias, scale):
        inputs = {"bias": bias, "label": label, "scale": scale}
        found = gemmary.matmul(a, b, epilogue={"outputs": outputs}, device=device, **inputs)
        return found["picked"] - found["lse"] + found["best"]

    def theirs(a, b, bias):
        acc = a @ b
        return acc.gather(1, label)[:, 0] - (0.5 * acc + bias).logsumexp(1) + acc.argmax(1)

    if is_compiled:
        ours = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_same_gradients(
        lambda *tensors: ours(*tensors, 0.5), theirs, (draw(5, 6), draw(6, 7), draw(7))
    )


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_gradients_of_two_arrays_and_of_neighbours(is_compiled, draw, device):
    def ours(x, gate, up):
        gated = gemmary.matmul(
            x, (gate.T, up.T), epilogue="silu(acc_left) * acc_right", device=device
        )
        return gemmary.matmul(gated, up, epilogue="softplus(acc_even) * acc_odd**2", device=device)

    def theirs(x, gate, up):
        acc = F.silu(x @ gate.T) * (x @ up.T) @ up
        return torch.log1p(acc[..., ::2].exp()) * acc[..., 1::2] ** 2

    function = torch.compile(ours, backend="aot_eager", fullgraph=True) if is_compiled else ours
    assert_same_gradients(function, theirs, (draw(2, 5, 6), draw(7, 6), draw(7, 6)))
