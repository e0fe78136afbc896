"""The rules and shared-memory layout of `mainloop: pipelined` and `mainloop: multistage`."""

from collections.abc import Callable
from dataclasses import replace

from gemmary.bundle.records import Tactic, Variant, has_residues, is_scaled, scales_along_k
from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.design import Design, Operand, operands_of
from gemmary.catalog.family import Draft
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.moduli import moduli_of
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.portable.maths import warp_math
from gemmary.catalog.portable.warps import WarpShape, shape_warp
from gemmary.catalog.rejection import Unsuited, require
from gemmary.catalog.splits import checked_split, split_components
from gemmary.catalog.types import sum_element
from gemmary.hardware.architectures import Feature
from gemmary.hardware.coords import MatrixCoord, round_up
from gemmary.hardware.elements import ELEMENTS

_MAX_ACCESSES = 64
_FROM_RESIDUES, _NO_RECONSTRUCTION = "residues/from_residues", "residues/no_reconstruction"


def design_multistage(draft: Draft) -> Design:
    return _design(draft, _multistage_stages)


def design_pipelined(draft: Draft) -> Design:
    return _design(draft, _pipelined_stages)


def _multistage_stages(request: Request, alignment: int) -> int:
    operands = operands_of(request.variant)
    if any(operand.element != operand.shared_element for operand in operands):
        raise Unsuited("mainloop", "only pipelined converts its operands on the way in")
    if alignment * operands[0].element.bits < 32:
        raise Unsuited("alignment", "multistage copies at least 4 bytes at a time")
    stages = request.choices.stages or 3
    require(2 <= stages <= 16, "stages", "multistage has 2 to 16 stages")
    return stages


def _pipelined_stages(request: Request, alignment: int) -> int:
    if is_scaled(request.variant):
        raise Unsuited("mainloop", "pipelined takes no scales")
    if request.choices.stages not in (None, 2):
        raise Unsuited("stages", "pipelined has two stages")
    return 2


