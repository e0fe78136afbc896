"""Every fenced block of the manual and the README runs, and their facts are the code's.

A page's blocks run in order, in one empty folder:

- One with `title="name"` is saved as that file, for later blocks to use.
- `python` must assert something, and sees the names of the blocks before it.
- `sh` runs under `bash -e`.
- `text` is what the `sh` block before it printed.

A block after `<!-- needs a GPU -->` runs only in the test that is marked `gpu`.
"""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from gemmary.epilogue import parser
from gemmary.manifest import limits
from gemmary.profiler.report import suite_ratios
from support import ROOT, cuda_headers

README, MANUAL = ROOT / "README.md", ROOT / "site_docs"
PAGES = sorted(MANUAL.glob("*.md"))
FENCE = re.compile(
    r'^(<!-- needs a GPU -->\n)?```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE
)
# A plain checkout has no `gemmary` on its PATH.
COMMANDS = """
gemmary() { "$PYTHON" -m gemmary "$@"; }
mkdocs() { "$PYTHON" -m mkdocs "$@"; }
pip() { "$PYTHON" -m pip "$@"; }
"""


class Block(NamedTuple):
    needs_gpu: str
    language: str
    file: str
    text: str


def blocks_of(page):
    return [Block(*each) for each in FENCE.findall(page.read_text())]


def runs():
    for page in (README, *PAGES):
        blocks = blocks_of(page)
        if anywhere := [each for each in blocks if not each.needs_gpu]:
            yield pytest.param(anywhere, id=page.name)
        if blocks != anywhere:
            yield pytest.param(blocks, id=f"{page.name}-cuda", marks=pytest.mark.gpu)


def run_shell(script):
    path = os.pathsep.join([str(ROOT / "generator"), *sys.path])
    done = subprocess.run(
        ["bash", "-e", "-c", COMMANDS + script],
        env=os.environ | {"PYTHON": sys.executable, "PYTHONPATH": path, "CPATH": cuda_headers()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("blocks", list(runs()))
def test_examples(blocks, tmp_path, monkeypatch):
    run_blocks(blocks, tmp_path, monkeypatch)


def run_blocks(blocks, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    names, printed = {}, None
    for block in blocks:
        if block.file:
            Path(block.file).parent.mkdir(exist_ok=True)
            Path(block.file).write_text(block.text)
        elif block.language == "python":
            assert "assert " in block.text
            exec(block.text, names)
        elif block.language == "sh":
            printed = run_shell(block.text)
        else:
            assert block.language == "text", "nothing would run this block: give it a title"
            assert block.text == printed


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_no_block_is_passed_over(page):
    blocks = blocks_of(page)
    assert len(re.findall("```|~~~", page.read_text())) == 2 * len(blocks)
    for index, block in enumerate(blocks):
        if block.file.endswith((".yaml", ".csv")):
            assert any(block.file in later.text for later in blocks[index + 1 :]), block.file


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(site_docs/(.+\.md)\)", README.read_text(), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES]


def test_the_stated_limits_are_the_codes():
    stated = re.findall(r"\| ([\d,]+) \|$", (MANUAL / "limits.md").read_text(), re.MULTILINE)
    assert [int(each.replace(",", "")) for each in stated] == [
        limits.MOST_BYTES,
        limits.MOST_DEPTH,
        limits.MOST_VALUES,
        limits.MOST_COMBINATIONS,
        *limits.MOST_NAMES.values(),
        parser.MAX_CHARACTERS,
        parser.MAX_DEPTH,
    ]


def test_the_files_that_the_architecture_names_exist():
    text = (MANUAL / "architecture.md").read_text()
    paths = re.findall(r"`([\w/.]+(?:/|\.py|\.cuh|\.h|\.j2))`", text)
    folders = (ROOT, ROOT / "generator/gemmary", ROOT / "csrc_templates")
    assert paths
    assert [path for path in paths if not any((each / path).exists() for each in folders)] == []


def test_deepbenchs_shapes_are_given_only_where_it_loses():
    rows = csv.DictReader((MANUAL / "data/deepbench.csv").read_text().splitlines())
    assert {bool(row["m"]) == (round(float(row["ratio"]), 2) < 1) for row in rows} == {True}


def test_the_readmes_figures_are_the_measured_ones():
    names = "serving", "headline", "quantised", "grouped"
    files = [(MANUAL / f"data/{name}.csv").read_text() for name in names]
    measured = suite_ratios(row for text in files for row in csv.DictReader(text.splitlines()))
    stated = dict(re.findall(r"^\| `(\w+)` \|.*\| ([\d.]+) \|$", README.read_text(), re.MULTILINE))
    assert stated and stated == {name: f"{measured[name][0]:.2f}" for name in stated}
