"""Wrong results are planted in place of a kernel's, and none may pass."""

import json

import numpy as np
import pytest

from gemmary.building import OnDemand
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler import tuner
from gemmary.profiler.arrays import GpuArrays, HostArrays
from gemmary.profiler.case import Case
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import Row
from gemmary.runtime.packed import Packed
from support import TINY, kernel_error, manifest_of, source_of

STEP = 8
"""The shortest step of K that any kernel takes."""


def tile_missing(a, b):
    d = a @ b
    d[..., -8:, -8:] = 0
    return d


def step_missing(a, b):
    step = slice(first := a.shape[-1] // STEP // 2 * STEP, first + STEP)
    return a @ b - a[..., step] @ b[..., step, :]


def step_missing_from_one_element(a, b):
    d = a @ b
    d[..., -1, -1] = step_missing(a[..., -1:, :], b[..., -1:])[..., 0, 0]
    return d


def one_nan(a, b):
    d = a @ b
    d.flat[d.size // 2] = np.nan
    return d


FAULTS = {
    "zeros": lambda a, b: 0 * (a @ b),
    "tile missing": tile_missing,
    "step missing": step_missing,
    "step missing from one element": step_missing_from_one_element,
    "wrong sign": lambda a, b: -(a @ b),
    "NaN": one_nan,
}
TYPES = [
    "element: f16, accumulator: f16",
    "element: bf16",
    "element: f32, math: tf32",
    "element: f64",
    "element: e4m3, math: fast_accum",
    "element: s8",
    "element: u8, element_b: s8, output: s8",
    "element: u8, output: f32",
    "element: c64, math: 3m",
    "element: c128",
]


def values_of(operand):
    operand = operand.unpack() if isinstance(operand, Packed) else operand
    if not isinstance(operand, np.ndarray):
        return operand.cpu().double().numpy()
    return operand.astype(np.complex128 if np.iscomplexobj(operand) else np.float64)


def error_of(multiply, fields, row, arrays=None):
    """Of a stand-in for a kernel, which stores `multiply(a, b)`."""
    source = source_of(f"{{{fields}, layout_b: col, epilogue: convert, kernels: [{{}}]}}")
    (kernel,), arrays = source.kernels("op", None), arrays or HostArrays()
    case, output = (
        Case(row, kernel, source.catalog.epilogues["op"], arrays),
        ELEMENTS[kernel.output],
    )

    def run():
        d = multiply(values_of(case.operands["a"]), values_of(case.operands["b"]))
        d = d if output.is_float else np.clip(d, output.lowest, output.highest)
        case.operands["out"][...] = arrays.from_numpy(d, output.name)

    return verify(case, kernel, run)


@pytest.mark.parametrize("fields", TYPES)
@pytest.mark.parametrize(
    "sizes", [(150, 90, 24), (16, 16, 8192), (4, 4, 200_000), (1, 1, 6144)], ids=str
)
def test_no_planted_result_passes_at_any_k_with_any_accumulator(fields, sizes):
    row = Row(*sizes)
    assert error_of(np.matmul, fields, row) <= 1
    holds_nan = "s8" not in fields
    faults = {name: fault for name, fault in FAULTS.items() if holds_nan or name != "NaN"}
    assert [name for name, fault in faults.items() if error_of(fault, fields, row) <= 1] == []


@pytest.mark.parametrize("place", [(0, 0, 0), (7, 67, 71), (13, 201, 5), (19, 299, 209)])
@pytest.mark.parametrize("change", [-1, 1, np.nan])
def test_every_element_of_a_large_batch_is_looked_at(place, change, device):
    def multiply(a, b):
        d = a @ b
        d[place] += change
        return d

    row, arrays = Row(300, 210, 16, batch=20), GpuArrays() if device == "cuda" else HostArrays()
    assert error_of(np.matmul, "element: bf16", row, arrays) <= 1
    assert error_of(multiply, "element: bf16", row, arrays) > 1


def test_a_loss_of_precision_shows():
    def in_tf32(a, b):
        return a.astype(np.float16).astype(np.float64) @ b

    assert error_of(in_tf32, "element: f32", Row(64, 64, 256)) > 1


@pytest.mark.parametrize("kernel", ["{tile: 16x16x128, partitions_k: 4}", "{tile: 64x16x256}"])
def test_a_right_kernel_passes_where_f16_sums_are_long(kernel, device):
    source = source_of(f"{{element: f16, accumulator: f16, layout_b: col, kernels: [{kernel}]}}")
    assert kernel_error(source, source.kernels("op", None)[0], device, Row(9, 9, 2**17)) <= 1


HALF_SUMS = TINY.replace("f16", "f16, accumulator: f16")


@pytest.fixture(params=["0 * sums[0]", "-sums[0]"])
def broken_kernels(request, monkeypatch):
    sound = OnDemand.source
    monkeypatch.setattr(
        OnDemand, "source", lambda *given: sound(*given).replace("sums[0]", request.param)
    )


def test_profile_calls_it_incorrect(broken_kernels, cli, write, device):
    manifest = write(manifest_of(HALF_SUMS.replace("stages: 3", "store: direct")))
    status, printed = cli("profile", manifest, "--m=64", "--n=64", "--k=8192", "--device", device)
    assert status == 1 and "incorrect" in printed


def test_tune_keeps_no_wrong_winner(broken_kernels, cli, write, tmp_path, monkeypatch):
    from gemmary.profiler import session

    on_emulator = session.Session.__init__
    monkeypatch.setattr(session.Session, "__init__", lambda *g: on_emulator(*g[:2], "emulator"))
    monkeypatch.setattr(session, "sets_to_outgrow_cache", lambda _: 2)
    monkeypatch.setattr(tuner, "time_contenders", lambda contenders, *_: [1.0] * len(contenders))
    manifest = write(manifest_of(HALF_SUMS.replace("stages: 3", "store: direct")))
    workload, file = write("op,m,n,k\nop,64,64,8192", "w.csv"), tmp_path / "tuning.json"
    status, printed = cli("tune", manifest, "--workload", workload, "--output", file)
    assert status == 1 and "gave a wrong result" in printed
    assert not file.exists() or not json.loads(file.read_text())["choices"]


@pytest.mark.parametrize("sizes", [(100_000, 100_000, 1), (1, 1, 2 * 10**9), (10**9, 1, 1)])
def test_a_problem_too_large_for_the_emulator_is_refused(sizes, cli):
    options = (f"--{name}={size}" for name, size in zip("mnk", sizes, strict=True))
    status, printed = cli("profile", *options, "--device", "emulator")
    assert status == 1 and "Not supported: This call is" in printed


def test_a_problem_too_large_for_memory_is_refused(cli, device):
    device = "emulator:limit=9e18" if device == "emulator" else device
    status, printed = cli("profile", "--m=1000000000", "--n=1", "--k=1000000", "--device", device)
    assert status == 1 and "do not fit in memory" in printed
