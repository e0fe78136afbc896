import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import gemmary
from gemmary.building import build
from gemmary.bundle.reader import Bundle
from support import ROOT, TINY, exact_product, source_of, whole_numbers

A, B = whole_numbers(24, 16), whole_numbers(40, 16).T


@pytest.fixture
def bundle(tmp_path):
    return build(source_of(TINY), ["sm_90a"], tmp_path).bundle


def rewrite(bundle, edit):
    with zipfile.ZipFile(bundle) as archive:
        members = {name: edit(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_runs_and_keeps_every_record(bundle, device):
    operation = gemmary.load(bundle, device=device)["op"]
    assert operation.kernels == source_of(TINY).kernels("op", None)
    np.testing.assert_array_equal(operation(A, B), exact_product(A, B))
    assert list(Bundle(bundle).manifests) == ["0/ops.yaml"]


def test_is_the_same_bytes_every_time(bundle, tmp_path):
    again = build(source_of(TINY), ["sm_90a"], tmp_path / "elsewhere", jobs=1).bundle
    assert again.read_bytes() == bundle.read_bytes()


def test_running_one_imports_no_generator(bundle, device):
    script = f"""
import sys, numpy, gemmary
ones = numpy.ones((8, 8), "f2")
assert gemmary.load({str(bundle)!r}, device={device!r})["op"](ones, ones.T)[0, 0] == 8
print(sorted({{"jinja2", "ruamel", "mkdocs", "pydantic", "torch"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "generator")
    assert printed == b"[]\n"


def test_another_card_is_told_what_to_build(bundle):
    operation = gemmary.load(bundle, device="emulator:sm_86")["op"]
    assert operation.can_implement(A, B) is gemmary.Status.ARCH_MISMATCH
    with pytest.raises(gemmary.OperandError, match="Build with --arch sm_86"):
        operation(A, B)


def test_damage_is_named(bundle):
    rewrite(bundle, lambda name, data: data + b"!" if name.endswith(".cubin") else data)
    with pytest.raises(gemmary.BundleError, match="does not match its checksum"):
        Bundle(bundle).cubin(source_of(TINY).kernels("op", None)[0].name, ["sm_90a"])
    bundle.write_bytes(bundle.read_bytes()[:1000])
    with pytest.raises(gemmary.BundleError, match="damaged"):
        gemmary.load(bundle)
    with pytest.raises(gemmary.BundleError, match="No such file"):
        gemmary.load(bundle.with_name("absent.zip"))


def test_a_newer_format_is_refused(bundle):
    rewrite(bundle, lambda name, data: json.dumps({"format": 2}) if name == "index.json" else data)
    with pytest.raises(gemmary.BundleError, match="Upgrade gemmary"):
        gemmary.load(bundle)
