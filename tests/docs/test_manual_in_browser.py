"""The manual with the stock reference, opened from disk, at two widths and in both themes."""

import csv
import itertools
import re
import subprocess
import sys

import pytest

from gemmary.building import open_catalog
from gemmary.profiler.report import suite_ratios
from support import ROOT

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

GEMM = "reference/operations/gemm.op.html"
KERNEL = "gemm__bf16_f32_bf16_rcr_sm90a_ws_128x256x64_w64x256x64_c2x1_s4_a8_parallel"
FIRST_RESULTS = {
    "A100": "reference/support.html#sm_80",
    "RTX 4090": "reference/support.html#sm_89",
    "NVIDIA GeForce RTX 4090": "reference/support.html#cards",
    "int4": "reference/support.html#s4",
    "--workload": "reference/commands.html#profile-workload",
    "gemmary.load": "reference/python.html#load",
    "can_implement": "reference/python.html#Operation.can_implement",
    "split_k": "reference/manifest.html#KernelEntry.split_k",
    "gelu": "reference/functions.html#gelu",
    "gemm": GEMM,
    "LinearCombination": "cutlass.html#linearcombination",
    "cutlass::gemm::device::Gemm": "cutlass.html#device-gemm",
    "how do I install?": "installing.html",
    KERNEL: f"reference/kernels/{KERNEL}.html",
}


