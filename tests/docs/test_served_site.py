"""A user's own reference, as `docs --serve` shows it in Chromium."""

import itertools
import re
import socket
import sys

import pytest

from support import LINEAR_GELU, finishing, free_port, wait_until

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

SUMMARY = "<img src=x onerror=alert(1)> [a](b) {{ c }}"
OTHER = f"""
operations:
  whitening:
    summary: '{SUMMARY}'
    element: [f16, bf16]
    epilogue: {{d: acc / sqrt(2)}}
    kernels: [{{tile: 64x64x64, stages: [3, 10]}}]
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def page(write, open_site):
    port = free_port()
    command = [sys.executable, "-m", "gemmary", "docs", LINEAR_GELU, write(OTHER), "--serve"]
    with finishing([*command, "--port", port]):
        wait_until(lambda: is_listening(port))
        yield open_site(f"http://127.0.0.1:{port}/")


def test_a_reader_finds_an_operation_and_then_a_kernel(page):
    page.get_by_role("textbox", name="Search").press_sequentially("whitening")
    result = page.locator(".md-search-result__link[href*='whitening.op']").first
    expect(result).to_contain_text(SUMMARY)
    result.click()
    expect(page.locator("article > p").first).to_have_text(SUMMARY)

    # Only a typeset fraction stacks its parts.
    above, below = (
        part.bounding_box() for part in page.locator("math").nth(1).locator("mfrac > *").all()
    )
    assert above["y"] + above["height"] <= below["y"]

    rows = page.locator(".gemmary-listing tbody tr:visible")
    total = rows.count()
    page.get_by_label("Filter the table").fill("bf16")
    expect(rows).to_have_count(total // 2)
    for fewest_or_most in ("s3", "s10"):
        page.get_by_role("button", name="stages").click()
        expect(rows.first.locator("a")).to_have_attribute("title", re.compile(fewest_or_most))

    rows.first.locator("a").click()
    expect(page.locator("h1")).to_contain_text("whitening__bf16")
    drawings = page.locator(".gemmary-tiles svg").all()
    assert len(drawings) >= 3
    assert all(drawing.locator("path").bounding_box()["width"] > 10 for drawing in drawings)
    page.locator(".gemmary-graph a[href*=mainloop]").first.click()
    expect(page.locator("h1")).to_contain_text("mainloop/")


def test_a_saved_manifest_reloads_the_page(page, write):
    expect(page.locator("article")).to_contain_text(SUMMARY)
    write(OTHER.replace(SUMMARY, "Freshly saved."))
    expect(page.locator("article")).to_contain_text("Freshly saved.")


def test_a_mistake_shows_until_it_is_mended(page, write):
    page.goto("operations/whitening.op.html")
    write(OTHER.replace("[f16,", "[f17,"))
    expect(page.get_by_role("alert")).to_contain_text("ops.yaml:5: operations.whitening.element")
    for width, scheme in itertools.product((1280, 390), ("light", "dark")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("`f17` is not a known value. Try f16.")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    write(OTHER.replace("[f16,", "['<b>',"))
    expect(page.get_by_role("alert")).to_contain_text("`<b>` is not a known value")
    write(OTHER)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_manifest_may_vanish_while_an_editor_saves_it(page, write):
    write(OTHER).unlink()
    expect(page.get_by_role("alert")).to_contain_text("ops.yaml")
    write(OTHER.replace(SUMMARY, "Back again."))
    expect(page.locator("article")).to_contain_text("Back again.")
