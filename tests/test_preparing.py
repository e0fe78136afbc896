import threading
import time

import numpy as np
import pytest

import gemmary
from gemmary import BuildError, OperandError, preparing
from gemmary.bundle.tuning import Choice, Tuning
from gemmary.emulator import device as emulator
from gemmary.runtime.choose.cost import CostModel
from support import TINY, exact_product, library_of, operation_of, source_of, whole_numbers

MAX_M = 700
LIMITLESS = "emulator:limit=1e13"


@pytest.fixture
def loaded(monkeypatch):
    """The programs that the emulator has loaded. It compiles and runs none of them."""
    names = []
    monkeypatch.setattr(emulator, "compile_for_host", lambda name, *_: names.append(name))
    monkeypatch.setattr(emulator, "entry_point_of", lambda binary: None)
    monkeypatch.setattr(emulator, "run_request", lambda *_: None)
    return names


def rows(m, k=2048):
    return np.empty((m, k), np.float16)


CALLS = {
    "a matrix": ("gemm", lambda m: {"a": rows(m)}),
    "three axes": ("gemm", lambda m: {"a": rows(m)[:, None], "c": rows(1, 1024)[0]}),
    "columns": ("gemm", lambda m: {"a": rows(2048, m).T, "out": rows(1024, m).T}),
    "odd K": ("gemm", lambda m: {"a": rows(m, 1001), "b": rows(1024, 1001).T}),
    "a batch": (
        "gemm",
        lambda m: {"a": rows(2 * m).reshape(2, m, -1), "b": rows(2048).reshape(2, 2048, -1)},
    ),
    "inputs": (
        "bias_residual",
        lambda m: {"a": rows(m), "bias": rows(1, 1024)[0], "other": rows(m, 1024)},
    ),
    "a reduction": ("row_sum_of_squares", lambda m: {"a": rows(m)}),
}


@pytest.mark.parametrize("example", [1, 40])
@pytest.mark.parametrize("case", CALLS)
def test_after_prepare_no_m_loads_or_runs_the_cost_model(case, example, loaded, monkeypatch):
    name, arguments = CALLS[case]
    operation, weight = gemmary.load(device=LIMITLESS)[name], {"b": rows(1024).T}
    # One row says nothing of how several would lie.
    example = 2 if example == 1 and case == "columns" else example
    operation.prepare(**weight | arguments(example), max_m=MAX_M)
    prepared = sorted(loaded)
    assert 1 < len(prepared) == len(set(prepared)) < len(operation.kernels) + 4
    monkeypatch.setattr(CostModel, "cycles", lambda *_: pytest.fail("it was not prepared"))
    for m in range(1, MAX_M + 1):
        operation(**weight | arguments(m))
    assert sorted(loaded) == prepared


def test_a_tuned_choice_is_prepared_too(loaded, tmp_path):
    operation = gemmary.load(device=LIMITLESS)["swiglu"]
    a, b = rows(5), rows(1024).T
    chosen = operation.plan(a, b).kernel
    other = next(k for k in operation.kernels if k.element == "f16" and k != chosen)
    problem = "swiglu f16*f16 f32 f16 native 1x5x512x2048 row16 col16 row16"
    Tuning([Choice("the sm_90a emulator", problem, other.name, False, 1, 1)]).save(tmp_path / "t")
    gemmary.load(device=LIMITLESS, tuning=tmp_path / "t")["swiglu"].prepare(a, b)
    assert other.name in loaded


