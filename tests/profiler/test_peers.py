"""The peers compute what we do. torch's CPU kernels stand in for cuBLAS where there is no GPU."""

import sys
from functools import cache

import pytest

from gemmary.building import OnDemand, open_catalog
from gemmary.profiler import libraries
from gemmary.profiler.arrays import GpuArrays
from gemmary.profiler.case import Case
from gemmary.profiler.peers import peers_for
from gemmary.profiler.session import Session
from gemmary.profiler.workload import Row

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support")
on_both = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


class CpuArrays(GpuArrays):
    def __init__(self):
        self.module, self._source = torch, {"generator": torch.Generator().manual_seed(0)}


class Calls(torch.overrides.TorchFunctionMode):
    """The name and the arguments of each torch call."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.made.append((function.__name__, arguments))
        return function(*arguments, **keywords or {})

    def of(self, *names):
        return [arguments for name, arguments in self.made if name in names]


@cache
def stock():
    return Session(OnDemand(open_catalog([])), "emulator")


def peers_of(row, where="cpu"):
    """The peers, the reasons for those that are missing, and a case other than their sample."""
    kernel, missing = stock().kernels_for(row)[0], {}
    epilogue = stock().source.catalog.epilogues[row.operation]
    arrays = CpuArrays() if where == "cpu" else GpuArrays()
    sample, case = (Case(row, kernel, epilogue, arrays) for _ in range(2))
    return peers_for(kernel, epilogue, sample, [case], missing.__setitem__), missing, case


def exact(case, dtype=torch.float64):
    return case.operands["a"].to(dtype) @ case.operands["b"].to(dtype)


def assert_near(actual, expected):
    torch.testing.assert_close(actual.to(expected.dtype), expected, rtol=0.02, atol=0.02)


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    """Installs a package of that name, given the text of the module that registers its kernels."""

    def install(text):
        (tmp_path / "vllm").mkdir()
        (tmp_path / "vllm/__init__.py").touch()
        (tmp_path / "vllm/_custom_ops.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    if "vllm" in sys.modules:
        pytest.skip("the real vLLM is loaded")
    libraries._absence.cache_clear()
    yield install
    libraries._absence.cache_clear()
    sys.modules.pop("vllm", None)
    sys.modules.pop("vllm._custom_ops", None)


@on_both
@pytest.mark.parametrize(
    ("sides", "layouts", "copies"),
    [
        ((16, 33, 24), ("row", "col"), 1),
        ((16, 32, 25), ("row", "row"), 2),
        ((17, 32, 25), ("col", "col"), 2),
        ((17, 32, 25), ("col", "row"), 1),
        ((15, 17, 13), ("row", "row"), 2),
    ],
)
@pytest.mark.parametrize("batch", [1, 3])
def test_padding_copies_only_the_operands_that_need_it(sides, layouts, copies, batch, where):
    row = Row(*sides, batch, element="f16", layout_a=layouts[0], layout_b=layouts[1])
    peers, missing, case = peers_of(row, where)
    assert (list(peers), missing) == (["cublas", "cublas_padded"], {})
    case.operands["a"].mul_(2)
    with Calls() as calls:
        result = peers["cublas_padded"](case)
    assert_near(result, exact(case))
    assert len(calls.of("copy_")) == copies and not calls.of("new_zeros")
    (factors,) = calls.of("matmul")
    assert all(max(each.stride()[-2:]) % 8 == 0 for each in (*factors, result))


def test_aligned_lines_need_no_padding():
    assert list(peers_of(Row(13, 32, 24, element="f16", layout_b="col"))[0]) == ["cublas"]


@on_both
def test_padding_takes_alpha_beta_and_c(where):
    peers, _, case = peers_of(Row(9, 11, 13, element="f32", alpha=2, beta=-1), where)
    assert list(peers) == ["cublas", "cublas_padded"]
    for peer in peers.values():
        assert_near(peer(case), 2 * exact(case) - case.operands["c"])


@on_both
@pytest.mark.parametrize("sides", [(16, 24, 32), (9, 11, 13)])
def test_c32_meets_four_bare_products_too(sides, where):
    peers, missing, case = peers_of(Row(*sides, operation="gemm_complex", element="c32"), where)
    assert (list(peers), missing) == (["cublas_4m", "cublas_4m_bare"], {})
    expected = exact(case, torch.complex128)
    assert_near(peers["cublas_4m"](case), expected)
    with Calls() as calls:
        real_real, real_imag, imag_real, imag_imag = peers["cublas_4m_bare"](case)
    assert_near(real_real - imag_imag, expected.real)
    assert_near(real_imag + imag_real, expected.imag)
    assert len(calls.of("matmul")) == 4 and not calls.of("clone", "copy_", "new_zeros")


KERNEL = """
import torch

