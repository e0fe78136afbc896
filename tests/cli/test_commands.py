import csv
import json

import pytest

import gemmary
from gemmary.profiler.session import Session
from support import TINY, gpu_absence, manifest_of


@pytest.fixture
def manifest(write):
    return write(manifest_of(TINY))


def test_check_counts_and_explains(cli, write):
    entry = "{tile: [64x64x64, 128x256x64], stages: [3, 8]}"
    path = write(manifest_of(f"{{element: f16, layout_b: col, kernels: [{entry}]}}"))
    status, printed = cli("check", path, "--arch", "90a", "--explain")
    assert status == 0
    assert "sm_90a: 1 operation, 3 kernels, 1 skipped" in printed
    assert "room for 2 to 4 stages" in printed


def test_build_then_list(cli, manifest, tmp_path):
    (tmp_path / "src").mkdir()
    assert cli("build", manifest, "--out", tmp_path)[0] == 0
    assert ", 0 compiled" in cli("build", manifest, "--out", tmp_path)[1]

    listed = cli("list", tmp_path / "kernels.zip", "--json")[1]
    assert listed == cli("list", manifest, "--json")[1]
    (kernel,) = json.loads(listed)[0]["kernels"]
    assert (tmp_path / f"src/{kernel['name']}.cu").exists()
    assert "tile: 64x64x64" in cli("list", manifest, "--kernels", "*f16*")[1]


def test_build_reports_spills(cli, write, tmp_path):
    inputs = ", ".join(f"x{i}: matrix" for i in range(6))
    epilogue = f"{{inputs: {{{inputs}}}, d: acc + x0 * x1 + x2 * x3 + x4 * x5}}"
    operation = (
        f"{{element: f16, layout_b: col, epilogue: {epilogue}, kernels: [{{tile: 192x192x64}}]}}"
    )
    status, printed = cli("build", write(manifest_of(operation)), "--out", tmp_path)
    assert status == 0
    assert " spills " in printed


def test_a_summary_is_listed_as_text(cli, write):
    path = write(manifest_of("{element: f16, summary: '[/bold] :smile:'}"))
    assert "[/bold] :smile:" in cli("list", path)[1]


@pytest.mark.parametrize("command", ["check", "list", "build", "docs"])
def test_a_bad_manifest_exits_2_in_one_line(command, cli, write):
    path = write(manifest_of("{element: f61}"))
    expected = f"{path}:2: operations.op.element: `f61` is not a known value. Try f16.\n"
    assert cli(command, path) == (2, expected)


@pytest.mark.parametrize(
    ("option", "message"), [("--arch=sm_91", "not an architecture"), ("--kernels=x", "matches x")]
)
def test_a_bad_option_exits_2(option, message, cli, manifest):
    status, printed = cli("build", manifest, option)
    assert status == 2
    assert message in printed


def test_a_missing_gxx_is_named(cli, manifest, tmp_path, monkeypatch):
    assert cli("build", manifest, "--out", tmp_path)[0] == 0
    monkeypatch.setenv("GEMMARY_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = cli("build", manifest, "--out", tmp_path)
    assert (status, printed.count("\n")) == (1, 1)
    assert "needs g++" in printed


def test_a_missing_driver_is_named_and_the_emulator_does_not_step_in(cli, manifest, write):
    if not gpu_absence():
        pytest.skip("this machine has a GPU")
    status, printed = cli("profile", manifest, "--workload", write("m,n,k\n8,8,8", "w.csv"))
    assert (status, printed.count("\n")) == (1, 1)
    assert "NVIDIA driver" in printed
    numpy = pytest.importorskip("numpy")
    with pytest.raises(gemmary.DeviceError, match="NVIDIA driver"):
        gemmary.matmul(*numpy.ones((2, 8, 8), "f2"))


def test_profile_verifies_and_times_only_on_a_gpu(cli, manifest, write, tmp_path, device):
    workload = write("suite,operation,m,n,k\n=1+1,op,72,80,64\nother,absent,8,8,8\n", "w.csv")
    output = tmp_path / "results.csv"
    status, printed = cli(
        "profile", manifest, "--workload", workload, "--output", output, "--device", device
    )
    passed, refused = csv.DictReader(output.read_text().splitlines())
    assert status == 0
    assert (passed["suite"], passed["disposition"]) == ("'=1+1", "passed")
    assert bool(passed["ratio"]) == ("cublas" in printed) == (device == "cuda")
    assert refused["disposition"] == "not_supported"
    assert "There is no absent" in printed


def test_profile_fails_on_a_wrong_result(cli, manifest, write, monkeypatch):
    monkeypatch.setattr("gemmary.Plan.run", lambda plan: None)
    workload = write("operation,m,n,k\nop,72,80,64\n", "w.csv")
    status, printed = cli("profile", manifest, "--workload", workload, "--device", "emulator")
    assert status == 1
    assert "incorrect" in printed


def test_an_interrupted_profile_keeps_what_it_measured(cli, manifest, write, tmp_path, monkeypatch):
    def measure(session, row):
        if row.m == 16:
            raise KeyboardInterrupt
        return original(session, row)

    original = Session.measure
    monkeypatch.setattr(Session, "measure", measure)
    workload, output = (
        write("operation,m,n,k\nop,8,8,8\nop,16,8,8\n", "w.csv"),
        tmp_path / "out.csv",
    )
    options = ("--workload", workload, "--output", output, "--device", "emulator")
    assert cli("profile", manifest, *options)[0] != 0
    (kept,) = csv.DictReader(output.read_text().splitlines())
    assert (kept["m"], kept["disposition"]) == ("8", "passed")
