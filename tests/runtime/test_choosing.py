import numpy as np
import pytest

import gemmary
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.operands.arguments import read_arguments

WEIGHTS = [(4096, 4096), (768, 14336), (28672, 1024)]


def checked_call(operation, a, b):
    table = gemmary.load(device="emulator:multiprocessors=132,limit=1e13")[operation]._table
    return check_call(table, read_arguments({"a": a, "b": b})[0])


def candidates_for(operation, n, k):
    call = checked_call(operation, np.empty((2, k), np.float16), np.empty((n, k), np.float16).T)
    return call.variant.candidates(call.problem)


@pytest.mark.parametrize(("n", "k"), WEIGHTS)
def test_weighing_only_a_pages_contenders_never_loses_the_cheapest(n, k):
    candidates = candidates_for("gemm", n, k)
    for m in range(1, 8192, 37):
        ways, cycles = candidates.estimates(m)
        assert candidates.cheapest(m) in candidates.choices(ways.of(cycles == cycles.min()))


@pytest.mark.parametrize(("n", "layout"), [(37, "col"), (3001, "row")])
def test_an_unaligned_b_is_repacked_along_k_only_if_it_is_narrower_than_a_tile(n, layout):
    a, b = np.empty((6000, 2048), np.float16), np.empty((2048, n), np.float16)
    kernel, transposed, *_ = checked_call("gemm", a, b).choose()
    assert (kernel.layout_b, transposed) == (layout, False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize(("side", "in_place"), [(501, True), (9001, False)])
def test_odd_sides_are_repacked_only_in_a_large_product(dtype, side, in_place):
    operation = "gemm_complex" if dtype is np.complex64 else "gemm"
    a, b = np.empty((side, 201), dtype), np.empty((201, side), dtype)
    kernel, *_ = checked_call(operation, a, b).choose()
    assert (kernel.alignment == 1) == in_place


@pytest.mark.parametrize("operation", ["gemm", "swiglu", "row_sum_of_squares"])
def test_a_fused_operation_has_the_reach_of_a_plain_one(operation):
    candidates = candidates_for(operation, 4096, 4096)
    tactics = {candidates.cheapest(m).kernel for m in range(1, 8192, 7)}
    assert {kernel.operands for kernel in tactics} == {"straight", "swapped"}
    assert len({kernel.tile for kernel in tactics}) > 4
