"""The gradient of a bias that is only added, which comes out of the product for the weight's."""

import numpy as np
import pytest

import gemmary
from gemmary.bundle.backward import K_SUMS
from gemmary.hardware.elements import ELEMENTS
from gemmary.integrations.derived import k_reducing_dispatcher
from gemmary.loading import default_target
from support import whole_numbers


def outputs_of(launched):
    return [[*signature.outputs] for signature, _, _ in launched]


def check_kernels(element, operand, device, stride):
    product = k_reducing_dispatcher(element, operand, device)
    table, dtype = product.tables[0], ELEMENTS[element].dtype
    kernels = table.source.kernels(table.signature.name, [default_target(table.open_device)])
    for kernel in kernels[::stride]:
        tile = kernel.tile
        for m, n, k, slices in (tile.m + 24, 2 * tile.n + 8, 5 * tile.k + 3, 2), (9, 3, 7, 1):
            a, b = whole_numbers(k, m, dtype=dtype).T, whole_numbers(k, n, dtype=dtype)
            given = {"a": a, "b": b, "kernel": kernel.name, "split_k_slices": slices}
            d, outputs = product.call(given)
            wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
            sums = wide_a.sum(1) if operand == "a" else wide_b.sum(0)
            assert np.array_equal(outputs[K_SUMS], sums.astype(a.dtype)), kernel.name
            assert np.array_equal(d, (wide_a @ wide_b).astype(a.dtype)), kernel.name


@pytest.mark.parametrize("operand", "ab")
@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
def test_every_kernel_sums_its_operand(element, operand, device):
    check_kernels(element, operand, device, 1 if device == "cuda" else 4)


@pytest.mark.parametrize(("arch", "operand"), [("sm_70", "a"), ("sm_75", "b"), ("sm_80", "a")])
def test_older_cards_sum_it_too(arch, operand):
    check_kernels("f16", operand, f"emulator:{arch}", 2)


@pytest.mark.parametrize("layout", ["col", "row"])
def test_a_step_is_three_products_and_no_pass(layout, torch, device, launched):
    shapes = (2, 37, 64), (264, 64) if layout == "col" else (64, 264), (264,), (2, 37, 264)
    operands = [torch.randint(-3, 4, shape).bfloat16().requires_grad_() for shape in shapes]
    x, weight, bias, other = operands
    b, incoming = weight.T if layout == "col" else weight, torch.randint_like(other, -3, 4)
    d = gemmary.load(device=device)["bias_residual"](x, b, bias=bias, other=other)
    found = torch.autograd.grad(d, operands, incoming)
    assert outputs_of(launched) == [[], [], [K_SUMS]]
    wide = x.double() @ b.double() + bias + other
    expected = torch.autograd.grad(wide, operands, incoming.double())
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_linear_layer_takes_three_products_too(torch, device, launched):
    import gemmary.torch

    layer, incoming = gemmary.torch.Linear(4, 5, runs_on=device), torch.randn(3, 5)
    layer(torch.randn(3, 4, requires_grad=True)).backward(incoming)
    assert outputs_of(launched) == [[], [K_SUMS]]
    torch.testing.assert_close(layer.bias.grad, incoming.sum(0))


@pytest.mark.parametrize(
    ("a", "b", "bias"),
    [
        ((5, 4), (4, 6), (6,)),
        ((4,), (4, 6), (6,)),
        ((5, 0), (0, 6), (6,)),
        ((2, 5, 4), (2, 4, 6), (6,)),
        ((2, 5, 4), (4, 6), (2, 6)),
        ((5, 4), (4, 6), (1,)),
    ],
)
def test_any_shapes_have_gradients_of_gradients(a, b, bias, torch, device):
    def forward(a, b, bias):
        epilogue = {"inputs": {"bias": "per_column"}, "d": "alpha * acc + bias"}
        return gemmary.matmul(a, b, epilogue=epilogue, alpha=2, bias=bias, device=device)

    operands = [torch.randn(shape).double().requires_grad_() for shape in (a, b, bias)]
    assert torch.autograd.gradcheck(forward, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(forward, operands, fast_mode=True)


def test_a_bias_of_one_column_may_have_no_axes(torch, device):
    entry = {"element": "f64", "epilogue": {"d": "acc + c"}}
    operation = gemmary.load({"operations": {"op": entry}}, device=device)["op"]
    operands = [torch.randn(shape).double().requires_grad_() for shape in ((5, 4), (4, 1), ())]
    assert torch.autograd.gradcheck(lambda a, b, c: operation(a, b, c=c), operands, fast_mode=True)