def test_a_models_layers_are_prepared_together(loaded, monkeypatch):
    torch = pytest.importorskip("torch")
    sides = [(256, 1024, True), (1024, 256, False), (256, 256, True)]
    model = torch.nn.Sequential(*(torch.nn.Linear(*each) for each in sides))
    gemmary.torch.swap_linear_layers(model, runs_on=LIMITLESS + ",seed=77")
    with torch.autocast("cpu", torch.bfloat16):
        gemmary.torch.prepare(model, max_m=300)
        prepared = sorted(loaded)
        monkeypatch.setattr(CostModel, "cycles", lambda *_: pytest.fail("it was not prepared"))
        for shape in [(256,), (1, 256), (300, 256), (7, 1, 256), (3, 33, 256)]:
            assert model(torch.empty(shape)).shape == shape
    assert prepared and sorted(loaded) == prepared


def test_an_example_may_require_gradients(loaded):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(16, 8).half()
    library_of(source_of(TINY), "emulator")["op"].prepare(layer.weight, layer.weight.T, max_m=9)
    assert len(loaded) == 1


def test_prepare_touches_no_array_and_its_kernels_run(device, capsys):
    a, b, out = whole_numbers(9, 16), whole_numbers(24, 16).T, np.full((9, 24), 7, np.float16)
    operation = operation_of(TINY, device)
    assert operation.prepare(a, b, out=out, max_m=100) is None
    assert (out == 7).all()
    np.testing.assert_array_equal(operation(a, b), exact_product(a, b))
    assert not capsys.readouterr().out


def test_kernels_compile_together_and_a_long_wait_shows_progress(loaded, monkeypatch, capsys):
    def compile_beside_another(name, *_):
        loaded.append(name)
        while len(loaded) < 2:
            time.sleep(0.01)
        time.sleep(0.1)

    def prepare():
        gemmary.load(device=LIMITLESS)["swiglu"].prepare(rows(8), rows(1024).T, max_m=4096)

    # With no long wait, only what the call needs is loaded.
    monkeypatch.setattr(preparing, "_QUIET_SECONDS", 60)
    prepare()
    needed = len(loaded)
    loaded.clear()

    monkeypatch.setattr(emulator, "compile_for_host", compile_beside_another)
    monkeypatch.setattr(preparing, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(preparing.os, "sched_getaffinity", lambda _: {0, 1})
    prepare()
    assert f"preparing {needed} kernels" in capsys.readouterr().err


def test_cores_that_would_idle_compile_for_other_weights_and_fail_quietly(loaded, monkeypatch):
    def prepare():
        gemmary.load(device=LIMITLESS)["swiglu"].prepare(rows(1), rows(1024).T)
        return set(loaded)

    def compile_until_the_others_have(name, *_):
        loaded.append(name)
        if name not in needed:
            others.release()
            raise BuildError("This one is not needed.")
        assert all(others.acquire(timeout=60) for _ in range(3))

    monkeypatch.setattr(preparing.os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr(preparing, "_QUIET_SECONDS", 60)
    needed, others = prepare(), threading.Semaphore(0)
    monkeypatch.setattr(emulator, "compile_for_host", compile_until_the_others_have)
    monkeypatch.setattr(preparing, "_QUIET_SECONDS", 0)
    spare = prepare() - needed
    assert len(spare) >= 3 and all(name.startswith("swiglu__f16_") for name in spare)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_m": 0}, "max_m is 0"),
        ({"max_m": 8.5}, "max_m is 8.5"),
        ({"max_m": "8"}, "max_m is '8'"),
        ({"a": rows(1, 16)[0]}, "no m to vary"),
        ({"bais": 1}, "takes no bais"),
        ({"b": rows(8, 8)}, "must match"),
    ],
)
def test_a_bad_example_is_refused(changes, message):
    with pytest.raises(OperandError, match=message):
        operation_of(TINY, "emulator").prepare(**{"a": rows(4, 16), "b": rows(8, 16).T} | changes)


def test_an_input_may_be_named_max_m(loaded):
    source = source_of(TINY[:-1] + ", epilogue: {inputs: {max_m: scalar}, d: acc + max_m}}")
    library_of(source, "emulator")["op"].prepare(rows(4, 16), rows(8, 16).T, max_m=0.5)
    assert len(loaded) == 1
