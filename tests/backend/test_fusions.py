"""What each product's epilogue takes, and that the result is torch's."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = pytest.mark.usefixtures("interpreted")

SHAPES = {
    "x": (2, 5, 16),
    "w": (24, 16),
    "v": (24, 16),
    "b": (24,),
    "r": (2, 5, 24),
    "row": (2, 5, 1),
    "each": (2, 1, 24),
    "s": (),
    "batch": (2, 16, 24),
}
PLAIN = "d = alpha * acc + beta * c"


def operands_for(function, dtype=torch.float64):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return [torch.randn(SHAPES[name]).to(dtype) for name in names]


def gated(pair):
    return F.silu(pair[0]) * pair[1]


def normed(z):
    return z * z.square().mean(-1, keepdim=True).rsqrt()


CASES = {
    "bias": (lambda x, w, b: F.linear(x, w, b), "d = acc + bias"),
    "gelu": (lambda x, w, b: F.gelu(F.linear(x, w, b)), "d = gelu(acc + bias)"),
    "gelu_tanh": (lambda x, w: F.gelu(x @ w.T, approximate="tanh"), "d = gelu_tanh(acc)"),
    "hardswish": (lambda x, w: F.hardswish(x @ w.T), "d = hardswish(acc)"),
    "softplus": (lambda x, w: F.softplus(x @ w.T), "d = softplus(acc)"),
    "leaky_relu": (lambda x, w: F.leaky_relu(x @ w.T, 0.2), "d = leaky_relu(acc, 0.2)"),
    "clamp": (lambda x, w: (x @ w.T).clamp(-1, 2), "d = clamp(acc, -1, 2)"),
    "negative_base": (lambda x, w: (-2.0) ** (x @ w.T).round(), "d = (-2.0) ** round(acc)"),
    "scales": (
        lambda x, w, b, row, s: (x @ w.T) * b * row * s,
        "d = acc * column_scale * row_scale * scale",
    ),
    "residual": (lambda x, w, r: torch.sub(r, x @ w.T, alpha=2), "d = other - 2 * acc"),
    "its_operands_arithmetic": (
        lambda x, w, r: (x @ w.T) * r.sigmoid(),
        "d = acc * sigmoid(other)",
    ),
    "addmm": (
        lambda x, w, r: torch.addmm(r[0], x[0], w.T, beta=0.5, alpha=3),
        "d = 3 * acc + 0.5 * other",
    ),
    "addmm_ignores_nan": (lambda x, w, b: torch.addmm(b * torch.nan, x[0], w.T, beta=0), PLAIN),
    "batch": (lambda x, batch, r: torch.baddbmm(r, x, batch).tanh(), "d = tanh(acc + residual)"),
    "gate": (lambda x, w, v: gated((x @ w.T, x @ v.T)), "d = silu(acc_left) * acc_right"),
    "siblings": (
        lambda x, w, v, b: [F.linear(x, each, b).view(2, 5, 3, 8).sin() for each in (w, v)],
        "d = acc_right + bias; left_sums = acc_left + bias",
    ),
    "halves": (
        lambda x, w, b: gated(F.linear(x, w, b).chunk(2, -1)),
        "d = silu(acc_left + bias) * (acc_right + bias_2)",
    ),
    "neighbours": (
        lambda x, w: gated(((z := x @ w.T)[..., 1::2], z[..., ::2])),
        "d = silu(acc_odd) * acc_even",
    ),
    "halves_that_are_returned": (lambda x, w: (x @ w.T).chunk(2, -1), PLAIN),
    "other_users": (
        lambda x, w, b: (z := F.linear(x, w, b), z.relu(), z > 0),
        "z = acc + bias; d = relu(z); pre_activation = z; mask = z > 0",
    ),
    "row_sum": (lambda x, w: (x @ w.T).square().sum(-1), "total = row_sum(acc ** 2)"),
    "column_mean": (
        lambda x, w: (z := x @ w.T, z.mean((0, 1), keepdim=True)),
        "d = acc; total = column_sum(acc * (1 / m))",
    ),
    "mean_of_a_gate": (
        lambda x, w, v: ((x @ w.T) * (x @ v.T)).mean(),
        "total = sum(acc_left * acc_right * (1 / (m * (n / 2))))",
    ),
    "extremes": (
        lambda x, w: ((z := x @ w.T).argmax(-1, keepdim=True), z.amin()),
        "index = row_argmax(acc); smallest = min(acc)",
    ),
    "norm": (lambda x, w, r: normed(r + x @ w.T), "d = residual + acc"),
    "partial_broadcast": (lambda x, w, each: (x @ w.T).relu() * each, "d = relu(acc)"),
    "partial_sum": (lambda x, w: (x @ w.T).sum(1), PLAIN),
    "rounding_mode": (lambda x, w: torch.div(x @ w.T, 2, rounding_mode="trunc"), PLAIN),
    "infinity": (
        lambda x, w, r: (x @ w.T).masked_fill(r > 0, -torch.inf),
        "d = where(other > 0, number, acc)",
    ),
    "integer_cast": (lambda x, w: (x @ w.T).abs().int(), "d = abs(acc)"),
    "transposed_operand": (lambda x, w, r: x[0, :2] @ w.T + r[0, 0, :, None].repeat(1, 2).T, PLAIN),
}


@pytest.mark.parametrize("case", CASES)
def test_an_epilogue_takes(case, compiled, launched):
    function, formula = CASES[case]
    operands = operands_for(function)
    found = compiled(function)(*operands)
    torch.testing.assert_close(found, function(*operands), check_stride=True)
    assert [signature.formula for signature, *_ in launched] == [formula]


def test_a_sum_of_products_is_a_chain_of_residuals(compiled, launched):
    def function(x, w, v):
        return x @ w.T + x.sin() @ v.T + x.cos() @ w.T

    operands = operands_for(function)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert [each.formula for each, *_ in launched] == [PLAIN, *["d = residual + acc"] * 2]


def test_a_product_with_an_epilogue_of_its_own_has_no_sibling(compiled, launched):
    def function(x, w, v):
        return x @ w.T, (x @ v.T).relu(), (x @ w.T.sin()).sum(-1)

    operands = operands_for(function)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    formulas = [PLAIN, "d = relu(acc)", "total = row_sum(acc)"]
    assert [each.formula for each, *_ in launched] == formulas


def test_a_product_of_its_partners_result_is_no_gate(compiled, launched):
    def function(x, w):
        z = x[0] @ w.T
        return z * (x[0] @ (w.T * z.sum()))

    operands = operands_for(function)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert not any(signature.takes_halves for signature, *_ in launched)


def test_a_cast_is_taken_unless_that_stores_more(compiled, launched):
    def function(x, w, v):
        return (x @ w.T).float(), (x @ v.T).float().softmax(-1)

    operands = [each.round() for each in operands_for(function, torch.bfloat16)]
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert [d.dtype for *_, d in launched] == [torch.float32, torch.bfloat16]


def test_dropout_keeps_its_kernel(compiled, launched, report):
    def function(x, w, r):
        return F.dropout(x @ w.T) + r

    x, w, r = operands_for(function)
    kept = compiled(function)(x, w, r) - r
    assert (kept.isclose(2 * x @ w.T) | (kept == 0)).all() and 60 < (kept == 0).sum() < 180
    assert [each.formula for each, *_ in launched] == [PLAIN]
    assert "need a kernel just to store its operand" in report()


def test_a_comparison_is_in_its_tensors_type(compiled, launched):
    def function(x, w, r):
        return torch.where(r == 0.1, x @ w.T, 0)

    x, w, r = (each.round() for each in operands_for(function, torch.bfloat16))
    r[0] = 0.1
    torch.testing.assert_close(compiled(function)(x, w, r), function(x, w, r))
    assert "where" in launched[0][0].formula


def test_integers_and_masks(compiled, launched):
    def function(a, b, scale, keep, count):
        return torch._int_mm(a, b.T) * scale * keep + count.float() ** 3

    a, b = torch.randint(-9, 9, (2, 32, 32), dtype=torch.int8)
    operands = a, b, torch.randn(32), torch.randn(32, 32) > 0, torch.full((32, 1), 2**22)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    operands = *operands[:-1], operands[-1] * 0
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert launched[0][0].inputs.keys() == {"column_scale", "keep", "row_scale"}


def test_a_long_epilogue_is_cut_short(compiled, launched, report):
    def function(x, w, r):
        z = x @ w.T
        return [z := z.sin() * r for _ in range(5)]

    operands = operands_for(function)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert len(launched[0][0].outputs) == 2 and "too many matrices" in report()


def test_a_maximum_that_has_a_gradient_is_left(compiled, launched, report):
    def function(x, w):
        return F.gelu(x @ w.T).amax(-1)

    operands = [each.requires_grad_() for each in operands_for(function)]
    found, expected = compiled(function)(*operands), function(*operands)
    torch.testing.assert_close(*(torch.autograd.grad(d.sum(), operands) for d in (found, expected)))
    assert len(launched) == 3 and "values that equal its result" in report()


def test_roundings_are_kept_if_inductor_is_told_to(compiled, launched):
    function, _ = CASES["gelu"]
    compiled(function, emulate_precision_casts=True)(*operands_for(function, torch.bfloat16))
    assert [each.formula for each, *_ in launched] == ["d = acc + bias"]


def test_what_is_left_to_torch_is_reported(compiled, launched, report):
    def function(x, w):
        return F.conv1d(x, w[:5, :5, None]), x[0].cfloat() @ w.T.cfloat(), x[0, :0] @ w.T

    operands = operands_for(function)
    torch.testing.assert_close(compiled(function)(*operands), function(*operands))
    assert not launched and "takes 0 of the 3 products" in report()
    assert all(each in report() for each in ("1 convolution", "torch.complex64", "it is empty"))
