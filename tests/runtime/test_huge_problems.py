"""Sizes beyond 32 bits and beyond a grid's limits."""

import numpy as np
import pytest

import gemmary
from support import fetch, operation_of, place

SMALL_TILES = (
    "{element: f32, layout_b: row, kernels: [{tile: 16x16x8, warp_tile: 16x16x8, alignment: 1}]}"
)


@pytest.mark.gpu
def test_d_has_more_than_two_billion_elements():
    torch = pytest.importorskip("torch")
    a, b = (torch.ones(s, device="cuda", dtype=torch.half) for s in ((65536, 1), (1, 32768)))
    d = gemmary.matmul(a, b, out=torch.zeros(65536, 32768, device="cuda", dtype=torch.half))
    assert (d.amin().item(), d.amax().item()) == (1, 1)


def test_more_batches_than_a_grid_has_layers(device):
    values = np.arange(65536, dtype=np.float32)[:, None, None] % 7
    a, b = np.tile(values, (1, 16, 8)), np.ones((8, 16), np.float32)
    d = operation_of(SMALL_TILES, device, seed=0)(place(a, device), place(b, device))
    np.testing.assert_array_equal(fetch(d), np.tile(8 * values, (1, 16, 16)))


@pytest.mark.parametrize("tall", [False, True])
def test_more_tiles_than_a_grid_has_rows(tall, device):
    one, long = np.ones((1, 1), np.float32), np.ones((1, 65536 * 16 + 1), np.float32)
    d = operation_of(SMALL_TILES, device, seed=0)(*((long.T, one) if tall else (one, long)))
    assert d.size == long.size
    assert (d == 1).all()
