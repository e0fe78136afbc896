"""What must keep torch's meaning in a compiled graph, and what must not get worse."""

import copy
import os
import re
import subprocess
import sys
from importlib import metadata

import pytest

import gemmary
from gemmary.building import OnDemand
from gemmary.runtime.executable import Executable

torch = pytest.importorskip("torch")
F = torch.nn.functional


def drawn(*shapes, dtype=torch.float64):
    return [torch.randn(shape).to(dtype) for shape in shapes]


@pytest.mark.slow
def test_views_mutation_and_aliasing(compiled, launched):
    def function(x, w, total, cache):
        z = x @ w
        z[:, :3] *= 2
        total += (x @ w.T).relu_()
        x.mul_(3)
        cache[2:7] = x @ w + total
        w.copy_(w @ w)
        y = (x @ w).tanh()
        return z, z.T, y, y.view(-1), y.clone(), total[1:]

    ours = drawn((5, 8), (8, 8), (5, 8), (9, 8))
    theirs = copy.deepcopy(ours)
    found, expected = compiled(function)(*ours), function(*theirs)
    torch.testing.assert_close((found, ours), (expected, theirs), check_stride=True)
    assert len(launched) == 5

    def sharing(tensors):
        places = [each.untyped_storage().data_ptr() for each in tensors]
        return [places.index(each) for each in places]

    assert sharing([*found, *ours]) == sharing([*expected, *theirs])


@pytest.mark.slow
def test_a_repeated_call_reads_only_addresses(compiled, launched):
    def function(x, w, v):
        return (x @ w.T).relu() @ w, (x @ w.T).sigmoid() * (x @ v.T)

    ours, (w, v) = compiled(function, dynamic=None), drawn((24, 16), (24, 16))
    counts = []
    # The second count makes the graph dynamic. The last x is not aligned to 16 bytes.
    for tokens, skipped in (5, 0), (5, 0), (7, 0), (9, 0), (7, 0), (9, 2), (9, 1):
        launched.clear()
        x = drawn(16 * tokens + skipped)[0][skipped:].view(tokens, 16)
        torch.testing.assert_close(ours(x, w, v), function(x, w, v))
        counts.append(len(launched))
    assert counts[:6] == [3, 0, 3, 3, 0, 0]


def test_masks_sizes_and_infinities_pass_through_inductor(compiled, launched):
    def function(x, w, keep):
        z = (x @ w).masked_fill(~keep, -torch.inf) / x.shape[0]
        return z, z > 0, z.argmax(-1)

    ours = compiled(function, dynamic=None)
    for rows in (5, 7, 11):
        operands = *drawn((rows, 8), (8, 16)), torch.randn(rows, 16) > -1
        torch.testing.assert_close(ours(*operands), function(*operands))
    assert launched[-1][0].outputs.keys() == {"mask", "index"}


def test_token_counts_change_with_no_compiling(compiled, launched, interpreted, monkeypatch):
    def function(x, w, b):
        return F.linear(x, w, b).relu() + x

    ours, (x, w, b) = compiled(function, None), drawn((2, 9, 64), (64, 64), 64, dtype=torch.half)
    torch._dynamo.mark_dynamic(x, 1, min=2, max=150)
    ours(x, w.round_(), b.round_())
    monkeypatch.setattr(OnDemand, "source", None)
    with torch.compiler.set_stance("fail_on_recompile"):
        for tokens in (2, 31, 64, 77, 150):
            x = torch.randn(2, tokens, 64).round().half()
            torch.testing.assert_close(ours(x, w, b), function(x, w, b))
    assert len(launched) == 6


def test_a_training_steps_token_count_changes_too(compiled, interpreted, monkeypatch):
    def function(x, w):
        return (x @ w).tanh()

    def gradient(function, x):
        return torch.autograd.grad(function(x, w).sum(), w)

    ours, (x, w) = compiled(function, None), drawn((10, 16), (16, 16))
    torch._dynamo.mark_dynamic(x, 0)
    w.requires_grad_()
    gradient(ours, x)
    monkeypatch.setattr(OnDemand, "source", None)
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in drawn((3, 16), (200, 16), (3000, 16)):
            torch.testing.assert_close(gradient(ours, x), gradient(function, x))


def test_rows_that_depend_on_data(compiled, launched, interpreted):
    def function(x, w, b):
        return F.linear(x[x[:, 0] > 0], w, b).sigmoid()

    ours, (x, w, b) = compiled(function), drawn((9, 8), (16, 8), 16)
    for each in (x, -x.abs()):
        torch.testing.assert_close(ours(each, w, b), function(each, w, b))
    assert launched[0][0].formula == "d = sigmoid(acc + bias)"


@pytest.mark.slow
def test_products_in_branches_and_checkpoints(compiled, launched):
    def layer(x, w):
        return (x @ w).tanh()

    def function(x, w):
        y = torch.utils.checkpoint.checkpoint(layer, x, w, use_reentrant=False)
        return torch.cond(x.sum() > 0, layer, lambda x, w: x @ w, (y, w))

    def results(function):
        return (d := function(x, w)), torch.autograd.grad(d.sum(), w)

    x, w = drawn((5, 8), (8, 8))
    x, w = x.abs(), w.requires_grad_()
    found = results(compiled(function))
    assert len(launched) >= 5
    torch.testing.assert_close(found, results(lambda x, w: layer(layer(x, w), w)))


