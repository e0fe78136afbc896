"""One cache among threads and processes, and a cache that cannot be written."""

import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gemmary.toolchain import cache
from gemmary.toolchain.cubins import compile_cubins
from gemmary.toolchain.host import compile_for_host
from gemmary.toolchain.unit import MAIN, Unit
from support import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

FORKS = multiprocessing.get_context("fork")


class LoggingCompiler:
    def __init__(self, log, pause=lambda name: time.sleep(0.2)):
        self.log, self.pause = log, pause
        log.touch()

    def identity(self, target):
        return target

    def compile(self, unit, target):
        with self.log.open("a") as file:
            print(unit.name, file=file)
        self.pause(unit.name)
        return unit.name.encode(), "Used 8 registers, 0 bytes stack frame"

    def images(self, *names):
        work = [(Unit(name, {MAIN: name}), "sm_90a") for name in names]
        return [cubin.image for cubin in compile_cubins(self, work)]


@pytest.fixture
def unwritable_cache(write, monkeypatch):
    # Permissions would not stop root.
    monkeypatch.setenv("GEMMARY_CACHE_DIR", str(write("", "a file") / "cache"))


@pytest.mark.parametrize("kind", ["empty_cache", "unwritable_cache"])
def test_eight_threads_compile_once(kind, request, tmp_path, caplog):
    request.getfixturevalue(kind)
    compiler = LoggingCompiler(tmp_path / "log")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compiler.images, "x" * 8)) == [[b"x"]] * 8
    assert compiler.log.read_text() == "x\n"
    assert caplog.text.count("cannot be written") == (kind == "unwritable_cache")


def test_eight_processes_compile_once(empty_cache, tmp_path):
    compiler = LoggingCompiler(tmp_path / "log")
    processes = [FORKS.Process(target=compiler.images, args="xy") for _ in range(8)]
    for process in processes:
        process.start()
    wait_until(lambda: all(each.exitcode is not None for each in processes))
    assert {each.exitcode for each in processes} == {0}
    assert sorted(compiler.log.read_text().split()) == ["x", "y"]
    assert len(list(empty_cache.iterdir())) == 2


def test_the_emulators_machine_is_compiled_once(unwritable_cache, monkeypatch):
    def run(unit, command, folder):
        compiled.append(unit.name)
        time.sleep(0.1)
        (folder / "output").write_text(unit.name)

    def binary_of(name):
        return compile_for_host(name, name, {"emulator/machine.cpp": ""})

    compiled = []
    monkeypatch.setattr(Unit, "run", run)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(binary_of, "xy" * 4)) == [b"x", b"y"] * 4
    assert sorted(compiled) == ["the emulator", "x", "y"]


def test_a_compile_holds_up_no_other_unit_and_no_forked_child(empty_cache, tmp_path, monkeypatch):
    finish = threading.Event()
    stuck = LoggingCompiler(tmp_path / "stuck", lambda name: finish.wait())
    other = LoggingCompiler(tmp_path / "other", lambda name: None)
    with ThreadPoolExecutor(1) as pool:
        try:
            first = pool.submit(stuck.images, "x")
            wait_until(stuck.log.read_text)
            assert other.images("y") == [b"y"]
            # A holder that never finishes is waited for only so long.
            monkeypatch.setattr(cache, "_LONGEST_COMPILE_SECONDS", 0.1)
            (child := FORKS.Process(target=other.images, args="x", daemon=True)).start()
            wait_until(lambda: child.exitcode is not None)
        finally:
            finish.set()
    assert (first.result(), child.exitcode, other.log.read_text()) == ([b"x"], 0, "y\nx\n")


def test_the_flags_in_cxx_reach_the_emulators_compiler_and_its_key(empty_cache, monkeypatch):
    def binary_with(word):
        monkeypatch.setenv("CXX", f"g++ -DWORD={word}")
        source = 'extern "C" __attribute__((visibility("default"))) void WORD() {}'
        return compile_for_host("x", source, {"emulator/machine.cpp": ""})

    assert b"first_word" in binary_with("first_word") and b"other_word" in binary_with("other_word")


def test_a_forked_child_leaves_its_parents_compile_alone():
    script = """
import os, sys, threading
from gemmary.toolchain.unit import Unit

def compile():
    with Unit("x", {"x": "source"}).unpacked() as folder:
        unpacked.set()
        child_has_gone.wait()
        print((folder / "x").read_text())

unpacked, child_has_gone = threading.Event(), threading.Event()
threading.Thread(target=compile).start()
unpacked.wait()
if not os.fork():
    sys.exit()
os.wait()
child_has_gone.set()
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"source\n"
