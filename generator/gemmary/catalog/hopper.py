"""The rules of `mainloop: warp_specialized`."""

from collections.abc import Iterator
from functools import cache

from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.design import Choices, Design, Operand
from gemmary.catalog.hopper_memory import SWIZZLE_SPANS, lay_out_memory
from gemmary.catalog.rejection import Unsuited, require
from gemmary.catalog.splits import checked_split, split_parts
from gemmary.catalog.warpgroups import GroupMath, group_math
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.coords import GemmCoord, MatrixCoord, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

# By the number of consumers: a producer's registers, a consumer's, and its most sums.
_REGISTER_BUDGETS = {2: (40, 232, 160), 3: (32, 160, 96)}
# Where most of the sums are only terms on their way, the epilogue has their registers to itself.
_MOST_WITH_TERMS = 192
_SCALE_BYTES = 2048


def completions(variant: Variant, choices: Choices, arch: Architecture) -> Iterator[Choices]:
    """`choices` with each tile and warp tile worth trying, best first."""
    math, given = group_math(variant), choices.get("warp_tile")
    tiles = (
        [choices["tile"]] if "tile" in choices else _tiles(math, given, choices.get("instruction"))
    )
    for tile in tiles:
        for warp_tile in [given] if given else _warp_tiles(math, tile):
            yield {**choices, "tile": tile, "warp_tile": warp_tile}


