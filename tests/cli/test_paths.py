"""Files with awkward names, in awkward places, or of the wrong kind."""

import errno
import os
import shutil

import pytest

import gemmary
from gemmary.loading import open_bundle
from gemmary.toolchain.cache import cache_folder
from support import ROOT, TINY, manifest_of

STORED = ROOT / "tests/fixtures/format1"
NOT_UTF8 = os.fsdecode(b"caf\xe9")


def test_names_need_not_be_utf8(cli, write, tmp_path, monkeypatch):
    (folder := tmp_path / NOT_UTF8).mkdir()
    manifest = write(manifest_of(TINY), f"{NOT_UTF8}/{NOT_UTF8}\U0001f600.yaml")
    bundle, results = folder / "kernels.zip", folder / "results.csv"
    monkeypatch.setattr("sys.argv", ["gemmary", str(manifest)])
    for command in (
        ["init", folder / "starter.yaml"],
        ["check", manifest],
        ["build", manifest, "--arch=sm_90a", "--out", folder],
        ["list", bundle],
        ["profile", manifest, "--m=8", "--n=8", "--k=8", "--device=emulator", "--output", results],
        ["docs", manifest, "--bundle", bundle, "--measurements", results, "--out", folder / "site"],
    ):
        assert cli(*command)[0] == 0, command
    assert list(open_bundle(bundle).manifests) == ["0/caf\\udce9\U0001f600.yaml"]
    for written in (results, folder / "site/files/0.html"):
        assert "caf\\udce9\U0001f600.yaml" in written.read_text()


def test_a_tilde_is_the_home_folder(cli, tmp_path, monkeypatch):
    shutil.copytree(STORED, home := tmp_path / "home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GEMMARY_CACHE_DIR", "~/gc")
    monkeypatch.chdir(tmp_path)
    assert cache_folder() == home / "gc"
    for name in ("~/kernels.zip", "~/ops.yaml"):
        assert "layer" in gemmary.load(name, device="emulator", tuning="~/tuning.json")
        assert cli("list", name)[0] == 0
    assert cli("init", "~/new.yaml")[0] == 0 and (home / "new.yaml").exists()
    assert f"{home} holds files" in cli("docs", "~/new.yaml", "--out=~")[1]
    assert cli("init", "~draft.yaml")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "~draft.yaml"]


@pytest.mark.parametrize("name", ["kernels.zip", "kernels"])
def test_a_bundle_in_the_wrong_place_is_called_one(name, cli, tmp_path):
    bundle, manifest = shutil.copy(STORED / "kernels.zip", tmp_path / name), STORED / "ops.yaml"
    assert "layer" in gemmary.load(bundle, device="emulator") and cli("list", bundle)[0] == 0
    with pytest.raises(gemmary.ManifestError, match="is a bundle"):
        gemmary.load(bundle, STORED / "kernels.zip", device="emulator")
    for command in (
        *([each, bundle] for each in ("check", "build", "docs", "profile")),
        ["list", manifest, bundle],
        ["tune", manifest, "--workload", bundle],
        ["build", manifest, "--tuning", bundle],
        ["docs", manifest, "--measurements", bundle],
    ):
        status, said = cli(*command)
        assert (status, said.count("\n")) == (2, 1) and "is a bundle" in said, command


def test_a_link_to_itself_is_named(cli, tmp_path):
    (link := tmp_path / "ops.yaml").symlink_to(link)
    status, said = cli("check", link)
    assert status == 2 and "symbolic links" in said


def test_out_is_not_blamed_for_another_folder(cli, write, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("gemmary.building.OnDemand.compile", fail)
    status, said = cli("build", write(manifest_of(TINY)), "--out", tmp_path)
    assert status == 1 and "No space left" in said and str(tmp_path) not in said
