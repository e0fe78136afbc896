"""The gradients of grouped products, against torch's of a loop over the groups."""

import itertools

import pytest

import gemmary
from support import operation_of

ENDS = (0, 21, 21, 26, 70)
ROWS, GROUPS = 75, len(ENDS)
SPANS = [slice(*pair) for pair in itertools.pairwise((0, *ENDS))]
GATED = """epilogue: {
  inputs: {bias: per_column, shared: per_column, weight: per_row, residual: matrix},
  d: silu(acc_left + bias) * (acc_right + shared) * weight + residual,
  outputs: {squares: row_sum(acc_left * acc_left), peak: column_sum(acc_right)}}"""


def leaves(torch, dtype, *shapes):
    return [(torch.randn(shape) / 2).to(dtype).requires_grad_() for shape in shapes]


def by_rows(torch, a, b):
    parts = [a[span] @ weight for span, weight in zip(SPANS, b, strict=True)]
    return torch.cat([*parts, a.new_zeros(len(a) - ENDS[-1], b.shape[-1])])


def assert_same_gradients(torch, ours, theirs, operands, roundings=4):
    """Both give a list of results. Theirs computes in f64."""
    wide = [each.detach().double().requires_grad_() for each in operands]
    found, expected = ours(*operands), theirs(*wide)
    incoming = [torch.randn_like(each) for each in found]
    gradients = torch.autograd.grad(found, operands, incoming)
    exact = torch.autograd.grad(expected, wide, [each.double() for each in incoming])
    for one, other in zip([*found, *gradients], [*expected, *exact], strict=True):
        bound = roundings * torch.finfo(operands[0].dtype).eps * other.abs().max().item()
        torch.testing.assert_close(one.double(), other, rtol=0, atol=bound)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_indexed", [False, True])
def test_of_groups_of_rows(device, torch, is_transposed, is_indexed):
    gather = torch.randint(20, (ROWS,)) if is_indexed else torch.arange(ROWS)
    scatter = torch.randperm(ROWS) if is_indexed else torch.arange(ROWS)
    keywords = {"gather": gather, "scatter": scatter} if is_indexed else {}
    shape = (GROUPS, 48, 40) if is_transposed else (GROUPS, 40, 48)

    def ours(a, w):
        b = w.mT if is_transposed else w
        return [gemmary.grouped_matmul(a, b, offsets=torch.tensor(ENDS), device=device, **keywords)]

    def theirs(a, w):
        return [by_rows(torch, a[gather], w.mT if is_transposed else w)[scatter.argsort()]]

    # The second pass replays the first one's launches.
    for _ in range(2):
        operands = leaves(torch, torch.bfloat16, (22 if is_indexed else ROWS, 40), shape)
        assert_same_gradients(torch, ours, theirs, operands)


@pytest.mark.parametrize("is_indexed", [False, True])
def test_of_groups_of_k(device, torch, is_indexed):
    gather, scatter = (
        torch.randint(ROWS, (ROWS,)) if is_indexed else torch.arange(ROWS) for _ in "ab"
    )
    keywords = {"gather": gather, "scatter": scatter} if is_indexed else {}
    keywords |= {"epilogue": "tanh(acc_even) * acc_odd", "offsets": torch.tensor(ENDS)}

    def theirs(a, b):
        acc = torch.stack([a[:, scatter[span]] @ b[gather[span]] for span in SPANS])
        return [acc[..., 0::2].tanh() * acc[..., 1::2]]

    assert_same_gradients(
        torch,
        lambda a, b: [gemmary.grouped_matmul(a, b, device=device, **keywords)],
        theirs,
        leaves(torch, torch.float32, (24, ROWS), (ROWS, 32)),
        roundings=16,
    )


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_of_every_shape_of_input_and_output(device, torch, element):
    fields = f"kind: gemm_grouped, element: {element}, cuts: rows, layout_b: col, {GATED}"
    operation, offsets = operation_of(f"{{{fields}}}", device), torch.tensor(ENDS)
    group = torch.searchsorted(offsets, torch.arange(ROWS), right=True).clamp(max=GROUPS - 1)

    def ours(a, w, bias, shared, weight, residual):
        inputs = {"bias": bias, "shared": shared, "weight": weight, "residual": residual}
        d, outputs = operation(a, w.mT, offsets=offsets, **inputs)
        return [d, *outputs.values()]

    def theirs(a, w, bias, shared, weight, residual):
        left, right = by_rows(torch, a, w.mT).chunk(2, 1)
        d = torch.nn.functional.silu(left + bias[group]) * (right + shared) * weight[:, None]
        is_live = (torch.arange(ROWS) < ENDS[-1])[:, None]
        sums = torch.stack([right[span].sum(0) for span in SPANS])
        return [(d + residual) * is_live, left.square().sum(1), sums]

    shapes = (ROWS, 40), (GROUPS, 48, 40), (GROUPS, 24), (24,), (ROWS,), (ROWS, 24)
    dtype = torch.float16 if element == "f16" else torch.bfloat16
    assert_same_gradients(torch, ours, theirs, leaves(torch, dtype, *shapes))


def test_a_nan_in_no_group_reaches_no_gradient(device, torch):
    a, b = leaves(torch, torch.bfloat16, (ROWS, 16), (GROUPS, 16, 16))
    a.data[ENDS[-1] :], b.data[0] = torch.nan, torch.nan
    keywords = {"offsets": torch.tensor(ENDS), "epilogue": "gelu(acc)", "device": device}
    gemmary.grouped_matmul(a, b, **keywords).backward(a.detach())
    assert a.grad.isfinite().all() and b.grad.isfinite().all()
    assert not a.grad[ENDS[-1] :].any() and not b.grad[[0, 2]].any()


def test_gradients_have_gradients_unless_rows_are_indexed(device, torch):
    def multiply(a, b, **indices):
        return gemmary.grouped_matmul(
            a, b, offsets=torch.tensor([1, 1, 3]), device=device, **indices
        )

    operands = leaves(torch, torch.float64, (4, 2), (3, 2, 2))
    assert torch.autograd.gradgradcheck(multiply, operands, fast_mode=True)
    loss = multiply(*operands, gather=torch.arange(4)).square().sum()
    with pytest.raises(gemmary.OperandError, match="do not pass through gather"):
        torch.autograd.grad(loss, operands, create_graph=True)


def test_a_bundle_trains_with_no_compiler(torch, device, cli, write, tmp_path, monkeypatch):
    fields = "kind: gemm_grouped, cuts: rows, element: bf16, layout_b: col, gradients: true"
    manifest = write(
        f"operations: {{up: {{{fields}, epilogue: {{d: relu(acc)}}, kernels: [{{}}]}}}}"
    )
    assert (
        cli(
            "build",
            manifest,
            "--arch",
            "sm_90a" if device == "cuda" else "sm_80",
            "--out",
            tmp_path / "built",
        )[0]
        == 0
    )
    monkeypatch.setattr("gemmary.building.OnDemand", None)
    up = gemmary.load(
        tmp_path / "built/kernels.zip", device=device if device == "cuda" else "emulator:sm_80"
    )["up"]
    gather = torch.randint(20, (ROWS,))
    assert_same_gradients(
        torch,
        lambda a, w: [up(a, w.mT, offsets=torch.tensor(ENDS), gather=gather)],
        lambda a, w: [by_rows(torch, a[gather], w.mT).relu()],
        leaves(torch, torch.bfloat16, (20, 40), (GROUPS, 48, 40)),
    )
