"""The host's half of csrc_templates/scheduler/folded_triangle.cuh."""

from math import gcd

from gemmary.bundle.expressions import Expression
from gemmary.hardware.coords import MatrixCoord


def folded(tile: MatrixCoord, is_lower: bool) -> dict[str, Expression]:
    """The grid of pairs of rows, for a cluster's `tile` of D."""
    height, width = tile
    # The diagonal may leave each of a pair's rows nearly a tile before that row's end.
    spare = 2 * (width - gcd(height, width))
    if is_lower:
        longest = f"((tiles_down + 1) * {height} + {spare}) // {width}"
        most = f"tiles_across + ceil_div(tiles_down // 2 * {height}, {width})"
    else:
        skipped = f"max(0, (tiles_down - 1) * {height} - {spare})"
        longest = f"2 * tiles_across - ceil_div({skipped}, {width})"
        most = "min(2, tiles_down) * tiles_across"
    return {"period_down": "ceil_div(tiles_down, 2)", "period_across": f"min({longest}, {most})"}
