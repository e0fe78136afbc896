"""How each op_class lays a warp over its tile, and what that asks of shared memory."""

from dataclasses import dataclass, field

from gemmary.catalog.design import Operand
from gemmary.catalog.rejection import require
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.instructions import Instruction

_WMMA_SCRATCH_PITCH = 24


@dataclass(frozen=True)
class TileLayout:
    """How an operand's tile lies in shared memory: see csrc_templates/layout/operand_tile.cuh."""

    granule: int = 16
    """The bytes that the swizzle moves together."""
    row_step: int = 1
    """The swizzle changes every this many rows."""
    padding: int = 0
    """Bytes after each row, in place of a swizzle."""

    def constants(self) -> dict[str, int]:
        return {
            "kPadding": self.padding,
            "kSwizzleGranule": self.granule,
            "kSwizzleRowStep": self.row_step,
        }


@dataclass(frozen=True, kw_only=True)
class SimtLayout(TileLayout):
    """A tile's layout, and how SIMT lanes share out its positions along M or N."""

    lanes: int
    run: int
    """The adjacent positions that a lane takes."""
    steps_per_load: int

    def constants(self) -> dict[str, int]:
        own = {"kLanes": self.lanes, "kRun": self.run, "kStepsPerLoad": self.steps_per_load}
        return super().constants() | own


@dataclass(frozen=True)
class WarpShape:
    """A warp's device class, and what the rest of the kernel must know about it."""

    header: str
    band: MatrixCoord
    """The height of a strip of its accumulators, and the period of their columns."""
    layouts: tuple[TileLayout, TileLayout]
    constants: dict[str, int] = field(default_factory=dict)
    scratch_bytes: int = 0
    takes_math: bool = False
    """Whether it issues its instruction through a class from csrc_templates/warp/math.cuh."""


def shape_warp(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    """The shape of a warp that covers `tile` with this instruction."""
    if instruction.family == "scalar":
        return _simt(instruction, tile, a, b)
    if instruction.family == "wmma":
        _require_at_least(tile, GemmCoord(16, 16, 32))
        padded = TileLayout(padding=16)
        constants = {"kScratchPitch": _WMMA_SCRATCH_PITCH}
        scratch = 16 * _WMMA_SCRATCH_PITCH * 4
        return WarpShape("warp/wmma", MatrixCoord(16, 8), (padded, padded), constants, scratch)
    if instruction.threads == 8:
        _require_at_least(tile, GemmCoord(16, 16, 8))
        return WarpShape("warp/quad_pairs", MatrixCoord(16, 8), (TileLayout(), TileLayout()))
    return _tensor_op(instruction, tile, a, b)


def _tensor_op(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    def min_side(operand: Operand, side: int) -> int:
        size = operand.shared_element.size
        uses_ldmatrix = size == 2 or (operand.k_major and size < 8)
        # ldmatrix brings four registers at a time.
        return max(side, 32 // instruction.b_registers) if uses_ldmatrix else side

    def layout(operand: Operand) -> TileLayout:
        # Without ldmatrix, lanes gather from four rows: bytes from every fourth, the rest adjacent.
        size = operand.shared_element.size
        if size == 16 and operand.k_major:
            return TileLayout(granule=64)
        if size >= 8 or (size == 4 and not operand.k_major):
            return TileLayout(granule=32)
        return TileLayout(row_step=4 if size == 1 and not operand.k_major else 1)

    m, n, k = instruction.shape
    _require_at_least(tile, GemmCoord(min_side(a, m), min_side(b, n), 2 * k))
    return WarpShape("warp/tensor_op", MatrixCoord(m, 8), (layout(a), layout(b)), takes_math=True)


def _simt(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    _require_at_least(tile, GemmCoord(8, 8, 2 * instruction.shape.k))
    steps = tile.k // instruction.shape.k
    work = tile.mn.product() // 32 * steps * (4 if a.element.part else 1)
    require(
        work <= 4096, "warp_tile", f"its loop would be {work} instructions, and 4096 is the most"
    )

    def layout(operand: Operand, extent: int, lanes: int) -> SimtLayout:
        widest = min(4, 16 // (operand.shared_element.size * instruction.shape.k))
        if operand.k_major:
            return SimtLayout(lanes=lanes, run=1, steps_per_load=min(widest, steps // 2))
        return SimtLayout(lanes=lanes, run=min(widest, extent // lanes), steps_per_load=1)

    lanes_m = 8 if tile.m > tile.n else 4
    for_a, for_b = layout(a, tile.m, lanes_m), layout(b, tile.n, 32 // lanes_m)
    band_rows = max(for_a.run, min(2, tile.m // lanes_m))
    band = MatrixCoord(band_rows * lanes_m, for_b.run * for_b.lanes)
    return WarpShape("warp/simt", band, (for_a, for_b), takes_math=True)


def _require_at_least(tile: GemmCoord, minimum: GemmCoord) -> None:
    require(
        tile >= minimum, "warp_tile", f"with this instruction a warp tile is at least {minimum}"
    )
