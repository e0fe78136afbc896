"""One test for each kernel of the stock manifests. `make test` runs a covering few."""

import pytest

from gemmary.building import OnDemand, open_catalog
from gemmary.manifest.document import stock_manifests
from support import LINEAR_GELU, covering, kernel_error

SOURCE = OnDemand(
    open_catalog([*stock_manifests(), LINEAR_GELU, LINEAR_GELU.with_name("epilogues.yaml")])
)
KERNELS = [kernel for name in SOURCE.signatures for kernel in SOURCE.kernels(name, ["sm_90a"])]


def features(kernel):
    family = kernel.mainloop, kernel.op_class
    return [
        kernel.operation,
        (family, kernel.element, kernel.element_b, kernel.output, kernel.math),
        (family, kernel.layout_a, kernel.layout_b),
        (family, kernel.tile, kernel.warp_tile, kernel.cluster, kernel.split_k, kernel.store),
    ]


def parameters():
    few = covering(KERNELS, features)
    for kernel in KERNELS:
        marks = () if kernel in few else pytest.mark.exhaustive
        yield pytest.param(kernel, "emulator", marks=marks, id=f"emulator-{kernel.name}")
        yield pytest.param(kernel, "cuda", marks=pytest.mark.gpu, id=f"cuda-{kernel.name}")


@pytest.mark.parametrize(("kernel", "where"), list(parameters()))
def test_is_within_the_rounding_bound(kernel, where):
    for slices in (1,) if kernel.split_k == "none" else (1, 3):
        assert kernel_error(SOURCE, kernel, where, split_k_slices=slices) <= 1