@pytest.fixture(scope="module")
def manual(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return folder


@pytest.fixture(
    params=[
        (1280, "light"),
        (390, "dark"),
        pytest.param((1280, "dark"), marks=pytest.mark.exhaustive),
        pytest.param((390, "light"), marks=pytest.mark.exhaustive),
    ],
    ids="{0[0]}-{0[1]}".format,
)
def page(request, manual, open_site):
    width, scheme = request.param
    viewport = {"width": width, "height": 800}
    return open_site(f"{manual.as_uri()}/", viewport=viewport, color_scheme=scheme)


def records(name):
    return list(csv.DictReader((ROOT / f"site_docs/data/{name}.csv").read_text().splitlines()))


def search(page, query):
    """The first result."""
    if not page.locator("#__search").is_checked():
        opener = page.locator(".md-header__button[for=__search]")
        (opener if opener.is_visible() else page.get_by_role("textbox", name="Search")).click()
    box = page.get_by_role("textbox", name="Search")
    box.fill(query)
    box.press("End")
    return page.locator(".md-search-result__link").first


def rows_of(page):
    return page.locator(".gemmary-listing tbody tr:visible")


def column(page, heading):
    headings = page.locator(".gemmary-listing th button").all_text_contents()
    return rows_of(page).locator(f"td:nth-child({headings.index(heading) + 1})").all_inner_texts()


def test_the_home_page_says_what_it_is_and_when_to_choose_it(page):
    article = page.locator("article")
    fused = suite_ratios(records("serving"))["serving_fused"][0]
    for words in ("linear_relu:", "gemmary.load(", "CUTLASS", "Triton", f"{fused:.2f} times"):
        expect(article).to_contain_text(words)
    expect(article.get_by_role("heading", name="When not to")).to_be_visible()


def test_no_page_is_wider_than_the_screen(page, manual):
    pages = [*manual.glob("*.html"), *manual.glob("reference/*.html"), manual / GEMM]
    for path in (*pages, manual / FIRST_RESULTS[KERNEL]):
        if path.name != "404.html":
            page.goto(path.as_uri())
            width = page.locator("article").evaluate("article => article.scrollWidth")
            assert width <= page.viewport_size["width"], path


def test_the_performance_page_lists_exactly_the_problems_that_lose(page):
    page.goto("performance.html")
    expect(page.locator("article")).to_contain_text("Above 1, gemmary is faster")
    headings = {name: f"in-the-{name}-suites" for name in ("serving", "quantised", "grouped")}
    headings |= {"headline": "at-round-sizes", "deepbench": "in-deepbench"}
    for name, heading in headings.items():
        lost = [each for each in records(name) if float(each["ratio"]) < 0.995]
        table = page.locator(f"#{heading} ~ .md-typeset__scrollwrap").first
        shown = [row.split()[:2] for row in table.locator("tbody tr").all_inner_texts()]
        assert all(each["m"] for each in lost)
        assert sorted(suite for suite, _ in shown) == sorted(each["suite"] for each in lost)
        for each in lost:
            expect(table).to_contain_text("{m}x{n}x{k} {layout_a} {layout_b}".format(**each))


def test_the_plot_can_be_read_and_takes_the_themes_colours(page):
    page.goto("performance.html")
    assert page.locator(".ratios i").count() == len(records("serving") + records("headline"))
    ink = page.locator("article").evaluate("it => getComputedStyle(it).color")
    for label in page.locator(".ratios > span:not(:empty), .ratios b").all():
        style = label.evaluate("it => ['fontSize', 'color'].map(n => getComputedStyle(it)[n])")
        assert float(style[0].removesuffix("px")) >= 12 and style[1] == ink
    line, plot = page.locator(".ratios u").first.bounding_box(), page.locator(".ratios")
    assert all(dot.bounding_box()["x"] < line["x"] for dot in plot.locator(".loss").all())
    for path in ("performance.html", "accuracy.html"):
        page.goto(path)
        expect(page.locator("article img")).to_have_count(0)


def test_a_names_own_entry_comes_first(page):
    for query, address in FIRST_RESULTS.items():
        ending = re.compile(f"/{re.escape(address)}$")
        expect(search(page, query)).to_have_attribute("href", ending, timeout=20_000)
    search(page, "xyzzy")
    expect(page.locator(".md-search-result__meta")).to_have_text("No matching documents")


def test_a_cutlass_name_lands_on_a_row_that_links_to_ours(page):
    search(page, "kConjugate").click()
    row = page.locator("tr:target")
    expect(row).to_contain_text("kConjugate")
    expect(row).to_be_in_viewport()
    row.get_by_role("link").first.click()
    expect(page.locator(":target")).to_have_text("transform_a")


def test_the_support_table_takes_the_readers_words(page):
    page.goto("reference/support.html")
    box, cards = page.get_by_label("Filter the table"), page.locator("th[data-name]:visible")
    for query, elements in (("fp8", {"e4m3", "e5m2"}), ("INT4", {"s4"}), ("half", {"f16"})):
        box.fill(query)
        assert {cell.split()[0] for cell in column(page, "Element")} == elements
    box.fill("fp8 A100")
    assert cards.count() == 1 and set(column(page, "sm_80")) == {"\N{EN DASH}"}
    box.fill("RTX 4090 fp8")
    assert cards.count() == 1 and set(column(page, "sm_89")) == {"T"}
    box.fill("fp4")
    expect(page.locator("output")).to_contain_text("Nothing here matches “fp4”")


def test_a_kernel_table_leads_with_what_tells_its_rows_apart(page):
    page.goto(GEMM)
    width = page.viewport_size["width"]
    seen = rows_of(page).evaluate_all(
        """(rows, width) => rows.map(row => [...row.cells]
            .filter(cell => cell.getBoundingClientRect().right <= width)
            .map(cell => cell.textContent).join())""",
        width,
    )
    assert width < 1280 or len(set(seen)) == len(seen)
    assert all(re.match(r"\d+x\d+x\d+,[\d.]*,\w+", each) for each in seen)
    expect(rows_of(page).first.get_by_role("link")).to_have_text(re.compile(r"\d+x\d+x\d+"))


def test_a_filter_matches_what_is_shown_and_survives_going_back(page):
    page.goto(GEMM)
    box = page.get_by_label("Filter the table")
    box.fill(KERNEL)
    expect(rows_of(page)).to_have_count(1)
    box.fill("s4")
    elements = column(page, "element")
    assert set(elements) == {"s4"}
    rows_of(page).first.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("gemm__s4")
    page.go_back()
    expect(box).to_have_value("s4")
    expect(rows_of(page)).to_have_count(len(elements))


def test_a_filter_finds_part_of_a_shown_name_and_not_of_a_hidden_one(page):
    page.goto("reference/index.html")
    page.get_by_label("Filter the table").fill("silu")
    assert column(page, "Operation") == ["bias_silu_gate"]
    page.goto("reference/operations/bias_add.op.html")
    assert page.locator("tr[data-name*=_s4_]").count()
    page.get_by_label("Filter the table").fill("s4")
    assert not rows_of(page).count()


def test_the_keyboard_sorts_with_blanks_last(page):
    page.goto(GEMM)
    page.get_by_label("Filter the table").focus()
    heading = page.locator(".gemmary-listing th", has_text="TFLOP/s")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    for order, sign in (("descending", "▼"), ("ascending", "▲")):
        page.keyboard.press("Enter")
        expect(heading).to_have_attribute("aria-sort", order)
        after = heading.locator("button").evaluate("it => getComputedStyle(it, '::after').content")
        assert sign in after
        cells = column(page, "best TFLOP/s")
        speeds = [float(cell) for cell in itertools.takewhile(bool, cells)]
        assert len(speeds) == sum(map(bool, cells)) > 1
        assert speeds == sorted(speeds, reverse=order == "descending")


def test_a_conjugate_can_be_seen(page):
    page.goto("reference/functions.html#conj")
    word = page.locator("tr:target math mi").first
    expect(word).to_have_text("conj")
    assert word.bounding_box()["width"] > 15


def test_the_navigation_has_every_stock_operation(page):
    page.goto(GEMM)
    links = page.locator(".md-nav--primary a[href$='.op.html']").all_text_contents()
    assert [each.strip() for each in links] == sorted(open_catalog([]).signatures)
