import subprocess
import sys

import pytest

from gemmary import BuildError
from gemmary.toolchain.cubins import compile_cubin
from gemmary.toolchain.nvcc import Nvcc
from gemmary.toolchain.unit import Unit
from support import ROOT, TINY, manifest_of, source_of


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMARY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def tiny_unit(header=None, right="", wrong=""):
    source = source_of(TINY)
    unit = source.unit(source.kernels("op", None)[0].name)
    if header:
        assert right in unit.files[header]
        return Unit(unit.name, {**unit.files, header: unit.files[header].replace(right, wrong)})
    return unit


def test_the_cache_goes_by_content_and_mends_itself(empty_cache):
    first = compile_cubin(Nvcc(), tiny_unit(), "sm_90a")
    again = compile_cubin(Nvcc(), tiny_unit(), "sm_90a")
    assert (first.was_cached, again.was_cached, again.image) == (False, True, first.image)

    (entry,) = empty_cache.iterdir()
    entry.write_bytes(b"")
    mended = compile_cubin(Nvcc(), tiny_unit(), "sm_90a")
    assert (mended.was_cached, mended.image) == (False, first.image)

    edited = tiny_unit("layout/coord.cuh", "#pragma once", "#pragma once\n")
    assert not compile_cubin(Nvcc(), edited, "sm_90a").was_cached


def test_serialised_wgmma_fails_the_build():
    wait = "arch::wgmma_wait<1>();"
    early_read = "arch::store_shared(Shared{0}, sums_[0][0]);"
    reads_early = tiny_unit("warp/warpgroup.cuh", wait, early_read + wait)
    with pytest.raises(BuildError, match=r"(?s)C75\d\d.*smaller tile"):
        compile_cubin(Nvcc(), reads_early, "sm_90a")


def test_a_compiler_error_names_the_kernel():
    with pytest.raises(BuildError, match=r"(?s)could not compile op__f16.*error"):
        compile_cubin(Nvcc(), tiny_unit("layout/coord.cuh", "s32 row", "s33 row"), "sm_90a")


def test_concurrent_builds_share_an_empty_cache(empty_cache, write, tmp_path):
    command = [
        sys.executable,
        "-m",
        "gemmary",
        "build",
        write(manifest_of(TINY)),
        "--out",
        tmp_path,
    ]
    builds = [subprocess.Popen(command, cwd=ROOT / "generator") for _ in range(8)]
    assert [build.wait() for build in builds] == [0] * 8
    assert len(list(empty_cache.iterdir())) == len(list((tmp_path / "src").iterdir()))
