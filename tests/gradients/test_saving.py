"""What a forward pass saves, and what a backward pass computes."""

import pytest

import gemmary
from gemmary.building import open_catalog
from gemmary.catalog.backward import differentiate, saved_values
from support import operands_of


@pytest.mark.parametrize(
    ("element", "d", "wanted", "saved"),
    [
        ("bf16", "alpha * acc + bias + beta * c", "acc bias beta c", []),
        ("bf16", "alpha * acc + bias", "alpha", ["bf16"]),
        ("bf16", "acc * bias", "acc", []),
        ("bf16", "gelu(acc) + bias", "bias", []),
        ("bf16", "relu(acc + bias)", "acc bias", ["u8"]),
        ("f64", "clamp(acc, 0, 6) + bias", "acc", ["u8"]),
        ("bf16", "gelu_tanh(acc + bias)", "acc bias", ["bf16"]),
        ("f16", "gelu_tanh(alpha * acc + bias)", "acc bias", ["f16"]),
        ("bf16", "silu(acc) * bias", "acc bias", ["bf16"]),
        ("bf16", "silu(acc_left) * acc_right + bias", "acc", ["bf16", "bf16"]),
        ("f16", "acc * acc + bias", "acc", ["f32"]),
        ("bf16", "sin(acc) * exp(acc) * cos(acc + bias)", "acc", ["f32"]),
    ],
)
def test_the_least_is_saved(element, d, wanted, saved):
    entry = {"element": element, "epilogue": {"inputs": {"bias": "per_column"}, "d": d}}
    catalog = open_catalog([{"operations": {"op": entry}}])
    kernel, epilogue = catalog.kernels("op", ["sm_80"])[0], catalog.epilogues["op"]
    derivative = differentiate(kernel, epilogue, dict.fromkeys(wanted.split(), "matrix"))
    assert list(saved_values(kernel, epilogue, derivative).values()) == saved


def outline(launched):
    """For each call: a product or a pass, and its outputs."""
    return [
        ("pass" if given["a"].shape[-1] == 0 else "product", *signature.outputs)
        for signature, given, _ in launched
    ]


def test_a_step_is_three_products_and_one_pass_that_reuses_what_was_saved(torch, device, launched):
    bias_gelu = gemmary.load(device=device)["bias_gelu"]
    x, weight, bias = operands = operands_of(torch, (2, 37, 64), (264, 64), 264)
    incoming = torch.randn(2, 37, 264).bfloat16()
    found = torch.autograd.grad(bias_gelu(x, weight.T, bias=bias), operands, incoming)
    steps = [("product", "saved"), ("pass", "grad_bias", "grad_acc"), ("product",), ("product",)]
    assert outline(launched) == steps
    assert launched[0][2][1]["saved"].data_ptr() == launched[2][1]["a"].data_ptr()
    assert found[1].is_contiguous()

    def gradients(dtype):
        wide = [each.detach().to(dtype).requires_grad_() for each in operands]
        d = torch.nn.functional.gelu(torch.nn.functional.linear(*wide), approximate="tanh")
        return torch.autograd.grad(d, wide, incoming.to(dtype))

    for ours, theirs, exact in zip(
        found, gradients(x.dtype), gradients(torch.float64), strict=True
    ):
        assert (ours - exact).norm() <= 1.1 * (theirs - exact).norm()


def test_the_halves_of_one_weight_take_three_products_too(torch, device, launched):
    swiglu = gemmary.load(device=device)["swiglu"]
    x, weight = operands = operands_of(torch, (2, 37, 64), (272, 64))
    incoming, d = torch.randn(2, 37, 136).bfloat16(), swiglu(x, weight.T)
    found = torch.autograd.grad(d, operands, incoming, retain_graph=True)
    assert [step[0] for step in outline(launched)] == ["product", "pass", "product", "product"]
    torch.testing.assert_close(torch.autograd.grad(d, operands, incoming), found, rtol=0, atol=0)

    wide = [each.detach().double().requires_grad_() for each in operands]
    gate, up = torch.nn.functional.linear(*wide).chunk(2, -1)
    exact = torch.autograd.grad(torch.nn.functional.silu(gate) * up, wide, incoming.double())
    for ours, right in zip(found, exact, strict=True):
        assert (ours - right).norm() <= 2**-7 * right.norm()


