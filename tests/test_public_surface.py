"""A program written against a release keeps working. Never edit tests/fixtures/surfaces."""

import pytest

from support import ROOT

pytest.importorskip("mkdocs")
pytest.importorskip("torch")

import surface

RELEASES = sorted((ROOT / "tests/fixtures/surfaces").glob("*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_all_that_was_released_is_still_there(release):
    assert sorted(set(release.read_text().splitlines()) - surface.facts()) == []


@pytest.mark.parametrize(
    ("changed", "is_a_break"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, False),
        (lambda a, c=2, b=1, *, d=3: None, True),
        (lambda x, b=1, *, d=3: None, True),
        (lambda a, b=2, *, d=3: None, True),
        (lambda a, b=1, *, d=3, e: None, True),
        (lambda a, b=1: None, True),
    ],
)
def test_only_a_change_that_breaks_a_caller_loses_a_fact(changed, is_a_break):
    released = set(surface.call_facts("f", lambda a, b=1, *, d=3: None))
    assert bool(released - set(surface.call_facts("f", changed))) == is_a_break
