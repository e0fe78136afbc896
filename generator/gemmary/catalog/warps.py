"""How each op_class lays a warp over its tile, and what that asks of shared memory."""

from dataclasses import dataclass, field

from gemmary.catalog.design import Operand
from gemmary.catalog.rejection import require
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.instructions import Instruction

_WMMA_SCRATCH_PITCH = 24


@dataclass(frozen=True)
class WarpShape:
    header: str
    band: MatrixCoord
    """The height of a strip of its accumulators, and the period of their columns."""
    operand_constants: tuple[dict[str, int], dict[str, int]]
    constants: dict[str, int] = field(default_factory=dict)
    scratch_bytes: int = 0


def shape_warp(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    if instruction.family == "scalar":
        return _simt(instruction, tile, a, b)
    if instruction.family == "wmma":
        _require_at_least(tile, GemmCoord(16, 16, 32))
        padded = _layout(padding=16)
        constants = {"kScratchPitch": _WMMA_SCRATCH_PITCH}
        scratch = 16 * _WMMA_SCRATCH_PITCH * 4
        return WarpShape("warp/wmma", MatrixCoord(16, 8), (padded, padded), constants, scratch)
    if instruction.threads == 8:
        _require_at_least(tile, GemmCoord(16, 16, 8))
        return WarpShape("warp/quad_pairs", MatrixCoord(16, 8), (_layout(), _layout()))
    return _tensor_op(instruction, tile, a, b)


def _tensor_op(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    def least_side(operand: Operand, side: int) -> int:
        size = operand.shared_element.size
        uses_ldmatrix = size == 2 or (operand.k_major and size < 8)
        # ldmatrix brings four registers at a time.
        return max(side, 32 // instruction.b_registers) if uses_ldmatrix else side

    def layout(operand: Operand) -> dict[str, int]:
        # Without ldmatrix, lanes gather from four rows: bytes from every fourth, the rest adjacent.
        size = operand.shared_element.size
        if size == 16 and operand.k_major:
            return _layout(granule=64)
        if size >= 8 or (size == 4 and not operand.k_major):
            return _layout(granule=32)
        return _layout(row_step=4 if size == 1 and not operand.k_major else 1)

    m, n, k = instruction.shape
    _require_at_least(tile, GemmCoord(least_side(a, m), least_side(b, n), 2 * k))
    return WarpShape("warp/tensor_op", MatrixCoord(m, 8), (layout(a), layout(b)))


def _simt(instruction: Instruction, tile: GemmCoord, a: Operand, b: Operand) -> WarpShape:
    _require_at_least(tile, GemmCoord(8, 8, 2 * instruction.shape.k))
    steps = tile.k // instruction.shape.k
    work = tile.mn.product() // 32 * steps * (4 if a.element.part else 1)
    require(
        work <= 4096, "warp_tile", f"its loop would be {work} instructions, and 4096 is the most"
    )

    def constants(operand: Operand, extent: int, lanes: int) -> dict[str, int]:
        widest = min(4, 16 // (operand.shared_element.size * instruction.shape.k))
        run = 1 if operand.k_major else min(widest, extent // lanes)
        steps_per_load = min(widest, steps // 2) if operand.k_major else 1
        return _layout() | {"kLanes": lanes, "kRun": run, "kStepsPerLoad": steps_per_load}

    lanes_m = 8 if tile.m > tile.n else 4
    for_a, for_b = constants(a, tile.m, lanes_m), constants(b, tile.n, 32 // lanes_m)
    band_rows = max(for_a["kRun"], min(2, tile.m // lanes_m))
    band = MatrixCoord(band_rows * lanes_m, for_b["kRun"] * for_b["kLanes"])
    return WarpShape("warp/simt", band, (for_a, for_b))


def _layout(granule: int = 16, row_step: int = 1, padding: int = 0) -> dict[str, int]:
    return {"kPadding": padding, "kSwizzleGranule": granule, "kSwizzleRowStep": row_step}


def _require_at_least(tile: GemmCoord, least: GemmCoord) -> None:
    require(tile >= least, "warp_tile", f"with this instruction a warp tile is at least {least}")
