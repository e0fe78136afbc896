"""An eager backward pass that has run before replays its launches."""

import pytest

import gemmary
from support import operands_of

EPILOGUES = {
    "tanh(acc + bias) + other": lambda acc, bias, other: (acc + bias).tanh() + other,
    "acc + bias + other": lambda acc, bias, other: acc + bias + other,
    "relu(acc) * bias * other": lambda acc, bias, other: acc.relu() * bias * other,
}


def check(torch, ours, theirs, operands, incoming):
    found = (torch.autograd.grad(each, operands, incoming) for each in (ours, theirs))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("text", EPILOGUES)
def test_later_steps_work_nothing_out(text, torch, device, launched):
    for step in range(3):
        x, weight, bias, other = operands = operands_of(
            torch, (2, 7, 8), (6, 8), 6, (2, 7, 6), dtype="float64"
        )
        ours = gemmary.matmul(x, weight.T, epilogue=text, bias=bias, other=other, device=device)
        launched.clear()
        theirs = EPILOGUES[text](x @ weight.T, bias, other)
        check(torch, ours, theirs, operands, torch.randn_like(ours))
        assert not (step and launched)


def test_a_replay_gives_the_first_steps_bits(torch, device, launched):
    library = gemmary.load(device=device)
    x, weight, bias = operands_of(torch, (9, 64), (32, 64), 32, dtype="bfloat16")
    for name, more in (("swiglu", {}), ("bias_gelu", {"bias": bias})):
        results = [library[name](x, weight.T, **more) for _ in range(2)]
        operands, incoming = [x, weight, *more.values()], torch.randn_like(results[0])
        first = torch.autograd.grad(results[0], operands, incoming)
        launched.clear()
        second = torch.autograd.grad(results[1], operands, incoming)
        assert not launched
        torch.testing.assert_close(first, second, rtol=0, atol=0, check_stride=True)


def test_other_layouts_overlaps_and_numbers_are_not_mistaken_for_the_first(torch, device):
    gemm = gemmary.load(device=device)["gemm"]
    whole, apart = operands_of(torch, (12, 4), (4, 4), dtype="float64")
    a, incoming = whole[:4], torch.randn(4, 4).double()
    for b in 2 * [a, whole[4:8], whole[8:], apart]:
        for alpha, given in ((2, incoming), (3, incoming), (2, incoming.T), (2, incoming[:1])):
            operands = [whole, apart] if b is apart else [whole]
            found = gemm(a, b, alpha=alpha), alpha * a @ b
            check(torch, *found, operands, given.expand(4, 4))


def test_a_pass_with_work_for_torch_is_not_replayed(torch, device, launched):
    for _ in range(2):
        # B's gradient takes A's rows as one matrix, which these strides leave to a copy.
        a, b = operands = operands_of(torch, (5, 3, 4), (4, 6), dtype="float64")
        ours = gemmary.matmul(a.transpose(0, 1), b, device=device)
        launched.clear()
        check(torch, ours, a.transpose(0, 1) @ b, operands, torch.randn_like(ours))
        assert launched
