import inspect
import pydoc
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import gemmary
from support import LINEAR_GELU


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
