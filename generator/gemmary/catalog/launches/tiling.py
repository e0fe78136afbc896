"""The host's half of csrc_templates/scheduler/tiling.cuh."""

from typing import NamedTuple

from gemmary.bundle.contract import Remark
from gemmary.bundle.expressions import Expression
from gemmary.bundle.schedule import Definitions, Word

# Jobs are numbered in 32 bits, and a block steps past the last.
_MOST_JOBS = 2**31 - 2**22
TOO_MANY_JOBS = Remark(
    f"numbered > {_MOST_JOBS}",
    f"The call is $numbered jobs, and one launch takes {_MOST_JOBS}. Split it up.",
)

# The struct's members, in order. Each is also the name of a variable.
_DIVISORS = (
    "tile_count",
    "slice_count",
    "inner_batches",
    "tiles_per_batch",
    "tiles_per_group",
    "group_rows",
    "last_group_rows",
)
_COUNTS = (
    "tile_columns",
    "full_groups",
    "step_count",
    "streamed_count",
    "range_spacing",
    "strip_height",
    "reads_a_once",
    "reads_b_once",
)
_DIVISOR_WORDS = ("{}", "divisor_multiplier({})", "divisor_shift({})")
_WORDS = (
    *(("u32", word.format(name)) for name in _DIVISORS for word in _DIVISOR_WORDS),
    *(("s32", name) for name in _COUNTS),
)


class Tiling(NamedTuple):
    """How one launch numbers its tiles. A tile here is what a whole cluster computes."""

    tile_rows: Expression
    tile_columns: Expression
    outer_batches: Expression = "outer"
    inner_batches: Expression = "inner"
    group_rows: Expression = "1"
    step_count: Expression = "0"
    slice_count: Expression = "1"
    streamed_count: Expression = "0"
    range_spacing: Expression = "0"
    strip_height: Expression = "0"
    reads_a_once: Expression = "0"
    reads_b_once: Expression = "0"
    blocks_per_job: Expression = "1"

    def definitions(self) -> Definitions:
        """A variable for each of the struct's words. A launch's grid may use `tile_count`."""
        definitions = self._asdict() | {
            "tiles_per_batch": "tile_rows * tile_columns",
            "tile_count": "tiles_per_batch * outer_batches * inner_batches",
            "tiles_per_group": "group_rows * tile_columns",
            "last_group_rows": "tile_rows % group_rows or group_rows",
            "full_groups": "tile_rows // group_rows",
            "numbered": "max(tile_count * slice_count * blocks_per_job, "
            "streamed_count * step_count)",
        }
        return tuple(definitions.items())


def tiling_words(offset: int) -> list[Word]:
    return [Word(offset + 4 * i, kind, name) for i, (kind, name) in enumerate(_WORDS)]
