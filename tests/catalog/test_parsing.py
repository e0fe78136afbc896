"""A kernel's name gives back its design, whatever the manifest lists."""

import pytest

from families import FAMILIES, kernel_for
from gemmary.building import open_catalog
from gemmary.hardware.architectures import ARCHITECTURES, Feature
from gemmary.manifest.models import KernelEntry
from support import TINY, catalog_of, manifest_of, source_of

NAME = "op__f16_f32_f16_rcr_sm80_ms_32x64x32_w32x32x32_i16x8x16_s4_a8_parallel"


def assert_round_trips(expansion):
    assert expansion.designs
    for name, listed in expansion.designs.items():
        assert expansion.design_named(name) == listed, name


@pytest.mark.parametrize("target", ARCHITECTURES)
def test_every_stock_kernel(target):
    catalog = open_catalog([])
    for operation, signature in catalog.signatures.items():
        expansion = catalog.expansion(operation, target)
        needs = Feature.MMA_FP8 if "e4m3" in signature.elements else Feature.MMA_AMPERE
        if (signature.blocks or signature.is_grouped) and not ARCHITECTURES[target].has(needs):
            assert not expansion.designs
        else:
            assert_round_trips(expansion)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family):
    source, _ = kernel_for(FAMILIES[family], "sm_90a")
    assert_round_trips(source.catalog.expansion("op", "sm_90a"))


def test_every_word_that_a_kernel_entry_takes():
    for field, schema in KernelEntry.model_json_schema()["properties"].items():
        for word in schema["anyOf"][0].get("enum", ()):
            target = word if field == "arch" else "sm_90a"
            operation = f"{{element: f16, layout_b: col, kernels: [{{{field}: {word}}}]}}"
            assert_round_trips(source_of(operation, target).catalog.expansion("op", target))


@pytest.mark.parametrize(
    "operation",
    [
        "{element: f32, math: [native, tf32, split], layout_d: [row, col]}",
        "{element: s8, element_b: u8, layout_a: col_interleaved32, layout_b: row_interleaved32}",
        "{element: f16, kind: gemm_splitk_parallel, kernels: [{split_k: none}, {partitions_k: 2}]}",
    ],
)
def test_other_variants_and_fields(operation):
    assert_round_trips(source_of(operation).catalog.expansion("op", "sm_90a"))


def test_an_operations_name_may_look_like_a_kernels():
    catalog = catalog_of(f"operations: {{op: {TINY}, op__sm90a_: {TINY}}}")
    name = NAME.replace("op", "op__sm90a_", 1)
    assert catalog.kernel_named("op__sm90a_", name, "sm_90a").name == name
    assert catalog.kernel_named("op", name, "sm_90a") is None


@pytest.mark.parametrize(
    ("word", "changed"),
    [
        ("op__", "other__"),
        ("rcr", "rrr"),
        ("f32", "f16"),
        ("sm80", "sm100"),
        ("sm80", "sm81"),
        ("_ms", ""),
        ("_ms", "_ws"),
        ("_i16x8x16", ""),
        ("32x64x32", "32x48x32"),
        ("32x64x32", "0x64x32"),
        ("32x64x32", "9" * 5000 + "x64x32"),
        ("_s4", "_s0"),
        ("_s4", "_s04"),
        ("_s4", "_s99"),
        ("_s4", "_s4_s4"),
        ("_s4", "_c1x1_s4"),
        ("_s4_a8", "_a8_s4"),
        ("_parallel", "_none"),
        ("_parallel", "_parallel_"),
        ("_parallel", "_PARALLEL"),
    ],
    ids=lambda each: each[:12],
)
def test_only_the_exact_name_of_a_legal_kernel_gives_one(word, changed):
    catalog = catalog_of(manifest_of(TINY))
    assert catalog.kernel_named("op", NAME, "sm_90a").name == NAME
    assert catalog.kernel_named("op", NAME.replace(word, changed, 1), "sm_90a") is None
