"""The reference BLAS's own level-3 testers, from Debian's libblas-test, on the emulator."""

import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from gemmary.hardware.elements import ELEMENTS
from support import operation_of

TESTERS = next(Path("/usr/lib").glob("*/blas/xblat3s"), Path("absent")).parent
ELEMENT_OF = {"s": "f32", "d": "f64", "c": "c64", "z": "c128"}
WHOLE_GRID, REDUCED_GRID = [0, 1, 2, 3, 5, 9], [0, 1, 5]
TRIANGLES = {"L": "lower", "U": "upper"}
# HERK makes the diagonal real, unless it has nothing to do at all.
HERMITIAN = """epilogue: {
    let: {z: alpha * acc + beta * c, is_idle: real(beta) == 1 and (real(alpha) == 0 or k == 0)},
    d: 'where(row == column and not is_idle, real(z), z)'}, """

pytestmark = pytest.mark.skipif(
    not (TESTERS / "xblat3s").exists() and "CI" not in os.environ, reason="apt install libblas-test"
)


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("blas") / "shim.so"
    source = Path(__file__).with_name("shim.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def gemm_for(element, math, trans_a, trans_b, uplo):
    transforms = {"a": trans_a, "b": trans_b} if ELEMENTS[element].part else {}
    fields = "".join(f"transform_{x}: conjugate, " for x, t in transforms.items() if t == "C")
    fields += f"math: {math}, "
    if uplo in TRIANGLES:
        fields += f"triangle: {TRIANGLES[uplo]}, " + HERMITIAN * ("C" in (trans_a, trans_b))
    kernels = "[{tile: 16x16x16, warp_tile: 16x16x16, stages: 2, alignment: 1}]"
    declaration = (
        f"{{element: {element}, {fields}layout_a: col, layout_d: col, kernels: {kernels}}}"
    )
    # That architecture's tiles of residues are the smallest, and so the quickest to emulate.
    return operation_of(declaration, "emulator", arch="sm_80" if math == "split" else "sm_90a")


def serve(connection, element, math, spoil):
    dtype, operations = ELEMENTS[element].dtype, {}

    def receive(leading, columns):
        data = bytearray(connection.read(leading * columns * dtype.itemsize))
        return np.frombuffer(data, dtype).reshape(columns, leading).T

    def factor(trans, leading, rows, columns):
        if trans == "N":
            return receive(leading, columns)[:rows]
        return receive(leading, rows)[:columns].T

    while header := connection.read(36):
        *codes, m, n, k, lda, ldb, ldc, uplo = struct.unpack("9i", header)
        trans = tuple(map(chr, [*codes, uplo]))
        alpha, beta = receive(2, 1).ravel()
        a, b, stored_c = factor(trans[0], lda, m, k), factor(trans[1], ldb, k, n), receive(ldc, n)
        if trans not in operations:
            operations[trans] = gemm_for(element, math, *trans)
        c = stored_c[:m]
        operations[trans](a, b, alpha=alpha * spoil, beta=beta, c=c, out=c)
        connection.write(stored_c.tobytes("F"))
        connection.flush()


def run_tester(letter, sizes, shim, folder, spoil=1, routine="GEMM", math="native"):
    """Returns its report, since it exits 0 whatever it finds."""
    settings = (TESTERS / f"{letter}blat3.in").read_text().splitlines()
    # Only that routine, and not its error exits.
    settings[6], settings[8], settings[9] = "F", str(len(sizes)), " ".join(map(str, sizes))
    settings[14:] = [line for line in settings[14:] if line[1:].startswith(routine)]
    (folder / "settings").write_text("\n".join(settings) + "\n")
    ours, theirs = socket.socketpair()
    environment = {"LD_PRELOAD": str(shim), "SHIM_SOCKET": str(theirs.fileno())}
    with theirs, (folder / "settings").open() as stdin:
        tester = subprocess.Popen(
            [TESTERS / f"xblat3{letter}"],
            stdin=stdin,
            cwd=folder,
            env=environment,
            pass_fds=[theirs.fileno()],
        )
    with tester, ours, ours.makefile("rwb") as connection:
        serve(connection, ELEMENT_OF[letter], math, spoil)
    return (folder / f"{letter}blat3.out").read_text()


@pytest.mark.parametrize(
    "sizes", [REDUCED_GRID, pytest.param(WHOLE_GRID, marks=pytest.mark.exhaustive)], ids=len
)
@pytest.mark.parametrize("letter", ELEMENT_OF)
def test_gemm_passes_the_computational_tests(letter, sizes, shim, tmp_path):
    report = run_tester(letter, sizes, shim, tmp_path)
    passed = (
        rf"{letter.upper()}GEMM +PASSED THE COMPUTATIONAL TESTS \( *{81 * len(sizes) ** 3} CALLS"
    )
    assert re.search(passed, report), report


@pytest.mark.parametrize(
    "sizes", [REDUCED_GRID, pytest.param(WHOLE_GRID, marks=pytest.mark.exhaustive)], ids=len
)
@pytest.mark.parametrize("name", ["SSYRK", "DSYRK", "CSYRK", "ZSYRK", "CHERK", "ZHERK"])
def test_a_triangle_passes_those_of_a_rank_k_update(name, sizes, shim, tmp_path):
    report = run_tester(name[0].lower(), sizes, shim, tmp_path, routine=name[1:])
    assert re.search(rf"{name} +PASSED THE COMPUTATIONAL TESTS", report), report


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes", [[0, 9], pytest.param([0, 1, 2, 9], marks=pytest.mark.exhaustive)], ids=len
)
@pytest.mark.parametrize("letter", "dz")
def test_so_does_split_when_it_takes_residues(letter, sizes, shim, tmp_path, always_residues):
    report = run_tester(letter, sizes, shim, tmp_path, math="split")
    assert re.search(rf"{letter.upper()}GEMM +PASSED THE COMPUTATIONAL TESTS", report), report


def test_a_slightly_wrong_product_would_fail(shim, tmp_path):
    report = run_tester("s", [5], shim, tmp_path, spoil=1 + 1e-5)
    assert "SUSPECT" in report and "PASSED" not in report
