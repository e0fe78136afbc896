import json

import pytest
import yaml

import gemmary
from gemmary.codegen.headers import read_headers
from gemmary.manifest.document import MANIFESTS_FOLDER


def test_init_writes_a_manifest_that_works_and_overwrites_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init")[0] == 0 and cli("check", "ops.yaml", "--arch=sm_75,sm_90a")[0] == 0
    assert list(gemmary.load("ops.yaml", device="emulator")) == ["linear_relu"]
    (tmp_path / "ops.yaml").write_text("mine")
    assert cli("init")[0] == 2 and (tmp_path / "ops.yaml").read_text() == "mine"


def test_the_schema_passes_our_manifests_and_catches_slips(cli):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(cli("schema")[1])
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in (*MANIFESTS_FOLDER.glob("*.yaml"), *MANIFESTS_FOLDER.glob("examples/*.yaml")):
        validator.validate(yaml.safe_load(path.read_text()))
    for slip in ("elemnt: f16", "element: f61", "element: f16, kernels: [{tile: 64x64}]"):
        assert not validator.is_valid(yaml.safe_load(f"operations: {{op: {{{slip}}}}}"))
    fields = schema["$defs"]["KernelEntry"]["properties"]
    assert all(field["description"] for field in fields.values())


def test_doctor_says_what_is_missing(cli, monkeypatch):
    status, said = cli("doctor")
    assert status == 0 and "ok       compiler: nvcc" in said
    monkeypatch.setenv("PATH", "")
    status, said = cli("doctor")
    assert status == 1 and "missing  compiler: nvcc needs g++" in said


def test_doctor_compiles_a_real_kernel(cli, monkeypatch):
    broken = {**read_headers(), "arch/thread.cuh": "#error beyond this compiler"}
    monkeypatch.setattr("gemmary.building.read_headers", lambda: broken)
    status, said = cli("doctor")
    assert status == 1 and "missing  compiler" in said and "beyond this compiler" in said


def test_doctor_looks_at_cxx(cli, monkeypatch):
    monkeypatch.setenv("CXX", "g+++")
    said = cli("doctor")[1]
    assert "compiler: nvcc needs g+++" in said and "emulator: It needs g+++" in said


def test_version(cli):
    status, said = cli("--version")
    assert status == 0 and said == f"gemmary {gemmary.__version__}\n"
