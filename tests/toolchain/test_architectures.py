"""Compiles each family for each architecture that has it, with whichever toolchain is installed."""

import pytest

import gemmary
from families import FAMILIES, kernel_for
from gemmary.building import OnDemand, open_catalog
from gemmary.bundle.records import contract_of
from gemmary.hardware.architectures import ARCHITECTURES, targets_for
from gemmary.toolchain.cu12 import installed_versions
from support import (
    TINY,
    covering,
    exact_product,
    kernel_error,
    manifest_of,
    source_of,
    whole_numbers,
)

TARGETS = [
    name for name in ARCHITECTURES if name != ("sm_110" if installed_versions() else "sm_70")
]
# These have the same instructions as a neighbour.
OFFSHOOTS = ("sm_87", "sm_103", "sm_110", "sm_121")
OPERATIONS = FAMILIES | {
    "wgmma-64x64x16-f16": TINY.replace("{tile", "{mainloop: warp_specialized, tile")
}


def parameters():
    """CI takes each class and element on each target, and each instruction on some."""
    pairs = [(name, t) for name in OPERATIONS for t in TARGETS if kernel_for(OPERATIONS[name], t)]

    def features(pair):
        name, target = pair
        op_class, shape, element = name.split("-")[:3]
        kin = {"u8": "s8", "u4": "s4", "e5m2": "e4m3", "and_popc": "xor_popc"}.get(element, element)
        if target in OFFSHOOTS:
            return [(op_class, target)]
        return [(op_class, kin, shape == "8x8x4", target), name]

    few = covering(pairs, features)
    return [pytest.param(*p, marks=() if p in few else pytest.mark.exhaustive) for p in pairs]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "target"), parameters())
def test_compiles(family, target):
    source, kernel = kernel_for(OPERATIONS[family], target)
    assert source.cubin(kernel.name, [target]).startswith(b"\x7fELF")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "target"),
    [
        ("element: bf16, element_b: e4m3, scale_b: 128x128, scale_d: 1x128", "sm_80"),
        ("element: s8, scale_a: 1x128, scale_b: per_column, scale_d: per_row", "sm_86"),
        ("element: f16, element_b: nf4, scale_b: 64x1, kernels: {tile: 8x128x64}", "sm_90a"),
        ("element: e4m3, scale_a: 1x128, scale_b: 128x128, kernels: {tile: 64x64x128}", "sm_90a"),
    ],
)
def test_a_quantised_product_compiles_with_its_helpers(fields, target):
    source = source_of(f"{{{fields}}}", target)
    programs = source.schedule(source.kernels("op", [target])[-1]).programs()
    cubins = source.compile((name, target) for name in {each.name for each in programs})
    assert all(each.image.startswith(b"\x7fELF") for each in cubins)


STOCK = OnDemand(open_catalog([]))


@pytest.mark.parametrize(
    "target", [name for name, arch in ARCHITECTURES.items() if name != "sm_90a" and not arch.twin]
)
def test_the_presets_fit_and_run_on_that_emulator(target):
    kernels = [kernel for name in STOCK.signatures for kernel in STOCK.kernels(name, [target])]
    room = ARCHITECTURES[target].shared_bytes
    assert all(contract_of(k).program.shared_bytes <= room for k in kernels)
    assert {"f16", "f32", "f64", "s8"} <= {kernel.element for kernel in kernels}
    assert kernel_error(STOCK, kernels[0], "emulator", arch=target) <= 1


def test_a_card_takes_the_best_cubin_that_it_can_run():
    assert targets_for(89) == ["sm_89", "sm_86", "sm_80"]
    assert (targets_for(103), targets_for(121)) == (["sm_103", "sm_100"], ["sm_121", "sm_120"])
    assert (targets_for(90), targets_for(61)) == (["sm_90a"], [])


def test_jetsons_share_cubins_with_no_other_card():
    assert (targets_for(87), targets_for(110), targets_for(101)) == (["sm_87"], ["sm_110"], [])
    assert targets_for(88) == ["sm_86", "sm_80"]


@pytest.mark.parametrize(("target", "twin"), [("sm_103", "sm_100"), ("sm_121", "sm_120")])
def test_a_target_keeps_its_twins_kernel_names(target, twin):
    """Programs and tuning files name them."""
    for operation in ("gemm", "bias_gelu"):
        assert STOCK.kernels(operation, [target]) == STOCK.kernels(operation, [twin])


def test_a_bundle_serves_a_target_and_its_twin(cli, write, tmp_path):
    arguments = "--arch", "sm_87,sm_100,sm_103", "--out", tmp_path / "out"
    assert cli("build", write(manifest_of(TINY)), *arguments)[0] == 0
    a, b = whole_numbers(40, 64), whole_numbers(24, 64).T
    for target in ("sm_87", "sm_100", "sm_103"):
        operation = gemmary.load(tmp_path / "out/kernels.zip", device=f"emulator:{target}")["op"]
        assert len(operation.kernels) == 1
        assert (operation(a, b) == exact_product(a, b)).all()
