"""The served reference, in Chromium."""

import os
import re
import shutil
import socket
import sys

import pytest

from support import LINEAR_GELU, finishing, free_port, wait_until

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(
    not CHROMIUM and "CI" not in os.environ, reason="apt install chromium"
)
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
def page(write):
    port = free_port()
    site, strays = f"http://127.0.0.1:{port}/", []
    command = [sys.executable, "-m", "gemmary", "docs", LINEAR_GELU, write(OTHER), "--serve"]
    with finishing([*command, "--port", port]), playwright.sync_playwright() as driver:
        wait_until(lambda: is_listening(port))
        # Nothing but the site resolves, so a stray request is seen and goes nowhere.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=[rules])
        page = browser.new_page(base_url=site)
        page.context.on("request", lambda it: it.url.startswith(site) or strays.append(it.url))
        page.on("pageerror", strays.append)
        page.on("dialog", strays.append)
        page.goto("")
        yield page
    assert not strays


def test_a_reader_finds_an_operation_and_then_a_kernel(page):
    page.get_by_role("textbox", name="Search").press_sequentially("whitening")
    result = page.locator(".md-search-result__link[href*='whitening.op']").first
    expect(result).to_contain_text(SUMMARY)
    result.click()
    expect(page.locator("article > p").first).to_have_text(SUMMARY)

    # Only a typeset fraction stacks its parts.
    above, below = (part.bounding_box() for part in page.locator("mfrac > *").all())
    assert above["y"] + above["height"] <= below["y"]

    rows = page.locator(".gemmary-sortable tbody tr:visible")
    total = rows.count()
    page.get_by_label("Filter the table").fill("bf16")
    expect(rows).to_have_count(total // 2)
    for fewest_or_most in ("s3", "s10"):
        page.get_by_role("columnheader", name="stages").click()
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