def _tiles(math: GroupMath, warp_tile: GemmCoord | None, step: GemmCoord | None) -> list[GemmCoord]:
    if warp_tile:
        return [GemmCoord(2 * warp_tile.m, warp_tile.n, warp_tile.k), warp_tile]
    sides = [(128, step.n)] if step else [(128, 256), (128, 128), (64, 64)]
    return [GemmCoord(m // math.parts, n // math.parts, 4 * math.step) for m, n in sides]


@cache
def _warp_tiles(math: GroupMath, tile: GemmCoord) -> list[GemmCoord]:
    splits = [(m, n) for m, n in ((2, 1), (3, 1), (1, 1), (1, 2)) if tile.m % (math.band * m) == 0]
    return [tile // GemmCoord(m, n, 1) for m, n in splits] or [tile]


def design(variant: Variant, choices: Choices, arch: Architecture) -> Design:
    math, epilogue = group_math(variant), choices["epilogue"]
    tile, group_tile = choices["tile"], choices["warp_tile"]
    cluster = choices.get("cluster", MatrixCoord(1, 1))
    (a, b), halves = math.operands, epilogue.halves
    instruction = math.instruction(group_tile.n)
    if arch.name != "sm_90a":
        raise Unsuited("mainloop", "warp_specialized runs only on sm_90a")
    if max(a.interleave, b.interleave, LAYOUTS[variant.layout_d].interleave) > 1:
        raise Unsuited("mainloop", "warp_specialized takes no interleaved layout")
    if halves > 1 and (a.decomposed or math.parts > 1):
        raise Unsuited("mainloop", "warp_specialized has no acc_left for complex or split products")
    _check_fixed_fields(choices, a, instruction.shape)
    consumers = _count_consumers(math, tile, group_tile)
    sums = math.sum_registers(group_tile)
    producer_registers, consumer_registers = _budget_registers(math, sums, consumers)
    require(cluster.product() <= 8, "cluster", "a cluster has at most 8 blocks")
    rule = "with acc_left and acc_right, a warpgroup takes all of the tile's N, a multiple of 16"
    require(halves == 1 or (group_tile.n == tile.n and tile.n % 16 == 0), "warp_tile", rule)

    lines = math.parts if a.decomposed else 1
    boxes = {
        "a": _box(a, tile.m * lines, group_tile.m, tile.k, sharers=cluster.column),
        "b": _box(b, tile.n * lines // halves, group_tile.n // halves, tile.k, sharers=cluster.row),
    }
    stage_bytes = round_up((tile.m + tile.n) * tile.k * a.element.size, 1024)
    if a.decomposed:
        boxes |= {"a_scales": (1, tile.m * lines), "b_scales": (1, tile.n * lines)}
        stage_bytes += _SCALE_BYTES

    # The reduction can start early only if this leaves it registers.
    split = checked_split(choices, arch)
    makes_room = split == "parallel" and not consumer_registers and epilogue.effort < 8
    is_crowded = consumers == 3 or (makes_room and sums > 32)
    # Complex pieces are too low for staging to pay.
    store = choices.get("store", "staged" if math.parts == 1 else "direct")
    # A narrower piece needs fewer registers.
    has_spare_registers = tile == group_tile and consumer_registers > 0 and sums <= 128
    is_narrow = is_crowded or halves == 2 or epilogue.matrices > has_spare_registers
    piece = (math.band // 4, _piece_width(variant, group_tile.n, halves, store, is_narrow))
    pieces = group_tile.m // math.band * group_tile.n // halves // piece[1]
    memory = lay_out_memory(
        variant, {**choices, "store": store}, arch, stage_bytes, piece, 4 * consumers, pieces
    )

    tactic = Tactic(
        arch=arch.name,
        op_class="tensorop",
        mainloop="warp_specialized",
        tile=tile,
        warp_tile=group_tile,
        instruction=instruction.shape,
        cluster=cluster,
        stages=memory.constants["kStages"],
        alignment=16 // a.element.size,
        partitions_k=1,
        swizzle=choices.get("swizzle", "grouped"),
        split_k=split,
        store=store,
    )
    may_clip = {"a": cluster.column == 1, "b": cluster.row == 1 and halves == 1}
    return Design(
        tactic,
        instruction,
        math.operands,
        sums,
        # Registers move between whole warpgroups; otherwise one producer warp is enough.
        threads=128 * consumers + (128 if consumer_registers else 32),
        shared_bytes=memory.size,
        grid="persistent",
        parts={
            "kernel": "kernel/specialized_product",
            "warp": math.header,
            "mainloop": "mainloop/warp_specialized",
            **split_parts(split),
            "store": "epilogue/box_store" if store == "staged" else "epilogue/direct_store",
        },
        constants={
            **memory.constants,
            "kDecomposed": int(a.decomposed),
            "kConsumers": consumers,
            "kProducerRegisters": producer_registers,
            "kConsumerRegisters": consumer_registers,
            "kPieceWidth": piece[1],
            "kWarpsPerTile": 4 if tile == group_tile else 4 * consumers,
        },
        operand_constants={
            name: {
                "kSwizzleBytes": boxes[name][1] * operand.shared_element.size,
                "kLines": lines,
                "kClipsBox": int(operand.k_major and may_clip[name] and not operand.decomposed),
            }
            for name, operand in zip("ab", math.operands, strict=True)
        },
        piece=piece,
        boxes=boxes | memory.boxes,
        held_inputs=memory.held_inputs,
        starts_early=True,
        thread_bound=512 if makes_room else 0,
    )


def _piece_width(variant: Variant, width: int, halves: int, store: str, is_narrow: bool) -> int:
    widths = [32, 16, 8]
    if store == "staged":
        size = ELEMENTS[variant.output].size
        require(size <= 8, "store", f"TMA cannot store {variant.output}")
        widths = [span // size for span in SWIZZLE_SPANS if 8 <= span // size <= 64]
    widths = [each for each in widths if each <= 32 or not is_narrow]
    fitting = [each for each in widths if width // halves % each == 0]
    require(fitting, "tile", f"a warpgroup's N must be a multiple of {widths[-1] * halves}")
    return fitting[0]


def _check_fixed_fields(choices: Choices, a: Operand, shape: GemmCoord) -> None:
    fixed = {
        "op_class": ("tensorop", "warp_specialized runs on tensor cores"),
        "alignment": (16 // a.element.size, "TMA reads rows that are aligned to 16 bytes"),
        "partitions_k": (1, "a warpgroup sums all of its tile's K"),
        "instruction": (shape, f"for this warp tile, wgmma is {shape}"),
    }
    for field, (value, rule) in fixed.items():
        if choices.get(field, value) != value:
            raise Unsuited(field, rule)


@cache
def _count_consumers(math: GroupMath, tile: GemmCoord, group_tile: GemmCoord) -> int:
    unit = GemmCoord(math.band, 8, math.step)
    for axis, side, multiple in zip("MNK", tile, unit, strict=True):
        require(side % multiple == 0, "tile", f"for wgmma, {axis} must be a multiple of {multiple}")
    most = 256 // math.parts
    require(tile.mn <= most and tile.k <= 256, "tile", f"M and N are at most {most}, and K 256")
    require(
        not any(group_tile % unit) and group_tile.k == tile.k,
        "warp_tile",
        f"a warpgroup takes a multiple of {unit.m} rows, a multiple of 8 columns and the tile's K",
    )
    require(not any(tile % group_tile), "warp_tile", "the warp tile must divide the tile")
    math.check_tile(group_tile)
    groups = (tile // group_tile).product()
    require(groups <= 3, "warp_tile", "at most three warpgroups can share a tile")
    # A tile for one warpgroup gets two, which take turns.
    return max(2, groups)


def _budget_registers(math: GroupMath, sums: int, consumers: int) -> tuple[int, int]:
    producer, consumer, most = _REGISTER_BUDGETS[consumers]
    if math.term_sets and consumers == 2:
        most = _MOST_WITH_TERMS
    rule = f"each thread would hold {sums} sums, and there are registers for {most}"
    require(sums <= most, "warp_tile", rule)
    return (producer, consumer) if sums > 64 or consumers > 2 else (0, 0)


def _box(operand: Operand, extent: int, share: int, depth: int, sharers: int) -> tuple[int, int]:
    """The widest box that tiles the operand, and each warpgroup's share of it."""
    size = operand.shared_element.size
    rows, columns = (extent, depth) if operand.k_major else (depth, share)
    span = next((span for span in SWIZZLE_SPANS if columns * size % span == 0), 0)
    require(span, "tile", f"an operand's contiguous side must be a multiple of {32 // size}")
    rule = f"the {rows} rows of an operand's tile do not split in eights among {sharers} blocks"
    require(rows % (8 * sharers) == 0, "cluster", rule)
    return rows // sharers, span // size
