"""What pyproject.toml asks for, against what torch's releases pin."""

import tomllib

import pytest
from packaging.requirements import Requirement

from gemmary.toolchain import cu12
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CU12 = list(map(Requirement, PROJECT["optional-dependencies"]["cu12"]))
OURS = [*map(Requirement, PROJECT["dependencies"]), *CU12]
NVRTC = "nvidia-cuda-nvrtc-cu12"
# From the Linux wheels' metadata. From 2.11, torch takes any cuda-bindings 13 from this one on.
TORCH_PINS = {
    "2.4.1": {NVRTC: "12.1.105"},
    "2.6.0": {NVRTC: "12.4.127"},
    "2.7.1": {NVRTC: "12.6.77"},
    "2.9.1": {NVRTC: "12.8.93"},
    "2.10.0": {NVRTC: "12.8.93", "cuda-bindings": "12.9.4"},
    "2.11.0": {"cuda-bindings": "13.0.3", "nvidia-cuda-runtime": "13.0.96"},
    "2.16.0": {"cuda-bindings": "13.5.1", "nvidia-cuda-runtime": "13.2.86"},
}


@pytest.mark.parametrize("torch", TORCH_PINS)
def test_torchs_pins_stand(torch):
    pins = TORCH_PINS[torch]
    assert [r for r in OURS if r.name in pins and pins[r.name] not in r.specifier] == []


def test_no_metapackage_pins_things_for_us():
    assert not {"cuda-python", "cuda-toolkit"} & {each.name for each in OURS}


def test_the_cu12_toolchain_knows_its_extras_bounds():
    bounds = [f"{name}>={'.'.join(map(str, oldest))}" for name, oldest in cu12.OLDEST.items()]
    assert list(map(str, CU12)) == bounds


@pytest.mark.parametrize(("ptxas", "is_installed"), [("12.5.82", False), ("12.9.86", True)])
def test_another_packages_older_ptxas_is_not_the_extra(ptxas, is_installed, monkeypatch):
    versions = {"nvidia-cuda-nvcc-cu12": ptxas, NVRTC: "12.6.77"}
    monkeypatch.setattr(cu12.metadata, "version", versions.get)
    assert bool(cu12.installed_versions.__wrapped__()) == is_installed
