import html

import pytest

from support import LINEAR_GELU

pytest.importorskip("mkdocs")


def test_each_operation_has_a_page(cli, tmp_path):
    assert cli("docs", LINEAR_GELU, "--out", tmp_path)[0] == 0
    assert "operations/linear_gelu/index.html" in (tmp_path / "index.html").read_text()
    page = (tmp_path / "operations/linear_gelu/index.html").read_text()
    for expected in (
        "<mi>gelu_tanh</mi>",
        "<td>(..., n)</td>",
        "linear_gelu__bf16_f32_bf16_rcr_sm90a",
    ):
        assert expected in page


def test_a_summary_stays_text(cli, write, tmp_path):
    summary = "<script>alert(1)</script> [a](b) {{ c }} | *d*"
    manifest = write(f"operations:\n  index: {{element: f16, summary: '{summary}'}}")
    assert cli("docs", manifest, "--out", tmp_path / "site")[0] == 0
    for path in ("index.html", "operations/index/index.html"):
        page = (tmp_path / "site" / path).read_text()
        assert "<script>alert" not in page
        assert summary in html.unescape(page)


def test_a_folder_of_other_files_is_left_alone(cli, write, tmp_path):
    precious = write("keep", "notes.txt")
    status, printed = cli("docs", LINEAR_GELU, "--out", tmp_path)
    assert (status, precious.read_text()) == (1, "keep")
    assert "did not write" in printed
