"""nvcc, on hosts whose headers, compiler or folders are not the usual ones."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from gemmary import BuildError
from gemmary.toolchain import nvcc
from gemmary.toolchain.nvcc import Nvcc
from gemmary.toolchain.unit import MAIN, Unit, read_cubin
from support import TINY, manifest_of, source_of

EVERY_FUNCTION = " + ".join(
    f"{name}(acc)"
    for name in ("abs", "erf", "exp", "log", "round", "rsqrt", "sigmoid", "sqrt", "tanh")
)
SMALL = "layout_b: col, kernels: [{op_class: simt, tile: 32x32x8, split_k: serial}]"
TRIAL = Unit("a trial", {MAIN: 'extern "C" __global__ void trial(float* x) { *x = rsqrtf(*x); }'})


def unit_of(operation):
    source = source_of(operation)
    return source.unit(source.kernels("op", None)[0].name)


def cubin_of(unit):
    return Nvcc().compile(unit, "sm_90a")[0]


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_the_hosts_headers_and_version_do_not_matter(tmp_path, monkeypatch):
    expected = cubin_of(unit_of(TINY))
    # glibc 2.42's declaration, which clashes with CUDA 13.0's.
    (tmp_path / "math.h").write_text(
        '#include_next <math.h>\nextern "C" double rsqrt(double) noexcept;\n'
    )
    monkeypatch.setenv("CXX", f"g++ -I{tmp_path} -U__GNUC__ -D__GNUC__=16")
    assert cubin_of(unit_of(TINY)) == expected


@pytest.mark.parametrize(
    ("element", "d"), [("f32", EVERY_FUNCTION), ("f64", EVERY_FUNCTION), ("c128", "abs(acc)")]
)
def test_our_built_ins_give_the_toolkits_instructions(element, d):
    epilogue = f"{{d: {d}, outputs: {{sums: row_sum(acc)}}}}"
    command = [Nvcc()._path, "-ptx", "-std=c++17", "-I.", "-arch=compute_90", MAIN]

    def opcodes():
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if re.search("unsupported GNU version|exception specification", done.stderr):
            pytest.skip("the toolkit's header does not compile on this host")
        assert done.returncode == 0, done.stderr
        found = re.findall(r"^\s+([a-z][\w.]+)", (folder / "kernel.ptx").read_text(), re.M)
        # Toolkits differ among themselves in how they halve an f64 for a shuffle.
        return Counter(each for each in found if not re.match(r"mov|bfi|shr.u64|cvt.u..\.u", each))

    with unit_of(f"{{element: {element}, epilogue: {epilogue}, {SMALL}}}").unpacked() as folder:
        theirs = opcodes()
        shutil.copy(Path(nvcc.__file__).with_name("cuda_runtime.h"), folder)
        assert opcodes() == theirs


@pytest.mark.parametrize("name", ["cxx", "a b/cxx", "$(touch ran)/cxx"])
def test_cxx_names_the_host_compiler(name, tmp_path, monkeypatch):
    compiler = script(tmp_path / name, f'echo "$@" >> {tmp_path}/calls; exec g++ "$@"')
    monkeypatch.setenv("CXX", str(compiler))
    assert cubin_of(TRIAL).startswith(b"\x7fELF")
    assert MAIN in (tmp_path / "calls").read_text()


def test_cxx_may_start_with_a_launcher(tmp_path, monkeypatch):
    launcher = script(tmp_path / "launch", f'echo "$@" >> {tmp_path}/calls; exec "$@"')
    monkeypatch.setenv("CXX", f"{launcher} g++")
    assert cubin_of(TRIAL).startswith(b"\x7fELF")
    assert re.search(rf"^g\+\+ .*{MAIN}", (tmp_path / "calls").read_text(), re.M)


@pytest.mark.parametrize(
    ("cxx", "cause"),
    [("g+++", r"needs g\+\+\+.*set CXX"), ("'g++", "CXX is"), ("false", "false does not run")],
)
def test_a_cxx_that_cannot_work_is_named(cxx, cause, monkeypatch):
    monkeypatch.setenv("CXX", cxx)
    with pytest.raises(BuildError, match=cause):
        cubin_of(TRIAL)


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    def move_to(name):
        (folder := tmp_path / name).mkdir()
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(tempfile, "tempdir", None)
        return folder

    return move_to


def test_tmpdir_may_hold_what_is_harmless_in_quotes(temporary_folder):
    folder = temporary_folder("it's (a); b & é")
    assert cubin_of(TRIAL).startswith(b"\x7fELF")
    assert not list(folder.iterdir())


@pytest.mark.parametrize("name", ["$(echo x)", "`echo x`", 'a"b'])
def test_tmpdir_does_not_reach_a_shell(name, temporary_folder):
    temporary_folder(name)
    with pytest.raises(BuildError, match=r"shell\. Set TMPDIR"):
        cubin_of(TRIAL)


def test_nvccs_path_does_not_reach_a_shell(tmp_path, monkeypatch):
    path = script(tmp_path / "$(echo x)/nvcc", "exit 1")
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_binary_utility", lambda name: str(path))
    with pytest.raises(BuildError, match=r"nvcc's path.*shell"):
        cubin_of(TRIAL)


def test_a_full_tmpdir_is_blamed_and_not_out(cli, write, tmp_path, empty_cache, monkeypatch):
    unpack = Path.write_text

    def write_to_full_disk(path, *arguments, **keywords):
        return unpack(Path("/dev/full") if path.name == MAIN else path, *arguments, **keywords)

    monkeypatch.setattr(Path, "write_text", write_to_full_disk)
    status, said = cli("build", write(manifest_of(TINY)), "--out", tmp_path / "out")
    assert status == 1 and "No space left" in said and "TMPDIR" in said


@pytest.mark.parametrize(
    ("last_words", "free"), [("No space left on device", 10**9), ("Segmentation fault", 4096)]
)
def test_a_compiler_that_fills_tmpdir_is_explained(last_words, free, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=free))
    with pytest.raises(BuildError, match="set TMPDIR"):
        TRIAL.run([str(script(tmp_path / "cc", f"echo {last_words}; exit 1"))], tmp_path)


def test_a_cubin_that_was_cut_short_is_refused(write):
    image = cubin_of(TRIAL)
    assert read_cubin(write(image)) == image
    for length in (0, 100, len(image) - 1):
        with pytest.raises(BuildError, match="cut short"):
            read_cubin(write(image[:length]))
