import copy
import inspect
import os
import pickle
import pydoc
import re
import signal
import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pytest

import gemmary
from gemmary.bundle.tuning import Choice, Tuning
from support import LINEAR_GELU, manifest_of

ONES = np.ones((4, 4), np.float32)


def manifest(**kernel):
    epilogue = gemmary.EpilogueDeclaration(inputs={"bias": "per_column"}, d="acc + bias")
    kernels = gemmary.KernelEntry(tile=gemmary.GemmCoord(32, 32, 8), **kernel)
    entry = gemmary.OperationEntry(element="f32", epilogue=epilogue, kernels=kernels)
    return gemmary.Manifest(operations={"linear": entry})


def test_a_model_loads_as_a_file_does(write):
    library = gemmary.load(manifest(), LINEAR_GELU, device="emulator")
    ones = np.ones((4, 4), np.float32)
    assert (library["linear"](ones, ones, bias=ones[0]) == 5).all() and "linear_gelu" in library
    saved = gemmary.load(write(manifest().model_dump_json()), device="emulator")
    assert saved["linear"].kernels == library["linear"].kernels
    assert gemmary.Manifest.model_validate(manifest().model_dump()) == manifest()


def test_a_models_mistake_names_its_field():
    with pytest.raises(gemmary.ManifestError, match=r"operations\.linear\.kernels.*stages: 99"):
        gemmary.load(manifest(stages=99), device="emulator")


def test_an_operation_describes_itself():
    library = gemmary.load(device="emulator")
    parameters = inspect.signature(library["bias_gelu"]).parameters
    assert list(parameters)[:4] == ["a", "b", "bias", "out"]
    assert parameters["bias"].default is inspect.Parameter.empty
    assert inspect.signature(library["gemm"]).parameters["alpha"].default == 1
    text = pydoc.render_doc(library["bias_gelu"])
    assert "bias_gelu(a, b, *, bias," in text and "d = gelu_tanh(acc + bias)" in text
    rows = [row.split() for row in repr(library).splitlines()]
    assert [row[0] for row in rows] == ["operation", *library]
    assert ["convert", "f16", "d", "=", "acc"] in rows


def test_importing_brings_in_nothing_heavy():
    heavy = {"torch", "jax", "cupy", "numpy", "pydantic", "jinja2", "cuda"}
    script = f"import sys, gemmary; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_public_names_are_listed_before_they_are_imported():
    script = """
import sys, gemmary
assert [name for name in sys.modules if name.startswith("gemmary")] == ["gemmary"]
assert {"__version__", *gemmary.__all__} <= set(dir(gemmary))
assert all(getattr(gemmary, name).__name__ == name for name in gemmary.__all__)
assert gemmary.bundle.records.Kernel and not hasattr(gemmary, "absent")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert re.fullmatch(r"\d+\.\d+\.\d+", gemmary.__version__)


def test_ctrl_c_during_the_commands_imports_is_quiet():
    script = """
import signal, sys

def interrupt(event, arguments):
    if event == "import" and arguments[0] == "gemmary.errors":
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
from gemmary.__main__ import run
run()
"""
    done = subprocess.run([sys.executable, "-c", script, "check"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, b"", b"")


def test_a_mapping_loads_as_a_file_does(write):
    kernels = [gemmary.KernelEntry(tile="32x32x8"), {"tile": gemmary.GemmCoord(64, 64, 8)}]
    entry = {"element": ("float32", np.float64), "epilogue": {"d": "acc + 1"}, "kernels": kernels}
    library = gemmary.load(MappingProxyType({"operations": {"op": entry}}), device="emulator")
    text = "{element: [f32, f64], epilogue: {d: acc + 1}, kernels: {tile: [32x32x8, 64x64x8]}}"
    saved = gemmary.load(write(manifest_of(text)), device="emulator")
    assert library["op"].kernels == saved["op"].kernels
    assert (library["op"](ONES, ONES) == 5).all()


def endless():
    mapping = {}
    mapping["operations"] = mapping
    return mapping


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({}, "^Manifest: operations: this field is required"),
        (
            {"operations": {"op": {"element": "f17"}}},
            r"^Manifest: operations\.op\.element.*Try f16",
        ),
        ({"operations": {"op": {"element": "f16", "kernels": {"stages": 99}}}}, "^Manifest: .*99"),
        ({"operations": {("a", "b"): {}}}, "a file could not hold it"),
        ({"operations": {"op": {"summary": "\ud800"}}}, "a file could not hold it"),
        (endless(), "a file could not hold it"),
    ],
)
def test_a_mappings_mistake_names_its_field(mapping, message):
    with pytest.raises(gemmary.ManifestError, match=message):
        gemmary.load(mapping, device="emulator")


RUN_PICKLED = """
import pickle, sys, numpy as np
library, operation = pickle.load(sys.stdin.buffer)
ones = np.ones((4, 4), np.float32)
for each in (library["linear"], operation):
    plan = each.plan(ones, ones, bias=ones[0])
    print(plan.run().sum(), plan.explain().splitlines()[1].split()[0])
"""


@pytest.mark.parametrize("origin", ["model", "file", "bundle"])
def test_a_pickle_runs_in_another_process_without_its_files(origin, device, write, cli, tmp_path):
    location = manifest() if origin == "model" else write(manifest().model_dump_json())
    if origin == "bundle":
        assert cli("build", location, "--out", tmp_path)[0] == 0
        location = tmp_path / "kernels.zip"
    plan = gemmary.load(location, device=device)["linear"].plan(ONES, ONES, bias=ONES[0])
    card, problem = re.match(r"linear on (.*?): .*\n.*, for (.*)\.", plan.explain()).groups()
    name = f"linear f32*f32 f32 f32 native {problem}"
    Tuning([Choice(card, name, plan.kernel.name, False, 1, 1)]).save(tuning := tmp_path / "t.json")
    library = gemmary.load(location, device=device, tuning=tuning)
    pickled = pickle.dumps((library, library["linear"]))
    for file in (*tmp_path.glob("*.*"),):
        file.unlink()
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", RUN_PICKLED]
    said = subprocess.check_output(command, input=pickled, env=os.environ | path)
    assert said == b"80.0 Tuning\n" * 2


def test_a_module_that_holds_an_operation_can_be_copied():
    torch = pytest.importorskip("torch")
    module, library = torch.nn.Module(), gemmary.load(manifest(), device="emulator")
    module.library, module.operation = library, library["linear"]
    ones = torch.ones(4, 4, requires_grad=True)
    for other in (copy.deepcopy(module), copy.copy(module), pickle.loads(pickle.dumps(module))):
        assert (
            other.operation.kernels == other.library["linear"].kernels == module.operation.kernels
        )
        assert (other.operation(ones, ones, bias=ones[0]) == 5).all()
    assert "gemm" in pickle.loads(pickle.dumps(gemmary.load(device="cuda:1")))


def test_a_refusal_is_a_value_error_and_can_be_pickled():
    with pytest.raises(ValueError, match="must match") as refusal:
        gemmary.matmul(ONES, ONES[:2], device="emulator")
    other = pickle.loads(pickle.dumps(refusal.value))
    assert (str(other), other.status) == (str(refusal.value), gemmary.Status.INVALID_PROBLEM)
