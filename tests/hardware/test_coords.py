import pytest

from gemmary import GemmCoord, MatrixCoord


def test_accessors_and_projections():
    size = GemmCoord(2, 3, 5)
    assert (size.m, size.n, size.k) == tuple(size) == (size[0], size[1], size[-1]) == (2, 3, 5)
    projections = [size.mn, size.nm, size.mk, size.km, size.nk, size.kn, size.mnk, size.knm]
    assert " ".join(map(str, projections)) == "2x3 3x2 2x5 5x2 3x5 5x3 2x3x5 5x3x2"
    assert (size.mn.row, size.mn.column, len(size.mn)) == (2, 3, 2)


def test_arithmetic_is_by_component():
    a, b = MatrixCoord(7, 9), MatrixCoord(2, 4)
    results = [a + b, a - b, a * b, a // b, a % b, a.ceil_div(b), 2 * a, a + 1, a.clamp(8, b)]
    assert " ".join(map(str, results)) == "9x13 5x5 14x36 3x2 1x1 4x3 14x18 8x10 7x8"
    assert MatrixCoord(-1, 3).clamp(b) == MatrixCoord(0, 3)
    assert (a.dot(b), a.sum(), a.product()) == (50, 16, 63)
    with pytest.raises(TypeError):
        a + GemmCoord(1, 1, 1)


def test_an_ordering_holds_in_every_component():
    small, large, mixed = MatrixCoord(1, 1), MatrixCoord(3, 3), MatrixCoord(0, 5)
    assert small < large and large > small and small <= small and small >= small
    assert not any([small < mixed, small > mixed, small <= mixed, small >= mixed])
    assert len({small, MatrixCoord(1, 1)}) == 1
