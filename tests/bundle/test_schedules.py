"""Launches as data: what a bundle stores of them, and that nothing else is needed."""

import ast
import json
import zipfile

import numpy as np
import pytest

import gemmary
from gemmary.building import build
from gemmary.bundle import index
from gemmary.bundle.contract import Remark
from gemmary.bundle.expressions import checked
from gemmary.bundle.schedule import Launch, Loop
from gemmary.catalog.launches.splits import SPLITS
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.loading import open_bundle
from support import ROOT, TINY, exact_product, library_of, source_of, whole_numbers

EVERYTHING = """{element: f32, math: [native, split], kernels: {split_k: [parallel, stream]},
  layout_b: col, epilogue: {inputs: {m: per_row}, d: acc + m, outputs: {tiles: sum(acc)}}}"""


def test_a_bundle_holds_what_the_catalog_wrote(tmp_path):
    source = source_of(EVERYTHING)
    bundle = open_bundle(build(source, ["sm_90a"], tmp_path).bundle)
    with zipfile.ZipFile(tmp_path / "kernels.zip") as archive:
        assert json.loads(archive.read(index.INDEX))["format"] == 2
    kernels = source.kernels("op", ["sm_90a"])
    assert len(kernels) == 4 and bundle.kernels("op", None) == kernels
    assert [bundle.schedule(k) for k in kernels] == [source.schedule(k) for k in kernels]
    assert bundle.signatures["op"].inputs == {"m": "per_row"}


def test_a_users_names_are_not_the_schedules_variables():
    a, b, m = (whole_numbers(*shape, dtype="f4") for shape in [(9, 64), (64, 24), (9,)])
    operation = library_of(source_of(EVERYTHING), "emulator")["op"]
    d, outputs = operation(a, b, m=m, split_k_slices=2)
    np.testing.assert_array_equal(d, exact_product(a, b) + m[:, None])
    assert outputs["tiles"] == exact_product(a, b).sum()


def test_the_runtime_launches_whatever_the_schedule_says(monkeypatch):
    source = source_of(TINY)
    written = source.schedule(source.kernels("op", None)[0])
    steps = [step for step in written.steps if isinstance(step, Launch)]
    twice = written._replace(
        steps=(*steps, steps[-1]._replace(condition="m > 8")),
        notes=(Remark("m > 8", "$a has $m rows."),),
    )
    monkeypatch.setattr(source, "schedule", lambda kernel: twice)
    operation, b = library_of(source, "emulator")["op"], whole_numbers(24, 16).T
    for m, times in ((8, 1), (9, 2)):
        a, c = whole_numbers(m, 16), np.zeros((m, 24), np.float16)
        plan = operation.plan(a, b, c=c, out=c)
        np.testing.assert_array_equal(plan.run(), times * exact_product(a, b))
        assert ("a has 9 rows." in plan.explain()) == (times == 2)


def test_a_loop_repeats_its_steps_and_keeps_its_variables(monkeypatch):
    source = source_of(TINY)
    written = source.schedule(source.kernels("op", None)[0])
    *others, product = (step for step in written.steps if isinstance(step, Launch))
    product = product._replace(condition="wanted")
    loop = Loop("5", (("wanted", "turn % 2"),), (product,))
    definitions = *written.definitions, ("wanted", "1")
    looped = written._replace(definitions=definitions, steps=(*others, loop, product))
    monkeypatch.setattr(source, "schedule", lambda kernel: looped)
    a, b, c = np.ones((8, 16), "f2"), np.ones((24, 16), "f2").T, np.zeros((8, 24), "f2")
    library_of(source, "emulator")["op"](a, b, c=c, out=c)
    assert (c == (2 + 1) * 16).all()


def test_the_runtime_names_no_mainloop_split_or_helper():
    names = {*MAINLOOPS, *SPLITS, "repack", "decompose", "fold", "reduce", "copy_planes", "split"}
    for path in (ROOT / "generator/gemmary/runtime").rglob("*.py"):
        texts = {
            n.value for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Constant)
        }
        # That one is also a call's keyword.
        assert texts & names <= {"stream"}, path


@pytest.mark.parametrize("text", ["a.__class__", "m.real", "[m]", "'m'", "m; n", "m\nn", "1.5", ""])
def test_an_expression_is_only_arithmetic(text):
    assert checked("ceil_div(m, 8) if a.row_stride > 1 else 0")
    with pytest.raises(ValueError, match="not an integer expression"):
        checked(text)


def test_an_operation_of_format_1_folds_unless_it_tells_rows_apart():
    folder = ROOT / "tests/fixtures/format1_broad"
    (manifest,), (bundle,) = folder.glob("*.yaml"), folder.glob("*.zip")
    stored = open_bundle(bundle).signatures
    today = gemmary.load(manifest, device="emulator")._source.signatures
    folding = {name: each.stacks_rows for name, each in stored.items()}
    assert folding == {name: today[name].stacks_rows for name in stored}
    assert set(folding.values()) == {False, True}
