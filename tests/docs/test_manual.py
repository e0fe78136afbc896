"""The manual's manifests are valid and its examples run."""

import csv
import re
import subprocess
import sys

import pytest

from gemmary.epilogue.functions import FUNCTIONS
from gemmary.profiler.report import suite_ratios
from support import ROOT, catalog_of

PAGES = sorted((ROOT / "site_docs").glob("*.md"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(yaml|python)", p.read_text())], ids=lambda p: p.name
)
def test_examples(page, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text in re.findall(r"```(yaml|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "yaml":
            assert catalog_of(text).signatures
            write(text)
        else:
            assert "assert " in text
            exec(text, {})


def test_each_functions_stated_accuracy_is_its_tables():
    rows = (ROOT / "site_docs/epilogues.md").read_text().splitlines()
    for name, function in FUNCTIONS.items():
        assert any(re.search(rf"`{name}[`(].*\| {function.ulps:g}\b", row) for row in rows), name


def test_the_feed_forward_example(tmp_path):
    torch = pytest.importorskip("torch")
    shapes = {"x": (9, 64), "weight": (72, 64), "bias": (72,)}
    torch.manual_seed(0)
    torch.save(
        {name: torch.randn(shape).half() for name, shape in shapes.items()}, tmp_path / "layer"
    )
    options = ["--device", "emulator", "--layer", tmp_path / "layer"]
    command = [sys.executable, ROOT / "examples/feed_forward.py", *options]
    assert b"9 tokens through a 64 by 72 layer" in subprocess.check_output(command)


@pytest.mark.parametrize(
    ("example", "needs", "said"),
    [
        ("beamformer", "numpy", "[-20, 35] degrees"),
        ("gram_matrix", "sklearn", "569 samples"),
        ("train_digits", "sklearn", "unseen digits"),
    ],
)
def test_the_examples_that_check_themselves(example, needs, said, device):
    pytest.importorskip(needs)
    command = [sys.executable, ROOT / f"examples/{example}.py", "--device", device]
    assert said in subprocess.check_output(command, text=True)


def test_the_pretrained_model_keeps_its_embeddings():
    pytest.importorskip("transformers")
    command = [sys.executable, ROOT / "examples/sentence_embeddings.py", "--device", "emulator"]
    assert "37 layers swapped" in subprocess.check_output(command, text=True)


def test_the_readmes_figures_are_the_measured_ones():
    measured = suite_ratios(csv.DictReader((ROOT / "site_docs/data/headline.csv").open()))
    names, _, figures = re.findall(r"^\|.*", (ROOT / "README.md").read_text(), re.MULTILINE)[:3]
    expected = [f"{measured[name][0]:.2f}" for name in re.findall(r"\w+", names)]
    assert re.findall(r"[\d.]+", figures) == expected