def _design(draft: Draft, count_stages: Callable[[Request, int], int]) -> Design:
    """Checks a draft and lays out its shared memory. `count_stages` has a mainloop's own rules."""
    variant, choices, arch = draft.request.variant, draft.request.choices, draft.arch
    instruction, tile, warp_tile = draft.instruction, draft.tile, draft.warp_tile
    operands = a, b = operands_of(variant)
    alignment = _alignment(operands, choices)
    draft.mainloop.check_architecture(arch)
    stages = count_stages(draft.request, alignment)
    warps, math = _count_warps(draft), warp_math(variant, instruction.shape.m)
    registers = warp_tile.mn.product() // 32 * math.sums * (2 if math.accumulator == "f64" else 1)
    limit = 128 if warps <= 8 else 64
    rule = f"each thread's sums would take {registers} registers, and there is room for {limit}"
    require(registers <= limit, "warp_tile", rule)
    warp = _with_scales(shape_warp(instruction, warp_tile, a, b), variant)

    operand_constants, tile_bytes = {}, []
    for name, operand, extent, layout in zip("ab", operands, tile.mn, warp.layouts, strict=True):
        vector, depth = alignment // operand.element.per_byte, tile.k // operand.element.per_byte
        vector = 16 if operand.codes else vector
        rows, columns = (extent, depth) if operand.k_major else (depth, extent)
        row_bytes = columns * operand.shared_element.size
        require(row_bytes >= 16, "tile", "an operand's contiguous side must be at least 16 bytes")
        accesses = rows * columns // vector // (32 * warps)
        rule = f"each thread would make {accesses} loads of a tile, and {_MAX_ACCESSES} is the most"
        require(accesses <= _MAX_ACCESSES, "tile", rule)
        tile_bytes.append(round_up(rows * (row_bytes + layout.padding), 128))
        operand_constants[name] = {
            **layout.constants(),
            "kVector": vector,
            "kInterleave": operand.interleave,
        }

    store, epilogue = choices.store or "staged", draft.request.epilogue
    partitions = tile.k // warp_tile.k
    pairing = pairing_of(epilogue)
    # A vector that runs along N cannot be divided.
    pairing.check_warp_tile(warp_tile, max(warp.band.column, 1 if b.k_major else alignment))
    piece_width = _piece_width(variant, warp, warp_tile.n // pairing.sums)
    piece_bytes = warp.band.row * piece_width * ELEMENTS[variant.output].size
    split = checked_split(draft.request, arch)
    # Residues need tensor cores for bytes, and sides that the host knows.
    reconstructs = has_residues(variant) and arch.has(Feature.MMA_TURING) and not variant.cuts
    stages_sums = partitions > 1 or split == "cluster" or reconstructs
    # These uses follow one another, each in the same memory.
    shared_bytes = max(
        stages * sum(tile_bytes),
        warps * warp.scratch_bytes,
        tile.mn.product() * ELEMENTS[sum_element(variant)].size if stages_sums else 0,
        warps // partitions * piece_bytes if store == "staged" and epilogue.d else 0,
    )
    rule = (
        f"it needs {shared_bytes} bytes of shared memory, and {arch.name} has {arch.shared_bytes}"
    )
    require(shared_bytes <= arch.shared_bytes, "stages" if choices.stages else "tile", rule)

    tactic = Tactic(
        arch=arch.name,
        op_class=instruction.op_class,
        mainloop=draft.mainloop.name,
        tile=tile,
        warp_tile=warp_tile,
        instruction=instruction.shape,
        cluster=MatrixCoord(1, 1),
        stages=stages,
        alignment=alignment,
        partitions_k=partitions,
        swizzle=choices.swizzle or "grouped",
        split_k=split,
        store=store,
    )
    return Design(
        tactic,
        instruction,
        operands,
        registers,
        threads=32 * warps,
        shared_bytes=shared_bytes,
        grid="per_job",
        components={
            "kernel": "kernel/uniform_product",
            "warp": warp.header,
            "sources": grouping_of(variant).iterators,
            "mainloop": f"mainloop/{draft.mainloop.name}",
            "reconstruction": _FROM_RESIDUES if reconstructs else _NO_RECONSTRUCTION,
            "grid": "scheduler/even_grid",
            **split_components(split, draft.request),
            "pairing": pairing.header,
            "store": f"epilogue/{store if epilogue.d else 'no'}_store",
        },
        constants={
            "kStages": stages,
            "kStageBytes": sum(tile_bytes),
            "kOffsetOfB": tile_bytes[0],
            "kIsSimt": int(instruction.op_class == "simt"),
            "kRowUnit": tile.m,
            "kPieceWidth": piece_width,
            "kStagingOffset": 0,
            "kTicketOffset": 0,
            "kWarpsPerTile": warps // partitions,
            **warp.constants,
        },
        operand_constants=operand_constants,
        piece_width=piece_width,
        slots=(tile.m // warp.band.row, tile.n // warp_tile.n),
        math=math.device_class if warp.takes_math else "",
        # Blocks that start early spread unevenly over the card, which costs more than it gains.
        dependent_launch=False,
        moduli=moduli_of(a.element.parts) if reconstructs else None,
    )


def _with_scales(plain: WarpShape, variant: Variant) -> WarpShape:
    """The warp for the variant, given how one would lie with no scales."""
    if operands_of(variant)[1].codes:
        return replace(plain, header="warp/converting_tensor_op")
    return replace(plain, header="warp/promoted_tensor_op") if scales_along_k(variant) else plain


def _alignment(operands: tuple[Operand, Operand], choices: Choices) -> int:
    """The elements in one load: as chosen, or else as many as fit 16 bytes and any interleave."""
    per_byte = operands[0].element.per_byte
    runs = [each.interleave * per_byte for each in operands if each.interleave > 1]
    widest = min([128 // operands[0].shared_element.bits, *runs])
    alignment = choices.alignment or widest
    rule = f"for these operands it is a power of two from {per_byte} to {widest}"
    require(per_byte <= alignment <= widest and alignment.bit_count() == 1, "alignment", rule)
    return alignment


def _count_warps(draft: Draft) -> int:
    tile, warp_tile, given = draft.tile, draft.warp_tile, draft.request.choices.partitions_k
    for field, sides in (("tile", tile), ("partitions_k", [given or 1]), ("warp_tile", warp_tile)):
        require(all(n.bit_count() == 1 for n in sides), field, "this mainloop takes powers of two")
    require(warp_tile <= tile, "warp_tile", "the warp tile must divide the tile")
    rule = "it must be the tile's K over the warp tile's"
    require(given in (None, tile.k // warp_tile.k), "partitions_k", rule)
    warps = (tile // warp_tile).product()
    require(warps <= 16, "warp_tile", f"a block would have {warps} warps, and 16 is the most")
    return warps


def _piece_width(variant: Variant, warp: WarpShape, warp_width: int) -> int:
    """A 128-byte line of D if there is room, but at most 32 values a lane, or fewer if complex."""
    values = (
        1024 * 4 // ELEMENTS[sum_element(variant)].size if ELEMENTS[variant.element].part else 1024
    )
    width = min(warp_width, 128 // ELEMENTS[variant.output].size, values // warp.band.row)
    return max(width, warp.band.column)
