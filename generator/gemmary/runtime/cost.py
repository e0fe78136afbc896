"""Estimates how long a candidate takes."""

from gemmary.hardware.coords import ceil_div
from gemmary.runtime.candidates import Candidate
from gemmary.runtime.device import Card
from gemmary.runtime.tiling import tile_problem


def estimate(candidate: Candidate, card: Card) -> float:
    """In cycles of one multiprocessor."""
    kernel, tile = candidate.kernel, candidate.kernel.tile
    tiling = tile_problem(kernel, candidate.problem, card)
    waves = ceil_div(tiling.jobs * kernel.cluster.product(), card.multiprocessors)
    # Loading is not free even where it hides: a busy card is limited by its power.
    k_tile = tile.product() / 2048 + 0.2 * (tile.mn // kernel.cluster).sum() * tile.k / 16
    by_rows = candidate.problem.matrices["d"].row_alignment > 0
    epilogue = tile.mn.product() / (16 if by_rows else 1)
    return waves * (tiling.k_tiles * k_tile + epilogue)
