"""Grouped problems: their sizes, and the checking of their results."""

import numpy as np
import pytest

from gemmary.building import OnDemand, open_catalog
from gemmary.profiler.groups import expert_ids, group_sizes
from gemmary.profiler.session import Session
from gemmary.profiler.verification import verify
from gemmary.profiler.workload import ROUTINGS, Row

ROWS = {
    "rows": Row(90, 24, 40, 6, operation="grouped_gemm", cuts="rows", routing="skewed"),
    "k": Row(24, 40, 90, 6, operation="grouped_gemm", cuts="k", routing="skewed"),
    "int4": Row(90, 24, 160, 6, operation="grouped_int4", top_k="2"),
}


def session_on(device):
    return Session(OnDemand(open_catalog([])), device)


@pytest.mark.parametrize("routing", ROUTINGS)
def test_a_token_takes_different_experts(routing):
    assert all(len({*ids}) == 3 for ids in expert_ids(50, 8, 3, routing))


def test_only_skewed_groups_are_uneven():
    even, skewed = (group_sizes(Row(800, 1, 1, 8, routing=each), "rows") for each in ROUTINGS)
    assert even == (100,) * 8
    assert sum(skewed) == 800 and max(skewed) > 4 * min(skewed)


@pytest.mark.parametrize("name", ROWS)
def test_a_right_result_passes(name):
    assert session_on("emulator").measure(ROWS[name]).disposition == "passed"


@pytest.mark.parametrize("name", ROWS)
def test_one_row_in_the_wrong_group_does_not(name):
    session, row = session_on("emulator"), ROWS[name]
    case, operation = session.case(row), session.library[row.operation]
    offsets = case.operands["offsets"] - np.array([0, 0, 1, 0, 0, 0], np.int32)
    plan = operation.plan(**case.arguments() | {"offsets": offsets})
    assert verify(case, plan.kernel, plan.run) > 1


@pytest.mark.parametrize(
    ("cells", "message"), [({"top_k": "7"}, "top_k is 7"), ({"routing": "zipf"}, "no routing zipf")]
)
def test_a_bad_routing_refuses_its_row(cells, message):
    row = Row(8, 8, 8, 6, operation="grouped_gemm", **cells)
    assert message in session_on("emulator").measure(row).refusal
