"""`gemmary.torch.experts`, against a loop over the experts."""

import pytest

import gemmary
from gemmary import OperandError
from gemmary.integrations.routing import spread_rows
from grouped.test_gradients import assert_same_gradients, leaves

pytest.importorskip("torch")

from gemmary.torch import experts

TOKENS, HIDDEN, INNER, GROUPS, TOP_K = 37, 48, 32, 6, 3
SHAPES = (TOKENS, HIDDEN), (TOKENS, TOP_K), (GROUPS, 2 * INNER, HIDDEN), (GROUPS, HIDDEN, INNER)


def ids_of(torch, tokens=TOKENS, groups=GROUPS):
    """Some are out of range on each side, some repeat within a token, and expert 2 gets none."""
    ids = torch.randint(-1, groups + 2, (tokens, TOP_K))
    return torch.where(ids == 2, 2**32 + 1, ids)


def swiglu(torch, z, group):
    gate, up = z.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def in_a_loop(torch, x, ids, weights, gate_up, down, activation=swiglu, down_bias=None):
    y = torch.zeros_like(x)
    for group in range(len(down)):
        token, slot = torch.where(ids == group)
        rows = activation(torch, x[token] @ gate_up[group].T, group) @ down[group].T
        rows = rows if down_bias is None else rows + down_bias[group]
        y = y.index_add(0, token, rows * weights[token, slot, None])
    return y


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_results_and_gradients(device, torch, dtype):
    ids = ids_of(torch)
    assert_same_gradients(
        torch,
        lambda x, *rest: [experts(x, ids, *rest, runs_on=device)],
        lambda x, *rest: [in_a_loop(torch, x, ids, *rest)],
        leaves(torch, getattr(torch, dtype), *SHAPES),
        roundings=8 if dtype == "float32" else 4,
    )


def test_any_epilogue_is_an_activation(device, torch):
    ids = ids_of(torch).int()
    epilogue = {
        "let": {"gate": "min(acc_even + of_gate, limit)", "up": "acc_odd + of_up"},
        "d": "gate * sigmoid(1.702 * gate) * (up + 1)",
    }

    def ours(x, weights, gate_up, down, bias, down_bias):
        inputs = {"of_gate": bias[:, 0::2], "of_up": bias[:, 1::2], "limit": 1.5}
        inputs |= {"epilogue": epilogue, "down_bias": down_bias, "runs_on": device}
        return [experts(x, ids, weights, gate_up, down, **inputs)]

    def theirs(x, weights, gate_up, down, bias, down_bias):
        def activation(torch, z, group):
            gate, up = (z + bias[group])[:, 0::2].clamp(max=1.5), (z + bias[group])[:, 1::2]
            return gate * torch.sigmoid(1.702 * gate) * (up + 1)

        return [in_a_loop(torch, x, ids, weights, gate_up, down, activation, down_bias)]

    operands = leaves(torch, torch.float32, *SHAPES, (GROUPS, 2 * INNER), (GROUPS, HIDDEN))
    assert_same_gradients(torch, ours, theirs, operands, roundings=8)


@pytest.mark.parametrize(("tokens", "groups"), [(0, 3), (2, 6), (300, 5), (300, 40)])
def test_any_number_of_tokens_and_experts(device, torch, tokens, groups):
    """The small emulator gives a block several ids to sort, as a GPU does when there are many."""
    shapes = (tokens, 8), (tokens, TOP_K), (groups, 16, 8), (groups, 8, 8)
    ids, runs_on = (
        ids_of(torch, tokens, groups),
        device.replace("tor", "tor:multiprocessors=3,seed=1"),
    )
    x, *rest = leaves(torch, torch.float32, *shapes)
    y, expected = experts(x, ids, *rest, runs_on=runs_on), in_a_loop(torch, x, ids, *rest)
    torch.testing.assert_close(y, expected)
    gradients = (torch.autograd.grad(each.sum(), [x, *rest]) for each in (y, expected))
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-4)