def scaled_mm(out, a, b, scale_a, scale_b, bias):
    assert a.stride(1) == b.stride(0) == out.stride(1) == 1 and out.dtype == torch.bfloat16
    assert b.shape[0] % 16 == b.shape[1] % 16 == 0
    out.copy_(scale_a * scale_b * (a.float() @ b.float()))

library = torch.library.Library("_C", "FRAGMENT")
library.define(
    "cutlass_scaled_mm(Tensor! out, Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, "
    "Tensor? bias) -> ()"
)
library.impl("cutlass_scaled_mm", scaled_mm, "CPU")
"""


def test_s8_meets_vllm_where_it_is_installed(vllm):
    vllm(KERNEL)
    for n, name in ((32, "vllm_cutlass"), (36, "vllm_cutlass_padded")):
        peers, missing, case = peers_of(Row(24, n, 48, element="s8", layout_b="col"))
        assert not missing
        assert_near(peers[name](case), exact(case))
    assert list(peers_of(Row(24, 32, 48, element="s8", layout_b="row"))[0]) == ["cublas"]


@pytest.mark.gpu
def test_vllms_own_kernel_computes_the_product():
    pytest.importorskip("vllm")
    peers, missing, case = peers_of(Row(200, 256, 512, element="s8", layout_b="col"), "cuda")
    assert not missing
    assert_near(peers["vllm_cutlass"](case), exact(case))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("operation", "math", "in_torch"),
    [
        ("linear_int4_symmetric", "native", "torch_int4"),
        ("linear_int4", "native", "torch_int4"),
        ("block_fp8", "native", "cublas"),
        ("rowwise_fp8", "fast_accum", "cublas"),
    ],
)
def test_each_quantised_peer_that_is_installed_computes_the_product(operation, math, in_torch):
    peers, missing, case = peers_of(Row(21, 512, 1024, operation=operation, math=math), "cuda")
    assert in_torch in peers
    assert all(reason.endswith("is not installed") for reason in missing.values()), missing
    a, b = (x if torch.is_tensor(x) else x.dequantize() for x in map(case.operands.get, "ab"))
    expected = a.float() @ b.float()
    for name, peer in peers.items():
        assert (peer(case)[:21] - expected).norm() < 0.01 * expected.norm(), name


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("operation", "cuts", "layout_b"),
    [("grouped_gemm", "rows", "col"), ("grouped_gemm", "k", "row"), ("grouped_block_fp8", "", "")],
)
def test_each_grouped_peer_that_is_installed_computes_the_product(operation, cuts, layout_b):
    session = Session(OnDemand(open_catalog([])), "cuda")
    # Groups of 128 rows need no padding, so every peer's result has the same order.
    row = Row(512, 256, 512, 4, operation=operation, cuts=cuts, layout_b=layout_b)
    case, missing, kernel = session.case(row), {}, session.kernels_for(row)[0]
    peers = peers_for(kernel, case.epilogue, case, on_missing=missing.__setitem__)
    assert "torch_grouped_mm" in peers
    assert all(reason.endswith("is not installed") for reason in missing.values()), missing
    ours = session.library[operation](**case.arguments()).float()
    for name, peer in peers.items():
        assert (peer(case).view_as(ours) - ours).norm() < 0.01 * ours.norm(), name


def test_a_broken_vllm_is_named(vllm):
    vllm("raise OSError('libcudart is absent')")
    peers, missing, _ = peers_of(Row(24, 32, 48, element="s8", layout_b="col"))
    assert list(peers) == ["cublas"]
    assert missing == {"vllm_cutlass": "vLLM does not import: libcudart is absent"}


def test_an_absent_vllm_is_named(vllm, monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda name: None)
    _, missing, _ = peers_of(Row(24, 32, 48, element="s8", layout_b="col"))
    assert missing == {"vllm_cutlass": "vLLM is not installed"}


def test_a_peer_that_fails_is_named(monkeypatch):
    def fail(*arguments, **keywords):
        raise AssertionError("no\ncompiler")

    monkeypatch.setattr(torch, "compile", fail)
    peers, missing, case = peers_of(row := Row(8, 16, 24, operation="bias_relu"))
    assert (list(peers), missing) == (["eager", "cublaslt"], {"compile": "no compiler"})
    with pytest.warns(UserWarning, match="compile is not timed: no compiler"):
        peers_for(stock().kernels_for(row)[0], case.epilogue, case)


def test_a_bias_is_added_by_the_library(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda graph, **options: graph)
    peers, missing, case = peers_of(Row(8, 16, 24, operation="bias_add"))
    assert (list(peers), missing) == (["eager", "compile"], {})
    for peer in peers.values():
        assert_near(peer(case)[0], exact(case) + case.operands["bias"])
    with Calls() as calls:
        peers["eager"](case)
    # On a GPU, torch hands an addmm whose first argument is a vector to cuBLASLt.
    ((bias, _, _),) = calls.of("addmm", "matmul", "add")
    assert bias is case.operands["bias"] and bias.dim() == 1
