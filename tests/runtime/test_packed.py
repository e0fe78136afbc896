import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Packed, pack
from support import exact_product, whole_numbers


def test_low_bits_come_first():
    np.testing.assert_array_equal(pack(np.int8([[1, -2, 3]]), "s4").array, [[0xE1, 0x03]])
    np.testing.assert_array_equal(pack(np.int8([[1], [0], [1]]), "b1", "col").array, [[0b101]])


def test_interleaving_is_cutlasss():
    values = np.arange(48, dtype=np.float32).reshape(8, 6)
    stored = pack(values, layout="row_interleaved4").array.ravel()
    for row, column in np.ndindex(8, 6):
        assert stored[row // 4 * 6 * 4 + column * 4 + row % 4] == values[row, column]


@pytest.mark.parametrize("layout", ["row", "col", "row_interleaved32", "col_interleaved16"])
@pytest.mark.parametrize(
    ("element", "low", "high"), [("s4", -8, 8), ("u4", 0, 16), ("b1", 0, 2), ("s8", -9, 9)]
)
def test_unpack_undoes_pack(element, low, high, layout):
    torch = pytest.importorskip("torch")
    values = np.random.default_rng(0).integers(low, high, (2, 37, 19), np.int8)
    for array in (values, torch.from_numpy(values)):
        np.testing.assert_array_equal(pack(array, element, layout).unpack(), values)


def test_matmul_takes_packed_operands(device):
    a, b = whole_numbers(20, 95, dtype=np.int8), whole_numbers(95, 30, dtype=np.int8)
    d = gemmary.matmul(pack(a, "s4"), pack(b, "s4", "col"), device=device)
    np.testing.assert_array_equal(d, exact_product(a, b))
    with pytest.raises(OperandError, match="must be packed along K"):
        gemmary.matmul(pack(a, "s4"), pack(b, "s4", "row"), device=device)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pack(np.int8([[8]]), "s4"), "s4 holds -8 to 7"),
        (lambda: pack(np.ones((2, 2)), "s4"), "does not convert"),
        (lambda: pack(np.int8([[1]]), "s4", "rows"), "Try row"),
        (lambda: Packed(np.uint8([[1]]), (1, 4), "s4", "row").unpack(), "should be stored as"),
    ],
)
def test_bad_packing_is_explained(make, message):
    with pytest.raises(OperandError, match=message):
        make()


def test_torchs_fp8_tensors_are_operands(device):
    torch = pytest.importorskip("torch")
    a, b = whole_numbers(20, 64), whole_numbers(30, 64).T
    where = "cuda" if device == "cuda" else "cpu"
    d = gemmary.matmul(
        *(torch.from_numpy(x).to(where).to(torch.float8_e4m3fn) for x in (a, b)), device=device
    )
    assert d.dtype == torch.bfloat16
    np.testing.assert_array_equal(d.float().cpu(), exact_product(a, b))
