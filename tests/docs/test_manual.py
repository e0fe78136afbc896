"""The manual's manifests are valid and its examples run."""

import re

import pytest

from support import ROOT, catalog_of

PAGES = sorted((ROOT / "site_docs").glob("*.md"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(yaml|python)", p.read_text())], ids=lambda p: p.name
)
def test_examples(page, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text in re.findall(r"```(yaml|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "yaml":
            assert catalog_of(text).blueprints
            write(text)
        else:
            assert "assert " in text
            exec(text, {})
