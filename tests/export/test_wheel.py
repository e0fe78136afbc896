import base64
import csv
import hashlib
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from gemmary.building import OnDemand, build
from gemmary.export.wheel.archive import wheel_of
from gemmary.export.wheel.runtime import REQUIREMENTS
from gemmary.loading import open_bundle
from support import ROOT, catalog_of

FIRST_RELEASE = ROOT / "tests/fixtures/format1/kernels.zip"
OPERATIONS = r"""
operations:
  trained:
    summary: "\"\"\"; import nothing # \\"
    element: f32
    gradients: true
    epilogue: {inputs: {self: per_column}, d: acc + self}
    kernels: &kernels [{tile: 32x32x16, mainloop: multistage}]
  frozen:
    element: f32
    epilogue: {d: acc, outputs: {total: row_sum(acc)}}
    kernels: *kernels
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with a wheel of today's bundle, and one of the first release's."""
    folder = tmp_path_factory.mktemp("wheels")
    built = build(OnDemand(catalog_of(OPERATIONS)), ["sm_90a"], folder / "build").bundle
    for bundle, name in ((built, "new_kernels"), (FIRST_RELEASE, "old_kernels")):
        file, data = wheel_of(open_bundle(bundle), name, "1.0")
        (folder / file).write_bytes(data)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*pip, *folder.glob("*.whl")], cwd=folder, check=True)
    return folder / "site"


def run(script, *flags, path=(), **variables):
    variables["PYTHONPATH"] = os.pathsep.join(map(str, path))
    command = [sys.executable, *flags, "-c", script]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


ALONE = """
import importlib.util, pickle, sys
import numpy as np
import new_kernels, old_kernels

assert not any(map(importlib.util.find_spec, ["gemmary", "jinja2", "pydantic", "rich", "yaml"]))
x = np.ones((8, 32), np.float32)
frozen = pickle.loads(pickle.dumps(new_kernels.load(device=DEVICE)["frozen"]))
frozen.prepare(x, x.T, max_m=64)
d, outputs = frozen(x, x.T)
assert (d == 32).all() and (outputs["total"] == 256).all()
assert frozen.can_implement(x, x) is new_kernels.Status.INVALID_PROBLEM
assert all(each.kernels for each in old_kernels.library.values())
"""


@pytest.mark.slow
def test_it_runs_with_nothing_but_its_requirements(installed, device, tmp_path):
    for name in ("cuda.bindings", "numpy", "ml_dtypes", "platformdirs"):
        top = Path(find_spec(name).origin).parents[name.count(".")]
        for each in top.parent.glob(f"{top.name}*"):
            (tmp_path / each.name).symlink_to(each)
    no_compiler = {"PATH": "", "CXX": ""} if device == "cuda" else {}
    run(f"DEVICE = {device!r}\n{ALONE}", "-S", path=[installed, tmp_path], **no_compiler)


