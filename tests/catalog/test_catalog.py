import json
import re
from types import SimpleNamespace

import pytest

from gemmary import ManifestError
from gemmary.building import open_catalog
from gemmary.bundle.records import TACTIC_FIELDS
from gemmary.catalog.choices import Choices
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.hardware.architectures import ARCHITECTURES, Feature
from gemmary.manifest.models import KernelEntry
from support import catalog_of, manifest_of


def listing(operation, target="sm_90a"):
    catalog = catalog_of(manifest_of(operation), target)
    kernels, skips = catalog.kernels("op", [target]), catalog.expansion("op", target).skips
    return SimpleNamespace(kernels=kernels, skips=skips)


def test_lists_multiply():
    found = listing(
        "{element: [f16, bf16], kernels: [{tile: [64x64x64, 128x128x64], stages: [2, 3]}]}"
    )
    assert len({kernel.name for kernel in found.kernels}) == 2 * 2 * 2 * 2


def test_an_impossible_combination_is_skipped_with_its_reason():
    found = listing(
        "{element: f16, layout_b: col, kernels: [{tile: [64x64x64, 128x256x64], stages: [3, 8]}]}"
    )
    assert len(found.kernels) == 3
    (skip,) = found.skips
    assert "tile: 128x256x64, stages: 8}: this tile has room for 2 to 4 stages" in str(skip)


@pytest.mark.parametrize(
    ("entry", "field", "rule"),
    [
        ("tile: 100x128x64", "tile", "multiple of 64"),
        ("tile: 256x256x64", "tile", "registers"),
        ("tile: 128x256x64, stages: 9", "stages", "2 to 4 stages"),
        ("cluster: 4x4", "cluster", "at most 8 blocks"),
        ("alignment: 2", "alignment", "16 bytes"),
        ("tile: 128x128x64, warp_tile: 64x48x64", "warp_tile", "must divide"),
    ],
)
def test_a_value_with_no_kernel_is_an_error_whose_remedy_works(entry, field, rule):
    def operation(fields):
        return f"{{element: f16, kernels: [{{mainloop: warp_specialized, {fields}}}]}}"

    with pytest.raises(ManifestError) as refusal:
        listing(operation(entry))
    (mistake,) = refusal.value.mistakes
    assert (mistake.line, mistake.field) == (2, f"operations.op.kernels[0].{field}")
    assert rule in mistake.rule
    mended = dict(re.findall(r"(\w+): (\w+)", f"{entry}, {mistake.remedy}"))
    assert listing(operation(", ".join(map(": ".join, mended.items())))).kernels


def test_a_wrong_accumulator_is_an_error():
    with pytest.raises(ManifestError, match=r"accumulator: .*bf16 is summed in f32"):
        listing("{element: bf16, accumulator: f16}")
    assert listing("{element: [f16, bf16], accumulator: [f16, f32]}").skips


def test_an_operation_left_with_no_kernel_is_an_error():
    with pytest.raises(ManifestError, match="no kernel is left for sm_80"):
        listing("{element: f16, kernels: [{arch: sm_90a}]}", "sm_80")


def test_names_are_stable():
    (kernel,) = listing("{element: bf16, layout_b: col, kernels: [{cluster: 2x1}]}").kernels
    assert kernel.name == "op__bf16_f32_bf16_rcr_sm90a_ws_128x256x64_w64x256x64_c2x1_s4_a8"


def test_the_stock_manifests_stay_small():
    catalog = open_catalog([], ["sm_90a"])
    counts = {"dense": 0, "quantised": 0, "grouped": 0}
    for name, signature in catalog.signatures.items():
        family = "grouped" if signature.is_grouped else "quantised" if signature.blocks else "dense"
        counts[family] += len(catalog.kernels(name, ["sm_90a"]))
    assert 0 < counts["dense"] < 800
    assert 0 < counts["quantised"] < 100
    assert 0 < counts["grouped"] < 30


def test_manifests_offer_exactly_the_mainloops_in_the_table():
    schema = json.dumps(KernelEntry.model_json_schema()["properties"]["mainloop"])
    offered = json.loads(re.search(r'"enum": (\[.*?\])', schema)[1])
    assert sorted(offered) == sorted(MAINLOOPS)


def test_choices_have_a_tactics_fields():
    assert tuple(vars(Choices())) == TACTIC_FIELDS


def test_only_hopper_has_wgmma_and_it_has_everything_else():
    assert [name for name, arch in ARCHITECTURES.items() if arch.has(Feature.WGMMA)] == ["sm_90a"]
    assert ARCHITECTURES["sm_90a"].features == set(Feature)


def test_an_element_that_the_target_cannot_multiply_is_named_as_the_cause():
    with pytest.raises(ManifestError, match=r"multiplying e4m3 by e4m3 .* needs sm_89"):
        listing("{element: e4m3, layout_b: col}", "sm_80")


def test_an_entry_for_an_older_architecture_keeps_its_name_unless_it_needs_what_was_dropped():
    (kernel,) = listing(
        "{element: f16, layout_b: col, kernels: [{arch: sm_100}]}", "sm_120"
    ).kernels
    assert "_sm100_ms_" in kernel.name
    with pytest.raises(ManifestError, match="warp_specialized runs only on sm_90a"):
        listing("{element: f16, kernels: [{arch: sm_90a}]}", "sm_100")
