import json
from itertools import islice

import numpy as np
import pytest
import yaml

import gemmary
from gemmary.building import OnDemand, open_catalog
from gemmary.hardware.costs import Costs, costs_of
from gemmary.profiler import drawing, session, tuner
from gemmary.profiler.drawing import drawn_rows
from gemmary.profiler.fitting import Trial, fit_costs, regret
from gemmary.profiler.workload import Row, read_workload
from gemmary.runtime.choose.cost import CostModel
from gemmary.runtime.dispatcher import check_call
from gemmary.runtime.operands.arguments import read_arguments
from support import ROOT

STOCK = costs_of("NVIDIA H100 80GB HBM3")


def trials_under(costs, seed):
    """Layers, timed on an imaginary card that has exactly those costs."""
    table = gemmary.load(device="emulator:multiprocessors=132,limit=1e13")["gemm"]._table
    trials = []
    for m, n, k in 2 ** np.random.default_rng(seed).uniform(3, 13, (40, 3)):
        a, weight = (np.empty((int(side), 64 * int(k / 64 + 1)), np.float16) for side in (m, n))
        call = check_call(table, read_arguments({"a": a, "b": weight.T})[0])
        candidates = call.variant.candidates(call.problem)
        ways, _ = candidates.estimates(int(m))
        times = CostModel(candidates.facts, ways).cycles(costs) / costs.cycles_per_microsecond
        best = times.argsort()[:24]
        trials.append(Trial(candidates.facts, ways.of(best), times[best].tolist()))
    return trials


def test_a_fit_learns_another_card_well_enough_for_problems_that_it_never_saw():
    card = STOCK._replace(
        cycles_per_microsecond=1200,
        cache_bytes_per_cycle=25,
        reduce_launch_cycles=9000,
        step_cycles=100,
        partial_sum_cycles=60,
    )
    fitted, unseen = fit_costs(trials_under(card, 1), STOCK), trials_under(card, 2)
    assert regret(unseen, fitted) < 1.005 < 1.02 < regret(unseen, STOCK)


def test_the_drawn_problems_suit_the_stock_operations_and_are_not_the_headlines():
    rows = list(islice(drawn_rows(), 1000))
    assert rows[:50] == list(islice(drawn_rows(), 50)) != list(islice(drawn_rows(1), 50))
    stock = session.Session(OnDemand(open_catalog([])), "emulator")
    for row in {(r.operation, r.element, r.math): r for r in rows}.values():
        assert stock.kernels_for(row)
    headline = read_workload(ROOT / "manifests/workloads/headline.csv")
    assert not {(r.m, r.n, r.k) for r in rows} & {(r.m, r.n, r.k) for r in headline}


def test_every_stock_fused_operation_is_drawn():
    fused = yaml.safe_load((ROOT / "manifests/fused.yaml").read_text())["operations"]
    assert set(fused) <= {row.operation for row in islice(drawn_rows(), 1000)}


def test_the_command_writes_the_costs_that_later_programs_use(cli, tmp_path, monkeypatch, device):
    monkeypatch.setenv("GEMMARY_COSTS_DIR", str(tmp_path / "new"))
    rows = [Row(40, 64, 512, element="bf16", layout_b="col"), Row(8, 8, 8, element="nothing")]
    monkeypatch.setattr(drawing, "drawn_rows", lambda: iter(rows))
    if device == "emulator":
        opener = session.device_opener
        monkeypatch.setattr(session, "device_opener", lambda _: opener("emulator"))
        monkeypatch.setattr(tuner.Contest, "quick_times", lambda _, ways: [50.0] * len(ways))

    status, said = cli("fit")
    assert status == 0 and "fitted to 1 problem" in said
    (file,) = (tmp_path / "new").iterdir()
    contents = json.loads(file.read_text())
    assert costs_of.__wrapped__(contents["card"]) == Costs(**contents["costs"]) != STOCK


@pytest.mark.parametrize("problems", ["0", "many"])
def test_a_bad_count_of_problems_is_refused(cli, problems):
    status, said = cli("fit", "--problems", problems)
    assert status == 2 and "--problems" in said
