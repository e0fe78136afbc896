"""Older drivers and lesser cards, through cuda-bindings and a stand-in for the driver."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gemmary.runtime.devices import cuda
from gemmary.toolchain.cu12 import installed_versions
from support import ROOT, TINY

CALL = f"""
import numpy as np
from support import library_of, source_of
operation = library_of(source_of({TINY!r}, "sm_80"), "cuda")["op"]
a = np.ones((64, 64), np.float16)
"""
DOCTOR = "from gemmary.cli.main import main; main(['doctor'])"


@pytest.fixture
def run_on(tmp_path):
    """Runs a program on a driver; returns all that it printed."""

    def run(program, version=13000, pools=True, **variables):
        source = Path(__file__).with_name("driver.cpp")
        flags = ["-shared", "-fPIC", f"-DDRIVER_VERSION={version}", f"-DPOOLS={pools:d}"]
        subprocess.run(["g++", *flags, source, "-o", tmp_path / "libcuda.so.1"], check=True)
        variables["LD_LIBRARY_PATH"] = str(tmp_path)
        variables["PYTHONPATH"] = f"{ROOT}/generator:{ROOT}/tests"
        done = subprocess.run(
            [sys.executable, "-c", program],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    return run


def test_a_cuda_12_driver_has_every_function_that_we_call(run_on):
    text = "".join(each.read_text() for each in Path(cuda.__file__).parent.glob("*.py"))
    called = set(re.findall(r"driver\.(cu[A-Z]\w+)", text))
    start = "from cuda.bindings import driver; driver.cuInit(0)"
    offered = run_on(start, 12000, LIST_FUNCTIONS="1").splitlines()
    assert "cuLaunchKernelEx" in called and called <= set(offered)


@pytest.mark.skipif(bool(installed_versions()), reason="needs CUDA 13's cubins")
@pytest.mark.parametrize("program", [CALL + "operation(a, a.T)", DOCTOR], ids=["call", "doctor"])
def test_a_cuda_12_driver_is_told_of_cu12(program, run_on):
    said = run_on(program, 12040)
    assert re.search(r"(DeviceError|missing  GPU): .*CUDA 12\.4.*CUDA 13.*\[cu12\]", said)


@pytest.mark.skipif(not installed_versions(), reason="needs the cu12 extra")
def test_a_cuda_12_driver_runs_what_cu12_compiles(run_on):
    assert "launch" in run_on(CALL + "operation(a, a.T)", 12000).splitlines()


def test_doctor_passes_a_driver_that_loads_its_kernel(run_on):
    assert "ok       GPU: Stand-in, with a driver for CUDA 13.0. It runs sm_80" in run_on(DOCTOR)


@pytest.mark.parametrize(
    ("pools", "release"), [(True, ["free in order"]), (False, ["synchronize", "free"])]
)
def test_scratch_outlives_the_work_on_it(pools, release, run_on):
    calls = run_on(CALL + "operation(a, a.T)", pools=pools).splitlines()
    assert calls.count("allocate") == 3
    assert calls[calls.index("launch") :] == ["launch", "synchronize", *release * 3]


def test_without_pools_a_capture_is_refused_scratch(run_on):
    program = (
        "from gemmary.runtime.devices.cuda import open_gpu\nwith open_gpu(0).scratch(16, 7): pass"
    )
    said = run_on(program, pools=False)
    assert "no memory pools" in said and "allocate" not in said.splitlines()


def test_a_result_on_a_gpu_is_exported_by_this_numpy(run_on):
    program = """
from gemmary.runtime.arrays import dlpack, foreign, spec
_, found, _ = dlpack.read("d", foreign.DeviceArray(spec.dense_spec("bf16", (2, 3)), 0))
print(found.element, found.shape, found.ordinal)
"""
    assert "bf16 (2, 3) 0" in run_on(program)
