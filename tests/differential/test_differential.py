"""Drawn operations, on drawn calls, against NumPy. A failure prints its smallest manifest."""

import copy
import dataclasses
import json
import statistics

import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st

from differential.calls import check_operation
from differential.operations import MODELS, Grower, operations, words_of
from gemmary.catalog.portable import maths
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.loading import default_target, device_opener

pytestmark = pytest.mark.slow

IN_CI, IN_ALL = 160, 2000


def for_seed(number, strategy, check, shrinks=False):
    """Returns what `check` does for that seed's operation.

    Hypothesis starts with its simplest example, and goes on mostly by small changes to its last.
    So each seed passes over that one and takes the next, which owes nothing to any other.
    """
    results = []

    @seed(number)
    @settings(
        max_examples=1,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if shrinks else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    @given(st.data())
    def run(data):
        assume(data.draw(st.booleans()))
        results.append(check(data.draw, data.draw(strategy)))

    run()
    return results[-1]


def check_on(device):
    return lambda draw, drawn: check_operation(draw, drawn, device)


def parameters():
    for number in range(IN_ALL):
        marks = [] if number < IN_CI else [pytest.mark.exhaustive]
        yield pytest.param(number, "emulator", marks=marks)
        yield pytest.param(number, "cuda", marks=[*marks, pytest.mark.gpu])


@pytest.mark.parametrize(("number", "where"), list(parameters()))
def test_agrees_with_numpy(number, where):
    targets = [default_target(device_opener("cuda"))] if where == "cuda" else list(ARCHITECTURES)
    # Each step of shrinking is a compilation, and nvcc's take too long.
    for_seed(number, operations(targets), check_on(where), shrinks=where == "emulator")


def test_the_reference_decides_most_elements():
    """It passes over those that overflow or meet a pole, and must not do so for all."""
    strategy = operations(list(ARCHITECTURES))
    assert statistics.mean(for_seed(n, strategy, check_on("emulator")) for n in range(12)) > 0.6


def test_a_field_that_is_added_later_is_drawn(monkeypatch):
    models = copy.deepcopy(MODELS)
    models["KernelEntry"]["properties"]["raster"] = {"enum": ["snake", "hilbert"]}
    models["OperationEntry"]["properties"] = {
        "element": {"enum": ["f16"]},
        "fast": {"type": "boolean"},
    }
    monkeypatch.setattr(Grower, "catalog", lambda _: "accepted")
    strategy = operations(["sm_90a"], models)
    drawn = json.dumps([for_seed(n, strategy, lambda _, each: each.fields) for n in range(40)])
    assert all(word in drawn for word in ('"snake"', '"hilbert"', '"fast": true'))


@pytest.mark.exhaustive
def test_the_operations_differ_and_have_every_word_of_the_schema():
    strategy = operations(list(ARCHITECTURES))
    drawn = [for_seed(n, strategy, lambda _, each: each.fields) for n in range(IN_ALL)]
    assert len({json.dumps(each, sort_keys=True) for each in drawn}) > 0.99 * IN_ALL
    entries = [entry for each in drawn for entry in each.get("kernels", ())]
    for model, instances in (("OperationEntry", drawn), ("KernelEntry", entries)):
        for name, schema in MODELS[model]["properties"].items():
            assert {*words_of(schema)} <= {str(each.get(name)) for each in instances}, name


@pytest.mark.exhaustive
def test_it_finds_formats_that_were_not_swapped_with_their_operands(monkeypatch):
    sound = maths.operands_of
    monkeypatch.setattr(
        maths, "operands_of", lambda each: sound(dataclasses.replace(each, layout_d="row"))
    )
    with pytest.raises(AssertionError, match="is wrong"):
        for number in range(IN_CI):
            for_seed(number, operations(list(ARCHITECTURES)), check_on("emulator"))
