"""The rules of `mainloop: warp_specialized`."""

from functools import cache

from gemmary.bundle.records import MIRRORED, Tactic, Variant
from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.design import Design, Operand
from gemmary.catalog.encodings import PLAIN
from gemmary.catalog.family import Draft
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.hopper.memory import Memory, lay_out_memory
from gemmary.catalog.hopper.operands import plan_copy
from gemmary.catalog.hopper.places import Place, place_and_math
from gemmary.catalog.hopper.scales import Side, plan_block_boxes
from gemmary.catalog.hopper.warpgroups import GroupMath
from gemmary.catalog.launches.grids import Fit
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.rejection import Unsuited, require
from gemmary.catalog.splits import checked_split, split_components
from gemmary.catalog.triangles import MIRRORING_STORE, skips_tiles
from gemmary.catalog.types import arithmetic_element, output_elements
from gemmary.catalog.variants import shape_in_kernel
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import GemmCoord, MatrixCoord, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

# By the number of consumers: a producer's registers, a consumer's, and the max for its sums.
_REGISTER_BUDGETS = {2: (40, 232, 160), 3: (32, 160, 96)}
# Where most of the sums are only terms on their way, the epilogue has their registers to itself.
_MAX_SUMS_WITH_TERMS = 192
# The same for three consumers, whose fragments of B, or terms, are gone by then.
_MAX_SUMS_WITH_FRAGMENTS, _MAX_SUMS_WITH_SCALED_TERMS = 112, 128
# For two consumers that need more, and whose epilogue is lean enough to do with what is left.
_TIGHT_BUDGET = 24, 240, 192
# Groups of K look up new rows of both operands at every step.
_BUDGET_TO_GATHER_K = 56, 224
# A tile that starts on a multiple of this many columns can move any element in 16-byte vectors.
_VECTOR_COLUMNS = 16
_MAX_UNROLLED_EFFORT = 24
# The same for a thread with over 160 results. Longer code is as fast when a kernel runs again and
# again, but takes 10 microseconds more to fetch when other kernels have run between.
_MAX_EFFORT_OF_MANY, _MANY_RESULTS = 19, 160
# What a matrix output adds to an epilogue's effort. Staging it takes little code.
_STORING_EFFORT = 9


