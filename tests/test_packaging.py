"""Installs outside the checkout, with no CUDA toolkit on PATH."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec

import pytest

import gemmary
from support import ROOT

CAN_BUILD = find_spec("mkdocs") and find_spec("build")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CAN_BUILD, reason="needs the dev dependencies"),
]


def check_demo(requirement, folder):
    """The environment borrows our dependencies, but not our editable gemmary."""
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    (packages,) = folder.glob("env/lib/*/site-packages")
    pip = [folder / "env/bin/pip", "install", "--quiet", "--no-deps", requirement]
    subprocess.run(pip, check=True)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "nvidia").symlink_to(f"{sysconfig.get_path('purelib')}/nvidia")

    paths = [p for p in os.environ["PATH"].split(os.pathsep) if not shutil.which("nvcc", path=p)]
    environment = {name: v for name, v in os.environ.items() if not name.startswith("CUDA_")}
    environment["PATH"] = os.pathsep.join(paths)
    printed = subprocess.check_output(
        [folder / "env/bin/gemmary", "demo"], cwd=folder, env=environment, text=True
    )
    assert "Right: " in printed
    assert list(packages.glob(f"gemmary-{gemmary.__version__}.dist-info"))
    assert (packages / "gemmary/toolchain/cuda_runtime.h").is_file()
    assert list(packages.glob("gemmary/hardware/cards/*.json"))
    assert ("will run on the emulator" in printed) == ("sm_90a emulator" in printed)
    assert (folder / "build/demo/site/index.html").exists()
    assert (packages / "gemmary/csrc_templates/kernel.cu.j2").is_file()


def test_from_a_wheel_built_from_the_sdist(tmp_path):
    subprocess.run([sys.executable, "-m", "build", ROOT, "--outdir", tmp_path], check=True)
    check_demo(next(tmp_path.glob("*.whl")), tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_from_a_git_url(tmp_path):
    check_demo(f"git+{ROOT.as_uri()}", tmp_path)