TOGETHER = """
import gemmary, jax, new_kernels, numpy as np, other_kernels, pytest, torch

place = "cuda" if DEVICE == "cuda" else "cpu"
bundle = f"{new_kernels.__path__[0]}/kernels.zip"
libraries = [new_kernels.load(device=DEVICE), gemmary.load(bundle, device=DEVICE)]
libraries.append(other_kernels.load(device=DEVICE))

def layers(x, bias):
    for library in libraries:
        x = library["trained"](x, x, self=bias)
    return x

def plain(x, bias):
    for _ in libraries:
        x = x @ x + bias
    return x

x, bias = torch.eye(4, device=place, requires_grad=True), torch.ones(4, device=place) / 4
compiled = torch.compile(layers, backend="aot_eager", fullgraph=True)
for function in layers, compiled:
    found, expected = (torch.autograd.grad(f(x, bias).sum(), x) for f in (function, plain))
    torch.testing.assert_close(found, expected)
arrays = [jax.numpy.asarray(each.tolist()) for each in (x, bias)]
np.testing.assert_allclose(jax.jit(layers)(*arrays), plain(x, bias).tolist(), rtol=1e-6)
with pytest.raises(new_kernels.BuildError, match="gradients: true"):
    libraries[0]["frozen"](x, x)[0].sum().backward()
codes = gemmary.Quantized(np.ones((4, 4), "i1"), np.ones((1, 4), "f4"), "s8", "per_column")
with pytest.raises(new_kernels.OperandError, match="Make it with new_kernels.Quantized"):
    libraries[0]["frozen"](np.ones((4, 4), "f4"), codes)
with pytest.raises(gemmary.OperandError, match="Library of new_kernels.*kernels.zip"):
    gemmary.torch.swap_linear_layers(torch.nn.Linear(4, 4), library=libraries[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("jax") and find_spec("torch")), reason="needs JAX and torch")
def test_two_wheels_and_gemmary_share_a_process(installed, device, tmp_path):
    file, data = wheel_of(open_bundle(installed / "new_kernels/kernels.zip"), "other_kernels", "2")
    (tmp_path / file).write_bytes(data)
    zipfile.ZipFile(tmp_path / file).extractall(tmp_path)
    path = [installed, tmp_path, *sys.path]
    run(f"DEVICE = {device!r}\n{TOGETHER}", path=path, XLA_PYTHON_CLIENT_PREALLOCATE="false")


TYPED = """
from new_kernels import library
library["trained"](1, 2, self=3)
library["frozen"](1, 2)[1]["total"]
library["trained"](1, 2)
library["frozen"](1, 2, bias=3)
library["frozen"](1, 2)[1]["sum"]
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_its_stubs_know_each_operation(installed, tmp_path):
    # Checking the runtime, and so NumPy and torch, would take a minute.
    settings = "[mypy]\n[mypy-numpy.*,torch.*,jax.*,cuda.*]\nfollow_imports = skip\n"
    (tmp_path / "mypy.ini").write_text(settings + "follow_imports_for_stubs = true\n")
    command = [sys.executable, "-m", "mypy", "--strict", "-c", TYPED]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    said = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert [x.split(":")[1] for x in said.stdout.splitlines() if ": error" in x] == ["5", "6", "7"]


def test_it_is_a_standard_wheel_and_the_same_each_time(cli, tmp_path):
    wheels = []
    for out in (tmp_path / "one", tmp_path / "two"):
        arguments = "--name", "My-Kernels", "--version", "2.0rc1+cu13", "--out", out
        assert cli("export", FIRST_RELEASE, "--to", "wheel", *arguments)[0] == 0
        wheels.append(out / "my_kernels-2.0rc1+cu13-py3-none-any.whl")
    assert wheels[0].read_bytes() == wheels[1].read_bytes()
    archive, record = zipfile.ZipFile(wheels[0]), "my_kernels-2.0rc1+cu13.dist-info/RECORD"
    assert archive.read("My_Kernels/kernels.zip") == FIRST_RELEASE.read_bytes()
    rows = list(csv.reader(archive.read(record).decode().splitlines()))
    assert sorted(path for path, _, _ in rows) == sorted(archive.namelist())
    for path, digest, size in rows[:-1]:
        data = archive.read(path)
        assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(data).digest()
        assert int(size) == len(data)


def test_its_requirements_are_gemmarys_own():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(REQUIREMENTS) < set(project["dependencies"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "A wheel needs one"),
        (["--name", "../up"], "is no name"),
        (["--name", "class"], "is taken"),
        (["--name", "json"], "is taken"),
        (["--name", "NumPy"], "is taken"),
        (["--name", "ours", "--version", "1.0\nName: x"], "is not a version"),
        (["--name", "ours", "--workload", "layers.csv"], "no meaning with --to wheel"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(arguments, cause, cli, tmp_path):
    status, said = cli("export", FIRST_RELEASE, "--to", "wheel", "--out", tmp_path, *arguments)
    assert status == 2 and cause in said and not list(tmp_path.iterdir())


def test_a_manifest_is_no_bundle(cli):
    status, said = cli("export", FIRST_RELEASE.with_name("ops.yaml"), "--to", "c")
    assert status == 2 and "Run `gemmary build`" in said
