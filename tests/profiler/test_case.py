import pytest

from gemmary.profiler.arrays import HostArrays
from gemmary.profiler.case import Case
from gemmary.profiler.workload import Row
from support import TINY, source_of


@pytest.mark.parametrize("row", [Row(64, 64, 4096), Row(1024, 1024, 512)], ids=["whole", "sampled"])
def test_the_check_notices_a_tile_that_missed_some_k(row):
    source = source_of(TINY)
    case = Case(row, source.kernels("op", None)[0], source.catalog.epilogues["op"], HostArrays())
    a, b = (case.operands[name].astype("f4") for name in "ab")
    case.operands["out"][:] = a @ b
    assert case.error() <= 1
    case.operands["out"][32:64, :32] = a[32:64, 8:] @ b[8:, :32]
    assert case.error() > 1
