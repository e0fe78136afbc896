import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from docs.test_manual import MANUAL, blocks_of, run_blocks
from export.c_library import STRICT, CLibrary, export
from export.stand_in import Uncompiled, build_driver
from gemmary.building import OnDemand, build, open_catalog
from gemmary.bundle.expressions import FUNCTIONS
from gemmary.export.c.expressions import Scope
from gemmary.loading import open_bundle
from gemmary.profiler.workload import Row
from support import ROOT, TINY, catalog_of, cuda_headers, library_of

FIXTURE = ROOT / "tests/fixtures/format1_broad/kernels.zip"
HERE = Path(__file__).parent


@pytest.fixture
def driver(tmp_path_factory):
    if not cuda_headers():
        pytest.skip("needs cuda.h")
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"TARGET": "sm_80", "STAND_IN_MAJOR": "8"}, marks=pytest.mark.exhaustive),
        pytest.param({"STOCK": "1", "SEEDS": "100"}, marks=pytest.mark.exhaustive),
    ],
    ids=["Hopper", "Ampere", "stock"],
)
@pytest.mark.slow
def test_on_a_stand_in_for_the_driver(settings, driver):
    command = [sys.executable, "-m", "pytest", "-q", HERE / "on_stand_in.py"]
    command += ["-k", "python and not xla"] if settings else []
    done = subprocess.run(
        command, env=os.environ | driver | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_manuals_program_runs_on_the_emulator(driver, tmp_path, monkeypatch):
    compiler = f"{sys.executable} {HERE / 'stand_in.py'} build/kernels.zip"
    for name, value in (driver | {"STAND_IN_COMPILER": compiler}).items():
        monkeypatch.setenv(name, value)
    blocks = blocks_of(MANUAL / "exporting.md")
    wanted = [x for x in blocks if x.language != "python" and "--to wheel" not in x.text]
    assert wanted[-1].language == "text"
    run_blocks(wanted, tmp_path, monkeypatch)


def compile_as(language, folder, *files):
    command = ["g++", "-xc++"] if "++" in language else ["gcc"]
    subprocess.run([*command, f"-std={language}", *STRICT, "-c", *files], cwd=folder, check=True)


HOSTILE = r"""
operations:
  create: &tiny
    element: f16
    layout_b: col
    kernels: [{tile: 64x64x64, stages: 3}]
  create_: *tiny
  op_workspace_size: *tiny
  op: *tiny
  op_arguments: *tiny
  library: *tiny
  int:
    <<: *tiny
    summary: "*/ #error \"é\" ??/\n#error a line \\"
    epilogue:
      inputs: {int: per_row, errno: scalar, "NULL": per_column, m: matrix, linux: scalar,
               tile_rows: scalar, x: per_row}
      d: acc * int + errno + NULL + m + linux + tile_rows + x
      outputs: {default: row_sum(acc), EOF: acc}
"""
USER = """
#include <complex.h>
#include <errno.h>
#include <stdio.h>
#include "kernels.h"
#include "other.h"
int main(void) { return sizeof(kernels_int_arguments) != sizeof(other_int_arguments); }
"""


@pytest.mark.parametrize("language", ["c99", "c++11", "c++20"])
def test_no_name_or_summary_breaks_the_c_and_two_exports_make_one_program(language, tmp_path):
    source = Uncompiled(catalog_of(HOSTILE))
    assert export(source, [], tmp_path) == export(source, [], tmp_path, "other") == []
    (tmp_path / "user.c").write_text(USER)
    compile_as(language, tmp_path, "kernels.c", "other.c", "user.c")
    subprocess.run(["ld", "-r", "kernels.o", "other.o", "user.o"], cwd=tmp_path, check=True)
    header = (tmp_path / "kernels.h").read_text()
    names = re.findall(r"^\} kernels_(\w+)_arguments;", header, re.MULTILINE)
    assert names == [
        "create_",
        "create__",
        "op_workspace_size",
        "op_",
        "op_arguments",
        "library_",
        "int",
    ]


def test_only_making_a_library_allocates_and_only_the_driver_is_needed(tmp_path):
    export(Uncompiled(catalog_of(f"operations:\n  op: {TINY}")), [], tmp_path)
    compile_as("c99", tmp_path, "kernels.c")
    listing = subprocess.check_output(["objdump", "-dr", "kernels.o"], cwd=tmp_path, text=True)
    bodies = dict(re.findall(r"<(\w+)>:\n(.*?)(?:\n\n|$)", listing, re.DOTALL))
    assert {x for x in bodies if "alloc" in bodies[x]} == {"kernels_create", "load_programs"}
    needed = subprocess.check_output(["nm", "-uj", "kernels.o"], cwd=tmp_path, text=True).split()
    others = {each for each in needed if not re.match("cu[A-Z]|_", each)}
    assert others <= {"calloc", "free", "memcpy", "memset", "vsnprintf"}


EXPRESSIONS = [
    "m // n + m % n * 100",
    "-m % 8 - -n // 3",
    "m and n or k",
    "(m or n or 7) * (0 or k) + (not m) + (1 and n)",
    "m if m < n <= k else n if not k else 3",
    "min(m, n, k) + max(m, 1) * abs(n)",
    "ceil_div(m, n) * round_up(k, abs(n))",
    "isqrt(abs(m) * 1000003) + divisor_shift(abs(n)) + divisor_multiplier(abs(n) * 65537)",
    "k and m // k or 0",
]


def test_expressions_mean_in_c_what_they_do_in_python(tmp_path):
    scope, header = (
        Scope({x: x for x in "mnk"}, {}),
        ROOT / "generator/gemmary/export/c/arithmetic.h",
    )
    lines = ["#include <stdint.h>", header.read_text()]
    for i, each in enumerate(EXPRESSIONS):
        lines.append(
            f"int64_t f{i}(int64_t m, int64_t n, int64_t k) {{ return {scope.value(each)}; }}"
        )
    (tmp_path / "f.c").write_text("\n".join(lines))
    subprocess.run(["gcc", "-shared", "-fPIC", "f.c", "-o", "f.so"], cwd=tmp_path, check=True)
    compiled = ctypes.CDLL(tmp_path / "f.so")
    for m, n, k in np.random.default_rng(0).integers(-9, 10, (300, 3)).tolist():
        values = {"m": m, "n": n or 1, "k": k}
        for i, each in enumerate(EXPRESSIONS):
            (function := compiled[f"f{i}"]).restype = ctypes.c_int64
            assert function(*map(ctypes.c_int64, values.values())) == eval(each, FUNCTIONS | values)


def test_a_bundle_of_the_first_release_exports_and_names_what_it_cannot(cli, tmp_path):
    workload = FIXTURE.with_name("workload.csv")
    status, said = cli("export", FIXTURE, "--to", "c", "--workload", workload, "--out", tmp_path)
    assert status == 0
    compile_as("c99", tmp_path, "kernels.c")
    header, left_out = (
        (tmp_path / "kernels.h").read_text(),
        re.findall(r"^(\w+).* cannot be", said, re.M),
    )
    assert left_out and "packed into bytes" in said and "interleaved" in said
    for name in open_bundle(FIXTURE).signatures:
        assert f" kernels_{name}" in header or name in left_out


def test_a_workload_that_names_nothing_or_a_file_of_the_users_stops_it(cli, write, tmp_path):
    def run(*arguments):
        return cli("export", FIXTURE, "--to", "c", "--out", tmp_path / "c", *arguments)

    status, said = run("--workload", write("operation,m,n,k\nabsent,8,8,8\n", "layers.csv"))
    assert status == 2 and "absent, which is not among" in said and not (tmp_path / "c").exists()
    (tmp_path / "c").mkdir()
    (tmp_path / "c/kernels.c").write_text("mine")
    status, said = run()
    assert status == 1 and "did not write" in said
    assert [each.read_text() for each in (tmp_path / "c").iterdir()] == ["mine"]


def test_rows_that_cannot_be_served_are_named_and_the_rest_are_followed(tmp_path):
    tiles = "[{tile: 64x64x64, stages: 3}, {tile: 128x256x64}]"
    source = Uncompiled(catalog_of(f"operations:\n  op: {{element: f16, kernels: {tiles}}}"))
    rows = [Row(8, 64, 64, operation="op"), Row(8, 64, 64, operation="opp")]
    rows.append(Row(9, 64, 6400, operation="op", split_k_slices=4))
    missing, refused = export(source, rows, tmp_path)
    assert "Try op" in missing and "at 9x64x6400" in refused and "4 slices" in refused
    text = (tmp_path / "kernels.c").read_text()
    assert "_64x64x64_" in text and "_128x256x64_" not in text


@pytest.mark.gpu
def test_on_a_gpu_it_gives_pythons_bits_from_threads_and_in_a_graph(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    import torch

    catalog = open_catalog([], ["sm_90a"])
    bundle = open_bundle(
        build(OnDemand(catalog), ["sm_90a"], tmp_path, "bias_gelu__f16_*_rcr_*").bundle
    )
    rows = [Row(m, 1000, 4104, operation="bias_gelu") for m in (1, 77, 2500)]
    export(bundle, rows, tmp_path)
    c, operation = CLibrary(tmp_path, ["-O2"]), library_of(bundle, "cuda")["bias_gelu"]
    x, w, bias = (torch.randn(x, device="cuda").half() for x in ((2500, 4104), (1000, 4104), 1000))
    assert c.create() == 0, c.last_error

    def call(m, stream):
        with torch.cuda.stream(stream):
            d = x.new_empty(m, 1000)
            members = {"m": m, "n": 1000, "k": 4104, "batch": 1, "in_bias": (bias.data_ptr(), 0)}
            for name, array in (("a", x), ("b", w.T), ("d", d)):
                members[name] = array.data_ptr(), *array.stride(), 0
            _, size = c.workspace_size("kernels_bias_gelu", members)
            workspace = x.new_empty(size, dtype=torch.uint8)
            status = c.call(
                "kernels_bias_gelu", members, workspace.data_ptr(), size, stream.cuda_stream
            )
        assert status == 0, c.last_error
        return d

    sizes, streams = [1, 77, 2500, 5, 333, 1500], [torch.cuda.Stream() for _ in range(6)]
    torch.cuda.synchronize()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(call, sizes, streams))
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = call(77, torch.cuda.current_stream())
    graph.replay()
    for m, d in zip([*sizes, 77], [*results, captured], strict=True):
        expected = operation(x[:m], w.T, bias=bias)
        torch.testing.assert_close(d, expected, rtol=2e-3, atol=2e-3)
        assert m not in sizes[:3] or torch.equal(d, expected)
