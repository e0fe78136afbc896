"""How TMA copies one operand's tile into a stage."""

from dataclasses import dataclass, replace

from gemmary.catalog.design import Operand
from gemmary.catalog.hopper.memory import SWIZZLE_SPANS
from gemmary.catalog.rejection import require

# A swizzle's pattern is this tall.
_PATTERN_ROWS, _FEWEST_STRIPS = 8, 4


@dataclass(frozen=True)
class OperandCopy:
    """The boxes that bring in one stage of A or B."""

    box: tuple[int, int]
    swizzle_bytes: int
    lines: int
    """Stored rows for each position along M or N."""
    is_clipped: bool
    """Whether the box has no more rows than the matrix."""
    granule: int
    """A tile starts on a multiple of this many positions."""

    def constants(self) -> dict[str, int]:
        return {
            "kSwizzleBytes": self.swizzle_bytes,
            "kLines": self.lines,
            "kClipsBox": int(self.is_clipped),
            "kBoxRows": self.box[0],
        }

    def in_strips(self) -> "OperandCopy":
        """With lower boxes, of which a tile that has few rows loads only some."""
        rows, columns = self.box
        heights = range(
            _PATTERN_ROWS, max(_PATTERN_ROWS, rows // _FEWEST_STRIPS) + 1, _PATTERN_ROWS
        )
        height = max(each for each in heights if rows % each == 0)
        return replace(self, box=(height, columns), is_clipped=False)


def plan_copy(
    operand: Operand, extent: int, share: int, depth: int, ranges: int = 1
) -> OperandCopy:
    """Takes the widest box that tiles the operand's tile, and each warpgroup's `share` of it.

    The tile is `extent` along M or N, from that many separate `ranges` of the operand, by `depth`
    along K.
    """
    encoding, size = operand.encoding, operand.shared_element.size
    lines = encoding.lines(operand.element.parts)
    if operand.k_major:
        rows, columns = extent * lines // ranges, depth // operand.element.per_byte
    else:
        rows, columns = depth, share // ranges
    span = next((span for span in SWIZZLE_SPANS if columns * size % span == 0), 0)
    require(span, "tile", f"an operand's contiguous side must be a multiple of {32 // size}")
    return OperandCopy(
        box=(rows, span // size),
        swizzle_bytes=span,
        lines=lines,
        is_clipped=operand.k_major and encoding.may_clip and ranges == 1,
        granule=1 if operand.k_major else span // size,
    )
