import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from gemmary.building import open_catalog
from gemmary.profiler.serving import STRATA, redrawn, token_side
from gemmary.profiler.workload import Row
from support import serving_rows


def tokens(rows, suite):
    return [getattr(row, token_side(row)) for row in rows if row.suite == suite]


@pytest.mark.parametrize("seed", [None, 0, -1, 2**70])
def test_every_layer_has_a_row_in_each_range(seed):
    rows, places = serving_rows(seed), defaultdict(list)
    assert list(Counter(row.suite for row in rows).values()) == [30, 50, 30, 40, 14]
    for row in rows:
        side = token_side(row)
        places[replace(row, **{side: 0})].append(
            bisect_right(STRATA[row.suite], getattr(row, side))
        )
    assert all(each == list(range(1, len(STRATA[row.suite]))) for row, each in places.items())


def test_a_seed_changes_only_the_token_counts():
    def layers(rows):
        return [replace(row, **{token_side(row): 0}) for row in rows]

    assert layers(serving_rows(7)) == layers(serving_rows())
    files = "serving", "quantised", "grouped"
    first, second = ([row for file in files for row in serving_rows(seed, file)] for seed in (7, 8))
    assert all(tokens(first, each) != tokens(second, each) for each in STRATA)
    assert redrawn([Row(1, 2, 3, suite="mine")], 7) == [Row(1, 2, 3, suite="mine")]


def test_a_seed_always_draws_the_same_counts():
    assert tokens(serving_rows(1), "serving_middle")[:5] == [146, 214, 331, 555, 837]
    assert tokens(serving_rows(1), "serving_backward")[:4] == [296, 1815, 325, 982]


def test_a_suite_is_drawn_alike_without_the_others():
    alone = redrawn([row for row in serving_rows() if row.suite == "serving_large"], 5)
    assert tokens(alone, "serving_large") == tokens(serving_rows(5), "serving_large")


def test_counts_are_log_uniform_over_their_whole_range():
    counts = [row.m for row in redrawn([Row(40, 8, 8, suite="serving_small")] * 5000, 0)]
    assert (min(counts), max(counts)) == (32, 128)
    assert statistics.median(counts) == pytest.approx(64, abs=2)


def test_the_backward_products_are_those_of_the_forward_layers():
    rows = serving_rows()
    forward = {(row.n, row.k) for row in rows if row.suite == "serving_middle"}
    backward = [row for row in rows if row.suite == "serving_backward"]
    assert {(r.k, r.n) for r in backward if (r.layout_a, r.layout_b) == ("row", "row")} == forward
    assert {(r.m, r.n) for r in backward if (r.layout_a, r.layout_b) == ("col", "row")} == forward


def test_the_operations_are_stock_ones():
    rows = serving_rows() + serving_rows(workload="quantised")
    assert {row.operation for row in rows} <= open_catalog([]).signatures.keys()
