import sys

import pytest

from gemmary import ManifestError
from gemmary.catalog.portable import design as portable
from support import catalog_of, manifest_of


def with_bad_tiles(count):
    tiles = ", ".join(f"{2 * i + 1}x64x64" for i in range(count))
    return manifest_of(f"{{element: f16, layout_b: col, kernels: [{{tile: [64x64x64, {tiles}]}}]}}")


def refusal_of(text):
    with pytest.raises(ManifestError) as refusal:
        catalog_of(text)
    return refusal.value


def lines_run_to_refuse(text):
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(lambda f, *_: count if f.f_code.co_filename.endswith("expansion.py") else None)
    try:
        refusal_of(text)
    finally:
        sys.settrace(None)
    return lines


def test_the_work_is_in_proportion_to_the_mistakes():
    few, many = (lines_run_to_refuse(with_bad_tiles(count)) for count in (40, 160))
    assert many < 4.1 * few


def test_all_are_kept_but_only_the_first_are_printed_or_searched(monkeypatch):
    searches = []
    monkeypatch.setattr(
        "gemmary.catalog.expansion.find_remedy", lambda *_: searches.append(1) or "X"
    )
    one = with_bad_tiles(150)
    refusal = refusal_of(one + one.replace("operations:\n  op:", "  other:"))
    *printed, last = str(refusal).splitlines()
    assert (len(refusal.mistakes), len(searches), last) == (300, 100, "And 280 more.")
    assert len(printed) == 20 and all(line.endswith(" X.") for line in printed)


@pytest.mark.parametrize("entry", ["{element: %s}", "{element: f16, ? %s : 1}"])
def test_a_long_value_is_quoted_in_part(entry):
    assert len(str(refusal_of(manifest_of(entry % ("x" * 100_000))))) < 600


def test_a_tile_that_nothing_mends_is_tried_only_a_few_times(monkeypatch):
    tried, design = [], portable._design
    monkeypatch.setattr(portable, "_design", lambda *given: tried.append(1) or design(*given))
    monkeypatch.setattr("gemmary.catalog.expansion.find_remedy", lambda *_: "X")
    assert len(refusal_of(with_bad_tiles(50)).mistakes) == 50 and 0 < len(tried) < 3 * 50
