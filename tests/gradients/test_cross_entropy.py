import math

import pytest

import gemmary
from gemmary import OperandError


@pytest.fixture
def ours(torch, device, monkeypatch):
    monkeypatch.setattr("gemmary.cross_entropy.LOGIT_BYTES", 1)
    return lambda *given, **more: gemmary.torch.linear_cross_entropy(*given, **more, runs_on=device)


def theirs(x, weight, labels, **keywords):
    from torch.nn import functional

    logits = functional.linear(x, weight)
    logits = logits.float() if logits.itemsize < 4 else logits
    loss = functional.cross_entropy(logits.reshape(-1, len(weight)), labels.flatten(), **keywords)
    return loss.reshape(labels.shape) if loss.dim() else loss


def head(torch, *tokens, dtype="float64", classes=24):
    """Over 128 tokens make several chunks. Every fifth is ignored."""
    x, weight = torch.randn(*tokens, 16), torch.randn(classes, 16) / 2
    labels = torch.randint(classes, tokens)
    labels.view(-1)[1::5] = -100
    return *(each.to(getattr(torch, dtype)).requires_grad_() for each in (x, weight)), labels


def step(function, x, weight, labels, scale=3, **keywords):
    import torch

    loss = function(x, weight, labels, **keywords)
    incoming = scale * torch.arange(1, 1 + loss.numel()).to(loss).view(loss.shape)
    return loss, *torch.autograd.grad(loss, [t for t in (x, weight) if t.requires_grad], incoming)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_it_agrees_with_torch(reduction, ours, torch):
    def check(*operands, **keywords):
        found = (step(f, *operands, reduction=reduction, **keywords) for f in (ours, theirs))
        torch.testing.assert_close(*found, equal_nan=True)

    x, weight, labels = head(torch, 2, 150)
    check(x, weight, labels)
    check(x.detach(), weight, labels.clamp(min=0), ignore_index=0)
    check(x[:, ::7], weight.detach(), labels[:, ::7])
    check(x, weight, torch.full_like(labels, -100))
    check(x[0, :0], weight, labels[0, :0])
    with torch.no_grad():
        one = x[0, 0], weight, labels[0, 0]
        torch.testing.assert_close(ours(*one, reduction=reduction), theirs(*one).reshape(()))


def test_it_takes_three_products_of_each_chunk_and_holds_one(ours, torch, launched):
    step(ours, *head(torch, 300))
    sides = [(*given["a"].shape, given["b"].shape[1]) for _, given, _ in launched]
    assert sides[4:8] == [(128, 16, 24), (128, 0, 24), (128, 24, 16), (24, 128, 16)]
    assert len({given["out"].data_ptr() for _, given, _ in launched[:12:4]}) == 1
    # The backward pass has the weight's last product, and scales the gradient of x.
    assert sides[11:] == [(24, 128, 16), (300, 0, 16)]


def test_a_frozen_weight_leaves_no_logits_for_the_backward_pass(ours, torch):
    (x, weight, labels), kept = head(torch, 300), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        ours(x, weight.detach(), labels)
    assert [each.numel() for each in kept if each.shape[1:] == (24,)] == [0]


@pytest.mark.parametrize(("dtype", "autocast"), [("bfloat16", False), ("float16", True)])
def test_its_error_is_like_torchs(dtype, autocast, ours, torch):
    x, weight, labels = head(torch, 300, dtype="float32" if autocast else dtype, classes=200)
    # A model that is sure of half its labels, whose gradients are then small differences.
    x = (x + 3 * weight[labels.clamp(min=0)] * (torch.arange(300) % 2)[:, None]).detach()
    x.requires_grad_()
    exact = step(theirs, x.double(), weight.double(), labels, 1024)
    with torch.autocast(x.device.type, getattr(torch, dtype), enabled=autocast):
        found = [step(each, x, weight, labels, 1024) for each in (ours, theirs)]
    for actual, expected, right in zip(*found, exact, strict=True):
        assert actual.dtype == expected.dtype
        assert (actual - right).norm() <= 3 * (expected - right).norm()


@pytest.mark.parametrize("tokens", [9, 130])
def test_graphs_may_be_retained_compiled_and_differentiated(tokens, ours, torch):
    x, weight, labels = head(torch, tokens)
    _, *expected = step(theirs, x, weight, labels)
    loss = 3 * ours(x, weight, labels)
    for _ in range(2):
        torch.testing.assert_close(
            torch.autograd.grad(loss, (x, weight), retain_graph=True), expected
        )
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(step(compiled, x, weight, labels)[1:], expected)
    torch.testing.assert_close(
        3 * torch.func.grad(ours)(x.detach(), weight.detach(), labels), expected[0]
    )
    assert torch.autograd.gradgradcheck(
        lambda *both: ours(*both, labels), (x, weight), fast_mode=True
    )


def test_a_label_out_of_range_has_no_loss(ours, torch):
    x, weight, labels = head(torch, 5)
    expected = theirs(x, weight, labels, reduction="none")
    labels[[0, 2, 3]] = torch.tensor([24, -1, 2**40])
    expected[[0, 2, 3]] = math.nan
    torch.testing.assert_close(ours(x, weight, labels, reduction="none"), expected, equal_nan=True)
    assert step(ours, x, weight, labels)[0].isnan()


def test_mistakes_are_named(ours, torch):
    x, weight, labels = head(torch, 5)
    for given, said in (
        ((x, weight, labels, -100, "average"), "no reduction 'average'"),
        ((x, weight.T, labels), r"\(5, 16\), \(16, 24\) and \(5,\)"),
        ((x, weight, labels[1:]), r"must have \(\.\.\., k\)"),
        ((x, weight, labels.float()), "labels is torch.float32"),
        ((x.float(), weight, labels), "x is torch.float32 and weight is torch.float64"),
    ):
        with pytest.raises(OperandError, match=said):
            ours(*given)
