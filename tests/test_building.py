"""Builds as a user runs them: again and again, at once, and with things going wrong."""

import os
import resource
import signal
import subprocess
import sys
import zipfile

import pytest

import gemmary
from gemmary.codegen.headers import read_headers
from support import ROOT, finishing, wait_until

KERNEL = "layout_b: col, kernels: [{tile: 16x16x8, op_class: simt, stages: 2}]"
TWO = f"""\
operations:
  first: {{summary: One., element: f32, epilogue: {{d: acc + 1}}, {KERNEL}}}
  second: {{element: f32, epilogue: {{d: acc + 2}}, {KERNEL}}}
"""
MANY = TWO.replace("stages: 2", "stages: [2, 3, 4]")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def build(cli, write, out):
    return lambda text, *options: cli("build", write(text), "--out", out, *options)


@pytest.fixture
def start(write, out):
    def start(text, *options, **keywords):
        command = [sys.executable, "-m", "gemmary", "build", write(text), "--out", out, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return finishing(command, cwd=ROOT / "generator", **pipes, **keywords)

    return start


def test_only_what_changed_is_compiled_or_kept(build, out, empty_cache):
    assert "4 compiled" in build(TWO)[1]
    assert "0 compiled" in build("# A comment.\n" + TWO.replace("One.", "Another."))[1]
    assert "1 compiled" in build(TWO.replace("acc + 2", "acc + 3"))[1]

    (generated,) = out.glob("src/second*")
    mine = [out / "notes.txt", out / "src/mine.cu", out / "src/copy.cu"]
    for path, text in zip(mine, ["notes", "// mine", generated.read_text()], strict=True):
        path.write_text(text)
    assert "0 compiled" in build(TWO[: TWO.index("  second")])[1]
    names = zipfile.ZipFile(out / "kernels.zip").namelist()
    assert not generated.exists() and not any("second" in name for name in names)
    assert all(path.exists() for path in mine)


def test_a_file_of_the_users_is_not_overwritten(build, out):
    build(TWO)
    for path in (next(out.glob("src/first*")), out / "kernels.zip"):
        path.write_text("mine")
        status, said = build(TWO)
        assert (status, path.read_text()) == (1, "mine") and f"did not write {path}" in said
        path.unlink()


def test_a_damaged_bundle_is_built_again(build, out):
    build(TWO)
    whole = (out / "kernels.zip").read_bytes()
    for damaged in (whole[:500], whole[:500] + b"!" + whole[501:]):
        (out / "kernels.zip").write_bytes(damaged)
        assert build(TWO)[0] == 0 and (out / "kernels.zip").read_bytes() == whole


def test_the_bytes_depend_on_no_folder_job_count_or_order(cli, tmp_path, monkeypatch):
    def bundle(folder, *options, reverse=False):
        (folder := tmp_path / folder).mkdir(parents=True)
        monkeypatch.setenv("GEMMARY_CACHE_DIR", str(folder / "cache"))
        monkeypatch.chdir(folder)
        heading, *lines = TWO.splitlines()
        for name, line in zip("ab", lines, strict=True):
            (folder / f"{name}.yaml").write_text(f"{heading}\n{line}\n")
        names = ["b.yaml", folder / "a.yaml"] if reverse else ["a.yaml", "b.yaml"]
        assert cli("build", *names, *options)[0] == 0
        return (folder / "build/kernels.zip").read_bytes()

    first = bundle("here", "--jobs=1", "--arch=sm_80,sm_90a")
    assert first == bundle("some where/else", "--jobs=3", "--arch=sm_90a,sm_80", reverse=True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_harms_nothing_and_resumes(stop, build, start, out, empty_cache):
    build(TWO)
    good = (out / "kernels.zip").read_bytes()
    with start(MANY, "--jobs=1", start_new_session=True) as process:
        wait_until(lambda: len(list(empty_cache.glob("[0-9a-f]*"))) > 4)
        os.killpg(process.pid, stop)
        assert "Traceback" not in process.communicate()[0] and process.returncode
    assert (out / "kernels.zip").read_bytes() == good
    (out / ".gemmary-draft-abandoned").write_text("half")
    status, said = build(MANY)
    assert status == 0 and "8 cubins" in said and "4 compiled" not in said
    assert sorted(path.name for path in out.iterdir()) == ["kernels.zip", "src"]


def test_a_full_disk_leaves_the_last_bundle(build, start, out):
    build(MANY)
    build(TWO)
    good = (out / "kernels.zip").read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2,) * 2)

    with start(MANY, preexec_fn=limit_files) as process:
        assert "Cannot write" in process.communicate()[0] and process.returncode == 1
    assert (out / "kernels.zip").read_bytes() == good
    assert sorted(path.name for path in out.iterdir()) == ["kernels.zip", "src"]


def test_a_compiler_error_names_the_operation_and_its_line(build, out, monkeypatch):
    build(TWO)
    good = (out / "kernels.zip").read_bytes()
    broken = read_headers()["epilogue/functions.cuh"].replace("x < 0 ? T(0) : x", "x.oops")
    monkeypatch.setitem(read_headers(), "epilogue/functions.cuh", broken)
    status, said = build(TWO.replace("acc + 2", "relu(acc)"))
    assert status == 1 and "ops.yaml:3: operation second: nvcc could not compile" in said
    assert (out / "kernels.zip").read_bytes() == good


def test_concurrent_builds_share_a_folder_and_an_empty_cache(start, write, out, empty_cache):
    script = "import sys; from gemmary.cli.main import main; main(sys.argv[1:])"
    manifests = [write(TWO, "two.yaml"), write(TWO[: TWO.index("  second")], "one.yaml")]
    builds = [
        subprocess.Popen(
            [sys.executable, "-c", script, "build", manifests[i % 2], "--out", out / str(i // 6)],
            cwd=ROOT / "generator",
        )
        for i in range(8)
    ]
    assert [build.wait() for build in builds] == [0] * 8
    for folder in out.iterdir():
        operations = set(gemmary.load(folder / "kernels.zip"))
        assert {path.name.partition("__")[0] for path in folder.glob("src/*__*")} == operations


def test_watch_builds_on_each_save_and_outlives_a_mistake(start, write, out):
    with start(TWO, "--watch", env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:

        def next_round():
            return "".join(iter(process.stdout.readline, "Watching for changes. Ctrl-C stops.\n"))

        assert "4 cubins" in next_round()
        write(TWO.replace("f32", "f23"))
        assert "Try f32" in next_round()
        write(TWO.replace("second", "other"))
        assert "4 cubins" in next_round()
    assert list(gemmary.load(out / "kernels.zip")) == ["first", "other"]
