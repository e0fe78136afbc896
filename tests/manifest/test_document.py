import json

import pytest

from gemmary import ManifestError, load
from support import catalog_of

CLEAN = """\
operations:
  op:
    element: f16
    layout_b: col
    kernels:
      - {arch: sm_90a, tile: 128x128x64}
"""


def mistakes_in(text):
    with pytest.raises(ManifestError) as refusal:
        catalog_of(text)
    return refusal.value.mistakes


@pytest.mark.parametrize(
    ("right", "wrong", "line", "field", "rule", "remedy"),
    [
        ("f16", "f61", 3, "operations.op.element", "`f61` is not a known value", "Try f16"),
        ("f16", "[f16,\n      q8]", 4, "operations.op.element[1]", "`q8`", "bf16"),
        ("f16", "[]", 3, "operations.op.element", "empty", "remove"),
        ("layout_b", "layuot_b", 4, "operations.op.layuot_b", "no such field", "Try layout_b"),
        ("tile", "tiles", 6, "operations.op.kernels[0].tiles", "no such field", "Try tile"),
        ("128x128x64", "128x128", 6, "operations.op.kernels[0].tile", "not a shape", "128x256x64"),
        ("    element: f16\n", "", 2, "operations.op.element", "required", "element: f16"),
        ("  op:", "  my op:", 2, "operations.my op", "not a name", "Try my_op"),
        ("operations:", "format: 2\noperations:", 1, "format", "up to 1", "Upgrade"),
        ("layout_b: col", "element: f16", 4, "", "duplicate key", "remove one"),
        ("    layout_b", "\tlayout_b", 4, "", "not YAML", "spaces"),
        (CLEAN, "", 1, "", "mapping", "operations:"),
        (
            "layout_b: col",
            "epilogue: {d: clamp(acc, 0, 1)}",
            4,
            "operations.op.epilogue.1)",
            "split an expression",
            "quotes",
        ),
    ],
)
def test_a_mistake_has_a_place_a_rule_and_a_remedy(right, wrong, line, field, rule, remedy):
    mistake = next(each for each in mistakes_in(CLEAN.replace(right, wrong)) if each.field == field)
    assert (mistake.file, mistake.line) == ("ops.yaml", line)
    assert rule in mistake.rule
    assert remedy in mistake.remedy


def test_mistakes_come_together():
    wrong = CLEAN.replace("f16", "f61").replace("col", "cl")
    assert [mistake.line for mistake in mistakes_in(wrong)] == [3, 4]


AS_JSON = {"element": "f16", "layout_b": "col", "kernels": {"arch": "sm_90a", "tile": "128x128x64"}}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        json.dumps({"operations": {"op": AS_JSON}}, indent=2),
        CLEAN.replace("f16", "Float16").replace("col", "ColumnMajor").replace("sm_90a", "sm90"),
        CLEAN.replace("128x128x64", "128X128X64").replace("f16", "[half, fp16]"),
        CLEAN.replace("element: f16", "<<: &shared {element: f16}"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_kernels(saved, write):
    def kernels(text):
        return load(write(text), device="emulator")["op"].kernels

    assert kernels(saved) == kernels(CLEAN)


def test_unreadable_files(write, tmp_path):
    with pytest.raises(ManifestError, match="Save it as UTF-8"):
        load(write(CLEAN.encode("utf-16")))
    with pytest.raises(ManifestError, match="No such file"):
        load(tmp_path / "absent.yaml")


def test_two_files_cannot_share_a_name(write):
    with pytest.raises(ManifestError, match=r"two.yaml:2: .*one.yaml already has"):
        load(write(CLEAN, "one.yaml"), write(CLEAN, "two.yaml"))


def test_load_reports_an_impossible_kernel_at_once(write):
    with pytest.raises(ManifestError, match=r"ops.yaml:6: operations.op.kernels\[0\].tile"):
        load(write(CLEAN.replace("128x128x64", "100x128x64")), device="emulator")