def test_it_is_four_calls_that_copy_no_x_and_repeat_exactly(device, torch, launched):
    ids, (x, *rest) = ids_of(torch), leaves(torch, torch.bfloat16, *SHAPES)
    with torch.no_grad():
        experts(x, ids, *rest, runs_on=device)
    assert len(launched) == 4 and launched[1][1]["a"].data_ptr() == x.data_ptr()

    def run(seed):
        y = experts(x, ids, *rest, runs_on=device.replace("tor", f"tor:seed={seed}"))
        return y, torch.autograd.grad(y, [x, *rest], y.detach())

    torch.testing.assert_close(run(1), run(2), rtol=0, atol=0)


def test_no_expert_adds_nothing_whatever_its_weight(device, torch):
    x, weights, *rest = leaves(torch, torch.bfloat16, *SHAPES)
    weights.data[:], ids = torch.nan, torch.full((TOKENS, TOP_K), GROUPS)
    y = experts(x, ids, weights, *rest, runs_on=device)
    assert not any(each.any() for each in (y, *torch.autograd.grad(y.sum(), [x, weights, *rest])))


def test_no_gradient_reads_the_rows_of_slots_with_no_expert(device, torch, monkeypatch):
    def with_nan(spread, rows, order, count):
        found = spread_rows(spread, rows, order, count)
        found[int((order >= 0).sum()) :] = torch.nan
        return found

    monkeypatch.setattr("gemmary.experts.spread_rows", with_nan)
    ids, operands = ids_of(torch), leaves(torch, torch.bfloat16, *SHAPES, (GROUPS, HIDDEN))
    y = experts(operands[0], ids, *operands[1:4], down_bias=operands[4], runs_on=device)
    assert all(each.isfinite().all() for each in torch.autograd.grad(y, operands, y.detach()))


@pytest.mark.parametrize("is_b", [True, False])
def test_quantised_weights_either_way_round(device, torch, is_b):
    ids, (x, weights, *dense) = ids_of(torch), leaves(torch, torch.bfloat16, *SHAPES)
    turned, block = (lambda w: w.mT, (16, 1)) if is_b else (lambda w: w, (1, 16))
    codes = [gemmary.quantize(turned(w), "u4", block=block, device=device) for w in dense]
    values = [turned(each.dequantize()).double() for each in codes]
    assert_same_gradients(
        torch,
        lambda x, weights: [experts(x, ids, weights, *codes, runs_on=device)],
        lambda x, weights: [in_a_loop(torch, x, ids, weights, *values)],
        [x, weights],
    )


def test_compiled_for_any_number_of_tokens(device, torch):
    def layer(x, ids, *rest):
        return experts(x, ids, *rest, runs_on=device)

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in (TOKENS, 11):
        ids = ids_of(torch, tokens)
        assert_same_gradients(
            torch,
            lambda x, *rest, ids=ids: [compiled(x, ids, *rest)],
            lambda x, *rest, ids=ids: [in_a_loop(torch, x, ids, *rest)],
            leaves(torch, torch.bfloat16, (tokens, HIDDEN), (tokens, TOP_K), *SHAPES[2:]),
        )


def test_under_autocast_and_with_leading_axes(device, torch):
    ids, (x, weights, *dense) = ids_of(torch), leaves(torch, torch.float32, *SHAPES)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = experts(x[None], ids[None], weights[None], *dense, runs_on=device)
    narrow = [each.bfloat16() for each in dense]
    assert torch.equal(y, experts(x.bfloat16(), ids, weights, *narrow, runs_on=device)[None])


MISTAKES = {
    "expert_ids holds float32": lambda given: {"expert_ids": given["expert_ids"].float()},
    "Make them the same": lambda given: {"routing_weights": given["routing_weights"][:, :2]},
    r"Pass \(tokens, hidden\)": lambda given: {"x": given["x"][1:]},
    r"down has shape \(6, 32, 48\)": lambda given: {"down": given["down"].mT},
    "b has 5 groups": lambda given: {"gate_up": given["gate_up"][1:]},
    "can have no other outputs": lambda _: {"epilogue": {"d": "acc", "outputs": {"y": "acc"}}},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    import torch

    names = "x", "routing_weights", "gate_up", "down"
    given = dict(zip(names, leaves(torch, torch.bfloat16, *SHAPES), strict=True))
    given["expert_ids"] = ids_of(torch)
    with pytest.raises(OperandError, match=message):
        experts(**given | MISTAKES[message](given), runs_on="emulator")
