"""The host's half of csrc_templates/scheduler/wrapping.cuh."""

from collections.abc import Set

from gemmary.bundle.expressions import Expression
from gemmary.bundle.schedule import Word
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.launches.tensors import choice
from gemmary.hardware.coords import MatrixCoord

WRAP = Field("wrap", "wrap")
# The struct's members, in order. Each is also the name of a variable.
_MEMBERS = ("wrap_rows", "wrap_columns", "grid_rows", "grid_columns")
# A grid is wrapped into about this many waves of jobs, so that an unfilled last one costs little.
_WAVES = 32


def wrapped(shapes: Set[str], cluster: MatrixCoord) -> dict[str, Expression]:
    """Variables that shrink the grid along each axis that outputs of these `shapes` reduce.

    They give the `period_down` and `period_across` of the jobs, and `slots_down` and
    `slots_across`, which count blocks.
    """
    batch, wanted = "max(1, outer * inner)", "wanted_jobs"
    down, rows = f"max(isqrt({wanted}), {wanted} // tiles_across)", f"period_down * {batch}"
    # As many columns as fit in the waves that the wanted ones would take.
    across = f"round_up(round_up({wanted} * {batch}, {rows}), resident_clusters) // ({rows})"
    if shapes == {"per_row"}:
        down = "tiles_down"
    elif shapes == {"per_column"}:
        down, across = f"ceil_div({wanted}, tiles_across)", "tiles_across"
    return {
        wanted: f"ceil_div({_WAVES} * resident_clusters, {batch})",
        "wraps": f"slices <= 1 and tiles_down * tiles_across > {wanted}",
        # A job of several tiles cannot also be shared out.
        "slices": choice("wraps", "1", "slices"),
        "period_down": choice("wraps", f"min(tiles_down, {down})", "tiles_down"),
        "period_across": choice("wraps", f"min(tiles_across, {across})", "tiles_across"),
        "wrap_rows": f"{cluster.row} * period_down",
        "wrap_columns": f"{cluster.column} * period_across",
        "grid_rows": f"{cluster.row} * tiles_down",
        "grid_columns": f"{cluster.column} * tiles_across",
        "slots_down": "min(grid_rows, 2 * wrap_rows)",
        "slots_across": "min(grid_columns, 2 * wrap_columns)",
    }


def unwrapped(cluster: MatrixCoord) -> dict[str, Expression]:
    """The same for a kernel that gives each tile a job and slots of its own."""
    return {
        "period_down": "tiles_down",
        "period_across": "tiles_across",
        "slots_down": f"{cluster.row} * tiles_down",
        "slots_across": f"{cluster.column} * tiles_across",
    }


def wrap_words(field: Field) -> list[Word]:
    return [Word(field.offset + 4 * i, "s32", name) for i, name in enumerate(_MEMBERS)]
