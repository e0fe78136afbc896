import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import gemmary
from gemmary.building import build
from gemmary.loading import open_bundle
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
    assert list(open_bundle(bundle).manifests) == ["0/ops.yaml"]


def test_running_one_imports_no_generator(bundle, device):
    script = f"""
import sys, numpy, gemmary
ones = numpy.ones((8, 8), "f2")
assert gemmary.load({str(bundle)!r}, device={device!r})["op"](ones, ones.T)[0, 0] == 8
print(sorted({{"jinja2", "yaml", "mkdocs", "pydantic", "torch"}} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "generator")
    assert printed == b"[]\n"


def test_another_card_is_told_what_to_build(bundle):
    operation = gemmary.load(bundle, device="emulator:sm_86")["op"]
    assert operation.can_implement(A, B) is gemmary.Status.ARCH_MISMATCH
    with pytest.raises(gemmary.OperandError, match="Build with --arch sm_86"):
        operation(A, B)


@pytest.mark.parametrize("member", [".cubin", "index.json", ".cuh", "tuning.json"])
def test_an_altered_member_is_named_on_loading(bundle, member):
    rewrite(bundle, lambda name, data: data + b" " if name.endswith(member) else data)
    with pytest.raises(gemmary.BundleError, match=f"{member} does not match its checksum"):
        gemmary.load(bundle)


def test_compressing_it_afresh_is_no_alteration(bundle):
    rewrite(bundle, lambda name, data: data)
    assert list(gemmary.load(bundle)) == ["op"]


def test_a_flipped_bit_is_refused_or_changes_nothing(bundle):
    whole, intact = bundle.read_bytes(), open_bundle(bundle)
    name, refused = intact.kernels("op", None)[0].name, 0
    for place in range(0, len(whole), len(whole) // 150):
        bundle.write_bytes(whole[:place] + bytes([whole[place] ^ 8]) + whole[place + 1 :])
        try:
            opened = open_bundle(bundle)
        except gemmary.BundleError:
            refused += 1
        else:
            assert opened.cubin(name, ["sm_90a"]) == intact.cubin(name, ["sm_90a"])
    assert refused > 120


def test_a_short_or_absent_file_is_named(bundle):
    bundle.write_bytes(bundle.read_bytes()[:1000])
    with pytest.raises(gemmary.BundleError, match="damaged"):
        gemmary.load(bundle)
    with pytest.raises(gemmary.BundleError, match="No such file"):
        gemmary.load(bundle.with_name("absent.zip"))


def test_a_newer_format_is_refused(bundle):
    rewrite(bundle, lambda name, data: json.dumps({"format": 3}) if name == "index.json" else data)
    with pytest.raises(gemmary.BundleError, match="Upgrade gemmary"):
        gemmary.load(bundle)
