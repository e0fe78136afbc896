"""The ways worth weighing in which each candidate could cut a problem: along M, and along K."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ceil, floor, maximum, minimum, where

from gemmary.runtime.choose.facts import Array, Facts

BALANCED = 0
"""As a number of slices: as many even shares of all the steps as the card has room for."""

_SLICE_COUNTS = np.array([1, 2, 3, 4, 6, 8])
# Also the counts that fill these shares of the card.
_FILLED_SHARES = np.array([0.25, 0.5, 0.75, 1, 2, 3])
_LOWEST_TILE, _MOST_WAVES = 32, 3


class Ways(NamedTuple):
    """Each array has an entry for every way. The sizes are as the kernel sees them."""

    candidate: Array
    place: Array
    """Which of the values of m it is for."""
    m: Array
    n: Array
    down: Array
    tiles: Array
    """The rows of tiles, and all the tiles. A tile here is what a whole cluster computes."""
    slices: Array

    def of(self, which: Array) -> "Ways":
        return Ways(*(each[which] for each in self))


def ways_for(
    facts: Facts, candidates: Array, sizes: Sequence[int], wanted_slices: int | None
) -> Ways:
    """Some candidates' ways for each of some values of m, in the order of the candidates."""
    tiled = _tilings(facts, candidates, np.array(sizes, float))
    steps = maximum(1, facts.setting.steps)[tiled.candidate]
    if wanted_slices is not None:
        return tiled._replace(slices=minimum(min(wanted_slices, 2**31), steps))

    room, balances = facts.setting.room[tiled.candidate], facts.traits.balances[tiled.candidate]
    most = minimum(steps, facts.traits.most_slices[tiled.candidate])
    most = minimum(most, maximum(2, floor(_MOST_WAVES * room / tiled.tiles)))
    most = where((tiled.tiles <= _MOST_WAVES * room) & (balances == 0), most, 1)
    filling = maximum(1, floor((room / tiled.tiles)[:, None] * _FILLED_SHARES))
    counts = np.hstack([np.broadcast_to(_SLICE_COUNTS, filling.shape), filling])
    counts = where(counts <= most[:, None], counts, 1)
    counts[balances > 0, 1] = BALANCED
    which, slices = _distinct(counts)
    return tiled.of(which)._replace(slices=slices)


def _tilings(facts: Facts, candidates: Array, sizes: Array) -> Ways:
    """A kernel whose tiles' height varies may take more rows of them, to fill its last wave."""
    candidate, place = candidates.repeat(len(sizes)), np.tile(range(len(sizes)), len(candidates))
    each = facts.of(candidate)
    traits, a, setting = each.traits, each.a, each.setting
    m = where(setting.transposed, setting.n, sizes[place])
    n = where(setting.transposed, sizes[place], setting.n)
    across = ceil(n / (traits.tile_columns * each.b.cluster_blocks)) * setting.batch
    fewest = ceil(m / (a.tile_lines * a.cluster_blocks))
    lowest = where(traits.fits_ahead * (traits.row_unit < a.tile_lines), _LOWEST_TILE, a.tile_lines)
    most = maximum(fewest, ceil(m / (lowest * a.cluster_blocks)))
    wave = setting.room / across
    waves = ceil(fewest / wave)
    counts = [fewest, fewest + 1, wave / 2, waves * wave, (waves + (waves > 1)) * wave]
    which, down = _distinct(floor(np.array(counts) + 1e-9).clip(fewest, most).T)
    tiles = down * across[which]
    if traits.folds_triangle.any():
        tiles = _folded(each.of(which), down, tiles)
    return Ways(candidate[which], place[which], m[which], n[which], down, tiles, tiles * 0 + 1)


def _folded(facts: Facts, down: Array, tiles: Array) -> Array:
    """About how many jobs a triangle has, of a square of `tiles`: as in launches/folding.py."""
    height = facts.a.tile_lines * facts.a.cluster_blocks
    width = facts.traits.tile_columns * facts.b.cluster_blocks
    longest = ceil((down + 1) * height / width) + (height % width > 0) * (width % height > 0)
    return minimum(
        tiles + (down > 1) * tiles / down, ceil(down / 2) * longest * facts.setting.batch
    )


def _distinct(options: Array) -> tuple[Array, Array]:
    """Each row's different values, in rising order: the numbers of their rows, and the values."""
    options = np.sort(options)
    is_new = np.ones(options.shape, bool)
    is_new[:, 1:] = options[:, 1:] > options[:, :-1]
    return is_new.nonzero()[0], options[is_new]