@pytest.mark.parametrize(("x", "n"), [((8,), 6), ((0, 8), 6), ((3, 8), 0), ((3, 8), 2)])
def test_halves_of_vectors_and_of_nothing_have_gradients(x, n, torch, device):
    x, weight = operands = operands_of(torch, x, (8, n), dtype="float64")
    d = gemmary.matmul(x, weight, epilogue="acc_left * acc_right", device=device)
    both = x @ weight
    theirs = both[..., : n // 2] * both[..., n // 2 :]
    torch.testing.assert_close(*(torch.autograd.grad(r.sum(), operands) for r in (d, theirs)))


def test_a_repeated_call_takes_its_own_numbers_and_what_it_wants(torch, device):
    gemm = gemmary.load(device=device)["gemm"]
    a, b = operands_of(torch, (5, 4), (4, 6), dtype="float64")
    results = {alpha: gemm(a, b, alpha=alpha).sum() for alpha in (2.0, 3.0)}
    for alpha, result in results.items():
        expected = torch.autograd.grad(alpha * (a @ b).sum(), (a, b))
        torch.testing.assert_close(torch.autograd.grad(result, (a, b)), expected)
    gemm(a.detach(), b, alpha=3.0).sum().backward()
    assert a.grad is None
    torch.testing.assert_close(b.grad, expected[1])


@pytest.mark.parametrize(
    ("wanted", "steps"),
    [
        ("", [("product",)]),
        ("b", [("product", "saved"), ("pass", "grad_acc"), ("product",)]),
        ("bias", [("product", "saved"), ("pass", "grad_bias")]),
        ("other", [("product",)]),
    ],
)
def test_only_what_is_wanted_is_computed(wanted, steps, torch, device, launched):
    shapes = {"a": (5, 4), "b": (4, 6), "bias": (6,), "other": (5, 6)}
    given = {n: torch.randn(s).double().requires_grad_(n == wanted) for n, s in shapes.items()}
    d = gemmary.matmul(**given, epilogue="tanh(acc + bias) + other", device=device)
    if wanted:
        theirs = (given["a"] @ given["b"] + given["bias"]).tanh() + given["other"]
        torch.testing.assert_close(
            *(torch.autograd.grad(r.sum(), given[wanted]) for r in (d, theirs))
        )
    assert outline(launched) == steps


def test_a_plain_product_keeps_only_the_other_factor(torch, device):
    a, b = operands_of(torch, (5, 4), (4, 6), dtype="float64")
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        kept = []
        gemmary.matmul(a, b.detach(), c=a.new_ones(5, 6), device=device)
    assert [each.shape for each in kept] == [b.shape]


def test_graphs_may_be_retained_offloaded_checkpointed_and_transformed(torch, device):
    from torch.utils.checkpoint import checkpoint

    a, b, bias, other = operands = operands_of(torch, (5, 4), (4, 6), 6, (5, 6), dtype="float64")
    expected = torch.autograd.grad(((a @ b + bias).tanh() + other).sum() * 2, operands)

    def loss(a, b, bias, other):
        inputs = {"bias": bias, "other": other}
        d = gemmary.matmul(a, b, epilogue="tanh(acc + bias) + other", device=device, **inputs)
        # D is never among what is saved, so it may be changed.
        return d.mul_(2).sum()

    def check(result, **keywords):
        torch.testing.assert_close(torch.autograd.grad(result, operands, **keywords), expected)

    check(retained := loss(*operands), retain_graph=True)
    check(retained)
    with pytest.raises(RuntimeError, match="a second time"):
        check(retained)
    with torch.autograd.graph.save_on_cpu():
        check(loss(*operands))
    check(checkpoint(loss, *operands, use_reentrant=False))
    plain = [each.detach() for each in operands]
    torch.testing.assert_close(torch.func.grad(loss, (0, 1, 2, 3))(*plain), expected)
    torch.testing.assert_close(torch.func.grad(loss, 2)(*plain), expected[2])


def test_a_named_kernel_is_the_one_that_runs(torch, device, launched):
    swiglu = gemmary.load(device=device)["swiglu"]
    x, weight = operands_of(torch, (9, 64), (32, 64))
    kernel = swiglu.plan(x.detach(), weight.detach().T).kernel
    found = [
        torch.autograd.grad(swiglu(x, weight.T, kernel=k).sum(), weight) for k in (kernel, None)
    ]
    assert launched[0][0].name == "swiglu"
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), (0, 4)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_linear_layer_has_gradients_of_gradients(shape, has_bias, torch, device):
    import gemmary.torch

    layer = gemmary.torch.Linear(4, 5, has_bias, dtype=torch.float64, runs_on=device)
    x, parameters = *operands_of(torch, shape, dtype="float64"), dict(layer.named_parameters())

    def forward(x, *values):
        return torch.func.functional_call(layer, dict(zip(parameters, values, strict=True)), x)

    operands = x, *parameters.values()
    assert torch.autograd.gradcheck(forward, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(forward, operands, fast_mode=True)


def test_a_frozen_layer_keeps_no_input_and_multiplies_once(torch, device, launched):
    import gemmary.torch

    layer = gemmary.torch.Linear(4, 5, runs_on=device).requires_grad_(False)
    (x,), kept = operands_of(torch, (3, 4), dtype="float32"), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        result = layer(x).mul_(2)
    result.sum().backward()
    assert x.shape not in [each.shape for each in kept]
    assert outline(launched) == [("product",)]
    torch.testing.assert_close(x.grad, 2 * layer.weight.sum(0).expand(3, 4))
