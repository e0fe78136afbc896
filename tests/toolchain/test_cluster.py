"""`build --scheduler`, with a real Dask scheduler and workers on loopback."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support import ROOT, finishing, free_port, manifest_of, wait_until

distributed = pytest.importorskip("distributed")

MANIFEST = manifest_of(
    "{element: f32, kernels: [{tile: 16x16x8, op_class: simt, stages: [2, 3, 4, 5]}]}"
)
ANOTHER_COMPILER = (
    "import gemmary.toolchain.nvcc as nvcc; nvcc.version_of = lambda tool: 'Build cuda_12.1'"
)


@pytest.fixture
def cluster(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:

        def dask(*arguments):
            # Each has a folder of its own, and so sees neither the manifest nor the cache.
            home = tmp_path / f"node{len(list(tmp_path.glob('node*')))}"
            home.mkdir()
            own = {"TMPDIR": home, "GEMMARY_CACHE_DIR": home, "PYTHONPATH": ROOT / "generator"}
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                "--host=127.0.0.1",
                "--no-dashboard",
            ]
            command += ["--dashboard-address=127.0.0.1:0"]
            environment = os.environ | {name: str(path) for name, path in own.items()}
            return stack.enter_context(finishing(command, cwd=home, env=environment))

        dask("scheduler", f"--port={address.rpartition(':')[2]}")
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))

        def add_worker(name, *options):
            worker = dask(
                "worker", address, "--no-nanny", "--nthreads=1", f"--name={name}", *options
            )
            wait_until(
                lambda: name in {w["name"] for w in client.scheduler_info()["workers"].values()}
            )
            return worker

        yield address, client, add_worker


def test_a_worker_may_die_and_the_bundle_is_the_same(cluster, cli, write, tmp_path, monkeypatch):
    address, client, add_worker = cluster
    doomed, _ = add_worker("doomed"), add_worker("other")
    assert cli("build", write(MANIFEST), "--out", tmp_path / "local")[0] == 0

    def kill_in_the_middle():
        wait_until(lambda: any((tmp_path / "cache").glob("[0-9a-f]*")))
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        doomed.kill()
        return len(busy)

    monkeypatch.setenv("GEMMARY_CACHE_DIR", str(tmp_path / "cache"))
    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_in_the_middle)
        status, said = cli("build", write(MANIFEST), "--out", tmp_path, "--scheduler", address)
    assert (status, killer.result()) == (0, 2) and "10 compiled" in said
    assert (tmp_path / "kernels.zip").read_bytes() == (tmp_path / "local/kernels.zip").read_bytes()


def test_a_worker_with_another_compiler_is_refused(cluster, cli, write, tmp_path, empty_cache):
    address, _, add_worker = cluster
    add_worker("old", "--preload", write(ANOTHER_COMPILER, "old_compiler.py"))
    options = (
        "build",
        write(MANIFEST),
        "--out",
        tmp_path,
        "--kernels=*rrr*_s2_*",
        "--scheduler",
        address,
    )
    status, said = cli(*options)
    assert status == 1 and "is refused: its compiler version is nvcc Build cuda_12.1" in said
    add_worker("new")
    status, said = cli(*options)
    assert status == 0 and "is refused" in said and "3 compiled" in said
