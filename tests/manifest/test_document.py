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
        "x-usual: &usual {element: f32, layout_b: col}\n"
        + CLEAN.replace("layout_b: col", "<<: *usual"),
        CLEAN.upper().replace("OP:", "op:").replace("SM_90A", "90a"),
        json.dumps({"operations": {"op": AS_JSON}}, indent="\t"),
        "---\n" + CLEAN.replace("    kernels", "    summary:\n    kernels") + "...\n",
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


def test_mistakes_of_every_kind_come_together(write):
    text = """\
operations:
  misspelt: {elemnt: f16, element: f32}
  twice: {element: f16, element: f32}
  folded: {element: f16, Element: f32}
  impossible: {element: f16, kernels: [{tile: 100x64x64}]}
  unknown: {element: f16, epilogue: {d: rleu(acc)}}
  twice: {element: f16}
"""
    with pytest.raises(ManifestError) as refusal:
        load(write(text), write("]", "other.yaml"), device="emulator")
    assert [mistake.line for mistake in refusal.value.mistakes] == [2, 3, 4, 5, 6, 7, 1]


def laughs(levels):
    lines = [f"x-{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]" for i in range(levels)]
    return "\n".join(["x-0: &a0 [ha]", *lines, CLEAN])


def with_epilogue(epilogue):
    return CLEAN.replace("layout_b: col", f"epilogue: {epilogue}")


NUMBERS = list(range(1, 60))
TOO_BIG = {
    "bytes": CLEAN + "#" * 2**21,
    "nest": "operations: " + "[" * 10**6,
    "32 deep": "x-0: &a0 []\n" + "".join(f"x-{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(99)),
    "aliases expanded": laughs(30),
    "no anchor that is complete": "operations: &self {op: *self}",
    "2000 characters": with_epilogue("{d: acc%s}" % (" + 1" * 10**5)),
    "64 is the most": with_epilogue(json.dumps({"let": {f"x{i}": 1 for i in range(65)}, "d": 1})),
    "multiply to": CLEAN.replace(
        "arch: sm_90a", f"stages: {NUMBERS}, alignment: {NUMBERS}, partitions_k: {NUMBERS}"
    ),
}


@pytest.mark.parametrize("cause", TOO_BIG)
def test_each_limit_is_named(cause, write):
    with pytest.raises(ManifestError, match=cause):
        load(write(TOO_BIG[cause]), device="emulator")
