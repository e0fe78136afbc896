"""Compiles each family for each architecture that has it, with whichever toolchain is installed."""

import pytest

from families import FAMILIES, kernel_for
from gemmary.building import OnDemand, open_catalog
from gemmary.bundle.records import product_of
from gemmary.hardware.architectures import ARCHITECTURES, targets_for
from gemmary.toolchain.cu12 import installed_versions
from support import TINY, covering, kernel_error

TARGETS = [name for name in ARCHITECTURES if name != "sm_70" or installed_versions()]
OPERATIONS = FAMILIES | {
    "wgmma-64x64x16-f16": TINY.replace("{tile", "{mainloop: warp_specialized, tile")
}


def parameters():
    """`make test` takes each class and element on each target, and each instruction on some."""
    pairs = [(name, t) for name in OPERATIONS for t in TARGETS if kernel_for(OPERATIONS[name], t)]

    def features(pair):
        name, target = pair
        op_class, shape, element = name.split("-")[:3]
        kin = {"u8": "s8", "u4": "s4", "e5m2": "e4m3", "and_popc": "xor_popc"}.get(element, element)
        return [(op_class, kin, shape == "8x8x4", target), name]

    few = covering(pairs, features)
    return [pytest.param(*p, marks=() if p in few else pytest.mark.exhaustive) for p in pairs]


@pytest.mark.parametrize(("family", "target"), parameters())
def test_compiles(family, target):
    source, kernel = kernel_for(OPERATIONS[family], target)
    assert source.cubin(kernel.name, [target]).startswith(b"\x7fELF")


STOCK = OnDemand(open_catalog([]))


@pytest.mark.parametrize("target", [name for name in ARCHITECTURES if name != "sm_90a"])
def test_the_presets_fit_and_run_on_that_emulator(target):
    kernels = [kernel for name in STOCK.signatures for kernel in STOCK.kernels(name, [target])]
    room = ARCHITECTURES[target].shared_bytes
    assert all(product_of(k).contract.shared_bytes <= room for k in kernels)
    assert {"f16", "f32", "f64", "s8"} <= {kernel.element for kernel in kernels}
    assert kernel_error(STOCK, kernels[0], "emulator", arch=target) <= 1


def test_a_card_takes_the_best_cubin_that_it_can_run():
    assert targets_for(89) == ["sm_89", "sm_86", "sm_80"]
    assert targets_for(87) == ["sm_86", "sm_80"]
    assert (targets_for(90), targets_for(103), targets_for(61)) == (["sm_90a"], ["sm_100"], [])