def design_warp_specialized(draft: Draft) -> Design:
    """Checks a draft against the rules, and lays out its registers and shared memory."""
    variant, epilogue = draft.request.variant, draft.request.epilogue
    choices, tile, group_tile = draft.request.choices, draft.tile, draft.warp_tile
    (place, math), pairing = place_and_math(variant, choices.operands), pairing_of(epilogue)
    (a, b), grouping = math.operands, grouping_of(variant)
    cluster = choices.cluster or MatrixCoord(1, 1)
    draft.mainloop.check_architecture(draft.arch)
    if max(a.interleave, b.interleave, LAYOUTS[variant.layout_d].interleave) > 1:
        raise Unsuited("mainloop", "warp_specialized takes no interleaved layout")
    pairing.check_warpgroup_operands(b.encoding is PLAIN and not b.element.part)
    grouping.check_warpgroup(variant, a.k_major, pairing.ranges)
    _check_fixed_fields(choices, a, draft.instruction.shape)
    consumers = _count_consumers(place, math, tile, group_tile)
    sums = math.sum_registers(place.in_wgmma(group_tile))
    has_small_pieces = place.has_small_pieces or epilogue.only_reduces
    # A producer that gathers has no registers to give up.
    is_lean = has_small_pieces and not variant.cuts and _is_lean(variant, epilogue, pairing.sums)
    producer_registers, consumer_registers = _budget_registers(math, sums, consumers, is_lean)
    if variant.cuts == "k" and producer_registers and consumers == 2:
        producer_registers, consumer_registers = _BUDGET_TO_GATHER_K
    require(cluster.product() <= 8, "cluster", "a cluster has at most 8 blocks")
    place.check_tile(tile, group_tile, pairing)

    copies = {
        "a": plan_copy(a, tile.m, group_tile.m, tile.k),
        "b": plan_copy(b, tile.n, group_tile.n, tile.k, pairing.ranges),
    }
    row_unit, runs = place.row_unit(math, tile), place.runs(math, group_tile, pairing.ranges)
    start_unit = row_unit
    if grouping.has_ragged_rows:
        copies["a"], start_unit, runs = copies["a"].in_strips(), 1, (1, runs[1])
    columns = tile.n * copies["b"].lines // pairing.ranges
    sides = [
        Side("a", a.arrays, tile.m * copies["a"].lines, 1, start_unit, runs[0]),
        Side("b", b.arrays, columns, pairing.ranges, columns, runs[1]),
    ]
    tile_bytes = tile.m * tile.k * a.element.bits // 8, tile.n * tile.k * b.element.bits // 8
    first_bytes = place.in_wgmma(GemmCoord(*tile_bytes, 0)).m
    block_boxes, scale_room = plan_block_boxes(sides, tile.k, first_bytes)
    stage_bytes = round_up(sum(tile_bytes), 1024) + scale_room

    # The reduction can start early only if this leaves it registers.
    split = checked_split(draft.request, draft.arch)
    makes_room = split == "parallel" and not consumer_registers and epilogue.effort < 8
    is_crowded = consumers == 3 or (makes_room and sums > 32)
    # Complex pieces are too low for staging to pay.
    store = choices.store or ("staged" if math.parts == 1 else "direct")
    # A narrower piece needs fewer registers. Spare ones can hold a wide piece of one more matrix.
    has_spare_registers = tile == group_tile and consumer_registers > 0 and sums <= 128
    max_matrices = 1 if has_spare_registers else 0
    is_narrow = is_crowded or pairing.sums > 1 or epilogue.matrices > max_matrices
    is_staged = store == "staged" and epilogue.d is not None
    is_storable = not is_staged or ELEMENTS[variant.output].size <= 8
    require(is_storable, "store", f"TMA cannot store {variant.output}")
    # In these modes, the warps of a warpgroup all finish the same rows.
    has_crews = split in ("none", "parallel", "cluster")
    pieces = place.pieces(variant, math, group_tile, pairing, is_staged, is_narrow, has_crews)
    # Whether those warps finish pieces of 16 rows together, one above another.
    stacks_pieces = place.warps_across == math.parts == 1 and split in ("none", "parallel")
    # Taking turns costs registers, and each block of a cluster finishes only some pieces.
    may_take_turns = (
        place.has_small_pieces and sums <= _REGISTER_BUDGETS[2][2] and split != "cluster"
    )
    memory = lay_out_memory(draft, is_staged, stage_bytes, pieces, 4 * consumers, may_take_turns)
    granules = {
        name: max([copy.granule, *(x.granule for n, x in block_boxes.items() if n[0] == name)])
        for name, copy in copies.items()
    }
    fit = Fit(row_unit, granules["a"], max(_VECTOR_COLUMNS, granules["b"]))

    tactic = Tactic(
        arch=draft.arch.name,
        op_class="tensorop",
        mainloop=draft.mainloop.name,
        tile=tile,
        warp_tile=group_tile,
        instruction=draft.instruction.shape,
        cluster=cluster,
        stages=memory.stages,
        alignment=16 // a.element.size,
        partitions_k=1,
        swizzle=choices.swizzle or "grouped",
        split_k=split,
        store=store,
        operands=place.name,
    )
    return Design(
        tactic,
        draft.instruction,
        math.operands,
        sums,
        # Registers move between whole warpgroups, and a group's rows may have to be gathered.
        # Otherwise one producer warp is enough.
        threads=128 * consumers + (128 if consumer_registers or variant.cuts else 32),
        shared_bytes=memory.size,
        grid="persistent",
        components={
            "kernel": "kernel/specialized_product",
            "place": place.header,
            "warp": math.header,
            "sources": grouping.box_sources,
            "mainloop": "mainloop/warp_specialized",
            "grid": "scheduler/fitted_grid",
            **split_components(split, draft.request),
            "pairing": pairing.header,
            "store": _store_header(draft.request, is_staged, stacks_pieces),
        },
        constants={
            **memory.constants,
            **place.constants(memory.stages),
            "kScaleRoom": scale_room,
            "kConsumers": consumers,
            "kProducerRegisters": producer_registers,
            "kConsumerRegisters": consumer_registers,
            "kRowUnit": fit.row_unit,
            "kPieceHeight": pieces.height,
            "kPieceWidth": pieces.width,
            "kCrewWarps": pieces.crew,
            "kWarpsPerTile": 4 if tile == group_tile else 4 * consumers,
        },
        operand_constants={name: copy.constants() for name, copy in copies.items()},
        piece_width=pieces.width,
        slots=(tile.m // pieces.height, place.warps_across * tile.n // group_tile.n),
        fit=fit,
        instruction_operands=place.wgmma_operands(a, b),
        narrower_instructions=tuple(map(math.instruction, place.widths(math, group_tile)[:-1])),
        boxes={name: copy.box for name, copy in copies.items()} | memory.boxes,
        clipped_boxes=frozenset(name for name, copy in copies.items() if copy.is_clipped),
        block_boxes=block_boxes,
        half_multiple=block_boxes["b_scales"].granule if "b_scales" in block_boxes else 1,
        held_inputs=memory.held_inputs,
        held_turns=memory.held_turns,
        unrolls_epilogue=(is_staged or epilogue.only_reduces)
        and _is_short(variant, epilogue, memory, group_tile.mn.product() // 128 // pairing.sums),
        input_barrier_offset=memory.input_barrier_offset,
        dependent_launch=True,
        thread_bound=512 if makes_room else 0,
    )


def _store_header(request: Request, is_staged: bool, stacks_pieces: bool) -> str:
    variant, epilogue = request.variant, request.epilogue
    if not is_staged:
        return "epilogue/direct_store" if epilogue.d else "epilogue/no_store"
    # Only a triangle's own grid starts each row of tiles where a box's columns may start.
    mirrors = variant.triangle == MIRRORED and skips_tiles(variant, epilogue)
    suits = stacks_pieces and ELEMENTS[variant.output].bits == 16
    return MIRRORING_STORE if mirrors and suits else "epilogue/box_store"


def _is_lean(variant: Variant, epilogue: Epilogue, sums: int) -> bool:
    """Whether it keeps few values for each element. One that is staged like D is soon gone."""
    if sums + epilogue.matrices <= 2:
        return True
    if not len(epilogue.stored) == epilogue.matrices == 2:
        return False
    elements = output_elements(variant, epilogue)
    return all(elements[name] == variant.output for name in epilogue.stored)


def _is_short(variant: Variant, epilogue: Epilogue, memory: Memory, results: int) -> bool:
    """Whether an epilogue is cheap to unroll. A plain one has an unrolled copy of its own."""
    loaded = [name for name in epilogue.inputs if name not in memory.held_inputs]
    shapes = {shape_in_kernel(epilogue.inputs[name], variant) for name in loaded}
    most = _MAX_EFFORT_OF_MANY if results > _MANY_RESULTS and epilogue.d else _MAX_UNROLLED_EFFORT
    return (
        shapes <= {"scalar", "per_row"}
        and all(f"{name}_output" in memory.boxes for name in epilogue.stored)
        and epilogue.effort <= most + _STORING_EFFORT * min(2, len(epilogue.stored))
        and arithmetic_element(variant) == "f32"
        and plain_when(epilogue) is None
    )


def _check_fixed_fields(choices: Choices, a: Operand, shape: GemmCoord) -> None:
    if choices.op_class not in (None, "tensorop"):
        raise Unsuited("op_class", "warp_specialized runs on tensor cores")
    if choices.alignment not in (None, 16 // a.element.size):
        raise Unsuited("alignment", "TMA reads rows that are aligned to 16 bytes")
    if choices.partitions_k not in (None, 1):
        raise Unsuited("partitions_k", "a warpgroup sums all of its tile's K")
    if choices.instruction not in (None, shape):
        raise Unsuited("instruction", f"for this warp tile, wgmma is {shape}")


@cache
def _count_consumers(place: Place, math: GroupMath, tile: GemmCoord, group_tile: GemmCoord) -> int:
    unit = place.in_wgmma(GemmCoord(math.band, 8, math.step))
    for axis, side, multiple in zip("MNK", tile, unit, strict=True):
        require(side % multiple == 0, "tile", f"for wgmma, {axis} must be a multiple of {multiple}")
    max_side = 256 // math.parts
    require(
        tile.mn <= max_side and tile.k <= 256, "tile", f"M and N are at most {max_side}, and K 256"
    )
    require(
        not any(group_tile % unit) and group_tile.k == tile.k,
        "warp_tile",
        f"a warpgroup takes a multiple of {unit.m} rows, a multiple of {unit.n} columns "
        "and the tile's K",
    )
    require(not any(tile % group_tile), "warp_tile", "the warp tile must divide the tile")
    math.check_tile(place.in_wgmma(group_tile))
    groups = (tile // group_tile).product()
    require(groups <= 3, "warp_tile", "at most three warpgroups can share a tile")
    # A tile for one warpgroup gets two, which take turns.
    return max(2, groups)


def _budget_registers(math: GroupMath, sums: int, consumers: int, is_lean: bool) -> tuple[int, int]:
    """A producer's registers and a consumer's, or zeros if none need move between them."""
    producer, consumer, max_sums = _REGISTER_BUDGETS[consumers]
    if (math.term_sets or math.has_fragments) and consumers == 2:
        max_sums = _MAX_SUMS_WITH_TERMS
    elif math.has_fragments:
        max_sums = _MAX_SUMS_WITH_FRAGMENTS
    elif math.term_sets and any(each.companions for each in math.operands):
        max_sums = _MAX_SUMS_WITH_SCALED_TERMS
    elif is_lean and consumers == 2 and sums > max_sums:
        producer, consumer, max_sums = _TIGHT_BUDGET
    rule = f"each thread would hold {sums} sums, and there are registers for {max_sums}"
    require(sums <= max_sums, "warp_tile", rule)
    return (producer, consumer) if sums > 64 or consumers > 2 else (0, 0)