def test_swapped_layers_are_fused_like_torchs(compiled, launched, interpreted, device):
    layers = torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 8, bias=False)
    theirs, (x,) = torch.nn.Sequential(*layers).double(), drawn((2, 3, 8))
    gemmary.torch.swap_linear_layers(ours := copy.deepcopy(theirs), device)

    def results(model, run):
        d = run(lambda x: model(x) + x)(x)
        return d, torch.autograd.grad(d.square().sum(), [*model.parameters()])

    torch.testing.assert_close(results(ours, compiled), results(theirs, lambda each: each))
    formulas = [signature.formula for signature, *_ in launched]
    assert formulas[:2] == ["d = relu(acc + bias)", "d = acc + residual"]


@pytest.mark.slow
def test_adapters_train_past_quantised_layers_and_experts(compiled, interpreted, launched, device):
    layer = torch.nn.Linear(32, 32).bfloat16()
    gemmary.torch.swap_linear_layers(layer, device, quantize="u4")
    weights = drawn((32, 8), (8, 32), (4, 32, 32), (4, 32, 16), dtype=torch.bfloat16)
    down, up, *experts = weights = [(each / 4).requires_grad_() for each in weights]

    def function(x, ids, shares):
        hidden = layer(x @ down @ up + x).tanh()
        return gemmary.torch.experts(hidden, ids, shares, *experts, runs_on=device)

    def results(function):
        d = function(x, ids, shares)
        return d, *torch.autograd.grad(d.sum(), weights)

    ours = compiled(function, dynamic=None)
    for tokens in (5, 9, 40):
        x, shares = drawn((tokens, 32), (tokens, 2), dtype=torch.bfloat16)
        ids = torch.randint(4, (tokens, 2))
        for found, expected in zip(results(ours), results(function), strict=True):
            assert (found - expected).norm() < 2**-6 * expected.norm()
    assert any("tanh(" in each.formula and "b" in each.blocks for each, *_ in launched)


@pytest.mark.slow
@pytest.mark.parametrize("is_training", [False, True])
def test_inductors_own_kernels_do_no_more(is_training, compiled, monkeypatch):
    from torch._inductor import metrics
    from torch._inductor.utils import run_and_get_code

    def block(x, up, down, gain):
        for _ in range(2):
            hidden = F.gelu(F.linear(F.rms_norm(x, (64,), gain), up))
            x = F.layer_norm(x + F.dropout(F.linear(hidden, down), training=is_training), (64,))
        return x.softmax(-1)

    def work(function):
        """How often Inductor's kernels are launched, and how many bytes all the nodes move."""

        def step():
            d = function(*operands)
            return is_training and d.sum().backward()

        metrics.reset()
        code = "".join(run_and_get_code(step)[1])
        return len(
            re.findall(r"^ +(cpp|triton)_\w+(\.run)?\(", code, re.M)
        ), metrics.num_bytes_accessed

    shapes = (40, 64), (128, 64), (64, 128), 64
    operands = [x.requires_grad_(is_training) for x in drawn(*shapes, dtype=torch.bfloat16)]
    monkeypatch.setattr("torch._inductor.compile_fx.inductor_metrics_log.isEnabledFor", bool)
    with torch._inductor.config.patch(fx_graph_cache=False):
        (kernels, traffic), theirs = work(compiled(block)), work(torch.compile(block))
    assert kernels < theirs[0] and 0 < traffic < theirs[1]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_inductors_padding_does_not_part_a_product_from_its_epilogue(compiled, launched):
    def function(x, w):
        return (x @ w.T).relu()

    x, w = (each.round() for each in drawn((37, 64), (66, 64), dtype=torch.half))
    assert torch.equal(compiled(function, force_shape_pad=True)(x, w), function(x, w))
    assert [signature.formula for signature, *_ in launched] == ["d = relu(acc)"]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_reduce_overhead_replays_a_cuda_graph(torch, monkeypatch):
    from gemmary.backend.compiling import backend

    # The `launched` fixture would keep tensors of the graph's own memory alive.
    launched, run = [], Executable.run
    monkeypatch.setattr(Executable, "run", lambda *given: launched.append(1) or run(*given))

    def function(x, w, b):
        return F.linear(F.linear(x, w, b).relu(), w) + x

    ours = torch.compile(function, backend=backend, mode="reduce-overhead")
    w, b = (each.round() for each in drawn((64, 64), 64, dtype=torch.half))
    counts = []
    for _ in range(6):
        launched.clear()
        x = torch.randn(37, 64).round().half()
        torch.testing.assert_close(ours(x, w, b), function(x, w, b))
        counts.append(len(launched))
    assert (counts[0], counts[-1]) == (2, 0)


@pytest.mark.slow
@pytest.mark.skipif(
    not metadata.entry_points(group="torch_dynamo_backends", name="gemmary"),
    reason="needs gemmary to be installed",
)
def test_its_name_needs_no_import_and_its_graphs_are_cached(tmp_path):
    script = """
import torch
x = torch.ones(8, 8).double()
def function(x): return (x @ x).relu()
assert (torch.compile(function, backend="gemmary", options={"device": "emulator"})(x) == 8).all()
print(torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"], flush=True)
assert (torch.compile(function, backend="gemmary", mode="reduce-overhead")(x) == 8).all()
"""
    settings = {"TORCH_LOGS": "gemmary", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    for hits in "01":
        command, environment = [sys.executable, "-c", script], os.environ | settings
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.stdout == f"{hits}\n" and done.returncode == 0, done.stderr
        assert "takes 1 of the 1 products" in done.stderr and "d = relu(acc)" in done.stderr
        assert "its tensors are on cpu, and the device is cuda" in done.stderr
