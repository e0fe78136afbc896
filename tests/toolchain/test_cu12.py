"""The cu12 toolchain. `make test-cu12` has its newest NVRTC, and `make test-lowest` its oldest."""

import pytest

from gemmary import BuildError
from gemmary.toolchain.cu12 import Cu12, installed_versions
from gemmary.toolchain.cubins import compile_cubin
from gemmary.toolchain.unit import MAIN, Unit
from support import TINY, source_of

needs_extra = pytest.mark.skipif(not installed_versions(), reason="needs the cu12 extra")
CLUSTERED = TINY.replace("{tile", "{cluster: 2x1, tile")


@needs_extra
@pytest.mark.parametrize(
    ("operation", "target"), [(CLUSTERED, "sm_90a"), (TINY, "sm_103"), (TINY, "sm_121")]
)
def test_instructions_and_targets_may_be_newer_than_nvrtc(operation, target):
    source = source_of(operation, target)
    unit = source.unit(source.kernels("op", [target])[0].name)
    assert f"for '{target}'" in Cu12().compile(unit, target)[1]


@needs_extra
def test_nvrtcs_errors_are_passed_on():
    with pytest.raises(BuildError, match=r"(?s)NVRTC could not compile slip.*s33"):
        compile_cubin(Cu12(), Unit("slip", {MAIN: "s33 row;"}), "sm_80")


def test_sm_110_is_sent_to_nvcc(cli):
    status, said = cli("check", "--toolchain=cu12", "--arch=sm_110")
    assert status == 2 and "CUDA 12 has no sm_110" in said
