import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Status
from support import TINY, exact_product, fetch, operation_of, place, whole_numbers

SPLIT = TINY.replace("stages: 3", "stages: 3, split_k: parallel")
A, B = whole_numbers(24, 256), whole_numbers(40, 256).T


def test_the_lifecycle(device):
    operation = operation_of(SPLIT, device)
    a, b, out = (place(x, device) for x in (A.copy(), B, np.zeros((24, 40), np.float16)))
    assert operation.can_implement(a, b) is Status.SUCCESS
    plan = operation.plan(a, b, out=out, split_k_slices=4)
    assert not out.any()
    assert (plan.kernel, plan.workspace_size) == (operation.kernels[0], 4 * 24 * 40 * 4)
    assert "K is cut into 4 slices, by parallel split-K" in plan.explain()
    assert plan.run() is out

    other = whole_numbers(24, 256, seed=1)
    plan.update(a=place(other, device), alpha=2)
    np.testing.assert_array_equal(fetch(plan()), 2 * exact_product(other, B))


def test_with_no_out_each_run_has_its_own_result(device):
    a = A.copy()
    plan = operation_of(SPLIT, device).plan(a, B)
    first = plan.run()
    a *= -1
    np.testing.assert_array_equal(plan.run(), -first)
    np.testing.assert_array_equal(first, exact_product(A, B))


@pytest.mark.parametrize(
    "changes",
    [
        {"a": A[:8]},
        {"a": np.asfortranarray(A)},
        {"a": A.astype("f4")},
        {"a": np.zeros(A.size + 1, "f2")[1:].reshape(A.shape)},
        {"c": np.zeros((24, 40), "f2")},
        {"split_k_slices": 2},
        {"beta": 1},
        {"alpha": 1e39},
    ],
)
def test_a_refused_update_leaves_the_plan_as_it_was(changes):
    plan = operation_of(SPLIT, "emulator").plan(A, B)
    with pytest.raises(OperandError):
        plan.update(**changes)
    np.testing.assert_array_equal(plan.run(), exact_product(A, B))


@pytest.mark.parametrize(
    ("window", "status"),
    [
        (np.s_[: 2 * 24 * 40 * 4 - 1], Status.WORKSPACE_TOO_SMALL),
        (np.s_[4:], Status.MISALIGNED_OPERAND),
        (np.s_[::2], Status.INVALID_LAYOUT),
    ],
)
def test_a_bad_workspace_is_refused(window, status):
    workspace = np.zeros(10**5, np.uint8)[window]
    operation = operation_of(SPLIT, "emulator")
    assert operation.can_implement(A, B, split_k_slices=2, workspace=workspace) is status


def test_slices_need_a_kernel_that_has_them():
    with pytest.raises(OperandError, match="no kernel here that cuts K into 2 slices"):
        operation_of(TINY, "emulator")(A, B, split_k_slices=2)
    cluster = operation_of(SPLIT.replace("parallel", "cluster"), "emulator")
    deep = np.zeros((8, 1024), np.float16)
    with pytest.raises(OperandError, match="a cluster holds 8 at most"):
        cluster(deep, deep.T, split_k_slices=9)
    for slices in (0, -1, 2.0, "2"):
        assert cluster.can_implement(A, B, split_k_slices=slices) is Status.INVALID_PROBLEM


@pytest.mark.parametrize(
    ("m", "n", "k", "is_split"),
    [(4096, 4096, 4096, False), (64, 64, 262144, True), (256, 256, 32768, True)],
)
def test_the_cost_model_splits_only_where_tiles_are_few(m, n, k, is_split):
    operation = gemmary.load(device="emulator:limit=1e12")["gemm"]
    plan = operation.plan(np.empty((m, k), "f2"), np.empty((n, k), "f2").T)
    assert ("K is cut into" in plan.explain()) == is_split
