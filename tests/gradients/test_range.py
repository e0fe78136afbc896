"""Gradients that a careless backward pass would round away, overflow or spoil with a NaN."""

import math

import pytest

import gemmary
from support import operation_of

SMALL = "layout_b: col, kernels: [{tile: 16x16x8, op_class: simt}]"


def gradient_of(result, operand, incoming=1):
    import torch

    return torch.autograd.grad(result, operand, torch.full_like(result, incoming))[0]


@pytest.mark.parametrize(("dtype", "alpha"), [("float64", 0.6), ("float32", 1.003)])
def test_alpha_keeps_the_arithmetics_precision(dtype, alpha, torch, device):
    a = torch.ones(1, 1, dtype=getattr(torch, dtype), requires_grad=True)
    torch.set_default_dtype(torch.bfloat16)
    try:
        found = gradient_of(gemmary.matmul(a, a.detach(), alpha=alpha, device=device), a)
    finally:
        torch.set_default_dtype(torch.float32)
    assert found == a.new_tensor(alpha)


@pytest.mark.parametrize("epilogue", [None, "relu(alpha * acc)"])
def test_f16_keeps_a_gradient_that_is_tiny_on_the_way(epilogue, torch, device):
    a, b = torch.full((2, 4096), 64.0).half().requires_grad_(), torch.full((4096, 64), 64.0).half()
    d = gemmary.matmul(a, b, alpha=2**-12, epilogue=epilogue, device=device)
    assert (gradient_of(d, a, 2**-14) == 2**-14).all()


@pytest.mark.parametrize("create_graph", [False, True])
def test_f16_keeps_a_gradient_whose_sums_it_could_not_hold(create_graph, torch, device):
    a, b, u, v = operands = [torch.full((1, 1), 300.0).half().requires_grad_() for _ in range(4)]
    d = gemmary.matmul(a, b, epilogue="acc / (u * v)", u=u, v=v, device=device)
    found = torch.autograd.grad(d, operands, create_graph=create_graph)
    expected = torch.tensor([1, 1, -1, -1]).div(300).half()
    torch.testing.assert_close(torch.cat(found).flatten(), expected, rtol=2**-10, atol=0)


def test_f16_keeps_a_gradient_that_is_huge_on_the_way_beside_an_infinite_one(torch, device):
    a, b = torch.full((3, 1), 2.0).half().requires_grad_(), torch.full((1, 8), 2**-14).half()
    d = gemmary.matmul(a, b, alpha=2**14, epilogue="relu(alpha * acc)", device=device)
    (found,) = torch.autograd.grad(
        d, a, torch.tensor([[1024.0], [math.inf], [1]]).half().expand(3, 8)
    )
    assert found.flatten().tolist() == [8192, math.inf, 8]


def test_a_saved_argument_may_pass_f16s_range_where_its_slope_is_flat(torch, device):
    a, b = torch.tensor([[300.0], [-300]]).half().requires_grad_(), torch.full((1, 8), 300.0).half()
    d = gemmary.matmul(a, b, epilogue="silu(acc)", device=device)
    assert gradient_of(d, a).flatten().tolist() == [2400, 0]


def test_conditions_are_numbers_and_an_unused_result_adds_nothing(torch, device):
    outputs = "{steps: acc * ((acc > 0) + (acc > 1)), ramp: acc * (1 - (acc < 0)), root: sqrt(acc)}"
    call = operation_of(
        f"{{element: f64, epilogue: {{d: acc, outputs: {outputs}}}, {SMALL}}}", device
    )
    a, b = torch.ones(1, 1).double(), torch.tensor([[2.0, 0]]).double().requires_grad_()
    assert gradient_of(call(a, b)[1]["steps"], b).tolist() == [[2, 0]]
    assert gradient_of(call(a, b)[1]["ramp"], b).tolist() == [[1, 1]]
    assert gradient_of(call(a, b)[0], b).tolist() == [[1, 1]]
    compiled = torch.compile(lambda b: call(a, b)[0], backend="aot_eager", fullgraph=True)
    assert gradient_of(compiled(b), b).tolist() == [[1, 1]]


def test_a_zero_beta_hides_c_from_all_but_its_own_gradient(torch, device):
    call = operation_of(f"{{element: f64, epilogue: linear_combination_relu, {SMALL}}}", device)
    a, b = torch.ones(1, 1).double(), torch.tensor([[-1.0, 1]]).double().requires_grad_()
    assert gradient_of(call(a, b, beta=0, c=b.detach() * math.nan), b).tolist() == [[0, 1]]
    beta = a.new_zeros((), requires_grad=True)
    assert gradient_of(call(a, b, beta=beta, c=5 * b.detach()), beta) == 5


def test_an_empty_product_has_zero_gradients(torch, device):
    a, b = (torch.ones(shape).double().requires_grad_() for shape in ((0, 3), (3, 4)))
    outputs = gemmary.matmul(a, b, epilogue={"outputs": {"top": "max(acc)"}}, device=device)
    of_a, of_b = torch.autograd.grad(outputs["top"], (a, b))
    assert of_a.shape == a.shape and torch.equal(of_b, torch.zeros_like(b))
