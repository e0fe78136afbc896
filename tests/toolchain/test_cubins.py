import os

import pytest

from gemmary import BuildError
from gemmary.toolchain import cache
from gemmary.toolchain.cubins import compile_cubin
from gemmary.toolchain.nvcc import Nvcc
from gemmary.toolchain.unit import Unit
from support import TINY, source_of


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


def test_hidden_flags_do_not_reach_the_compiler(empty_cache, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--no-such-flag")
    assert compile_cubin(Nvcc(), tiny_unit(), "sm_90a").image


def test_the_cache_drops_what_was_used_longest_ago(empty_cache, monkeypatch, cli):
    monkeypatch.setenv("GEMMARY_CACHE_MB", "1")
    keys = [cache.content_key(number) for number in range(5)]
    for age, key in enumerate(keys):
        cache.store(key, bytes(300_000))
        os.utime(empty_cache / key, (age, age))
        assert cache.fetch(keys[0])
    assert [bool(cache.fetch(key)) for key in keys] == [True, False, False, True, True]

    (empty_cache / "notes.txt").write_text("mine")
    assert "3 files, 0.9 MB of 1" in cli("cache")[1]
    assert "0 files" in cli("cache", "--clear")[1]
    assert [path.name for path in empty_cache.iterdir()] == ["notes.txt"]
