"""The rules and shared-memory layout of `mainloop: warp_specialized`."""

from collections.abc import Iterator
from itertools import accumulate

from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.design import Choices, Design, Operand, operands_of
from gemmary.catalog.rejection import Unsuited, require
from gemmary.catalog.splits import checked_split, split_parts
from gemmary.catalog.variants import input_elements, shape_in_kernel
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.coords import GemmCoord, MatrixCoord, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import Instruction, wgmma
from gemmary.hardware.layouts import LAYOUTS

_SWIZZLE_SPANS = (128, 64, 32)
_MOST_STAGES = 12
# The ring's and the turns' barriers, then each consumer warp's for its inputs, then a ticket.
_BARRIER_BYTES, _INPUT_BARRIERS = 384, 256
# By the number of consumers: a producer's registers, a consumer's, and its most accumulators.
_REGISTER_BUDGETS = {2: (40, 232, 160), 3: (32, 160, 96)}


def completions(variant: Variant, choices: Choices, arch: Architecture) -> Iterator[Choices]:
    """`choices` with each tile and warp tile worth trying, best first."""
    given, step = choices.get("warp_tile"), choices.get("instruction")
    tiles = [GemmCoord(128, 256, 64), GemmCoord(128, 128, 64), GemmCoord(64, 64, 64)]
    if given:
        tiles = [GemmCoord(2 * given.m, given.n, given.k), given]
    elif step:
        tiles = [GemmCoord(128, step.n, 64)]
    for tile in [choices["tile"]] if "tile" in choices else tiles:
        splits = [(2, 1), (3, 1), (1, 1), (1, 2)]
        warp_tiles = [tile // GemmCoord(m, n, 1) for m, n in splits if tile.m % (64 * m) == 0]
        for warp_tile in [given] if given else warp_tiles or [tile]:
            yield {**choices, "tile": tile, "warp_tile": warp_tile}


def design(variant: Variant, choices: Choices, arch: Architecture) -> Design:
    a, b = operands_of(variant)
    tile, group_tile = choices["tile"], choices["warp_tile"]
    cluster = choices.get("cluster", MatrixCoord(1, 1))
    instruction = _instruction(variant, a, b, group_tile.n)
    if arch.name != "sm_90a":
        raise Unsuited("mainloop", "warp_specialized runs only on sm_90a")
    if max(a.interleave, b.interleave, LAYOUTS[variant.layout_d].interleave) > 1:
        raise Unsuited("mainloop", "warp_specialized takes no interleaved layout")
    _check_fixed_fields(choices, a, instruction)
    consumers = _count_consumers(tile, group_tile)
    producer_registers, consumer_registers = _budget_registers(group_tile, consumers)
    require(cluster.product() <= 8, "cluster", "a cluster has at most 8 blocks")
    epilogue = choices["epilogue"]
    halves = epilogue.halves
    rule = "with acc_left and acc_right, a warpgroup takes all of the tile's N, a multiple of 16"
    require(halves == 1 or (group_tile.n == tile.n and tile.n % 16 == 0), "warp_tile", rule)
    boxes = {
        "a": _box(a, tile.m, group_tile.m, tile.k, sharers=cluster.column),
        "b": _box(b, tile.n // halves, group_tile.n // halves, tile.k, sharers=cluster.row),
    }

    output_size = ELEMENTS[variant.output].size
    store = choices.get("store", "staged")
    widths = [span // output_size for span in _SWIZZLE_SPANS if span // output_size <= 64]
    widths = widths if store == "staged" else [32, 16, 8]
    # The reduction can start early only if this leaves it registers.
    split = checked_split(choices, arch)
    makes_room = split == "parallel" and not consumer_registers and epilogue.effort < 8
    is_crowded = consumers == 3 or (makes_room and group_tile.mn.product() > 64 * 64)
    # A narrower piece needs fewer registers.
    if is_crowded or halves == 2 or epilogue.matrices:
        widths = [width for width in widths if width <= 32]
    piece_width = next((w for w in widths if w >= 8 and group_tile.n // halves % w == 0), 0)
    require(
        piece_width, "tile", f"a warpgroup's N must be a multiple of {max(8, widths[-1]) * halves}"
    )
    if store == "staged":
        boxes["d"] = (16, piece_width)
    pieces = group_tile.m // 64 * group_tile.n // halves // piece_width
    # One staging buffer for each consumer warp.
    buffer_bytes = 4 * consumers * 16 * piece_width * output_size if store == "staged" else 0

    stage_bytes = round_up((tile.m + tile.n) * tile.k * a.element.size, 1024)
    room = arch.shared_bytes - _BARRIER_BYTES
    fitting = min(_MOST_STAGES, (room - buffer_bytes) // stage_bytes)
    require(fitting >= 2, "tile", "two stages of this tile do not fit in shared memory")
    # Inputs get room only while that leaves enough stages.
    spare = room - buffer_bytes - choices.get("stages", min(3, fitting)) * stage_bytes
    held_sizes = _held_inputs(variant, epilogue, piece_width, 4 * consumers * pieces, spare)
    room -= sum(held_sizes.values())
    boxes |= {f"{n}_input": (16, piece_width) for n in held_sizes if epilogue.inputs[n] == "matrix"}
    roomy = min(_MOST_STAGES, (room - min(2, pieces) * buffer_bytes) // stage_bytes)
    # A fourth stage is worth more than a second staging buffer.
    stages = choices.get("stages", max(roomy, min(4, (room - buffer_bytes) // stage_bytes)))
    require(2 <= stages <= fitting, "stages", f"this tile has room for 2 to {fitting} stages")
    staging_offset = stages * stage_bytes
    buffers = min(pieces, 4, (room - staging_offset) // max(1, buffer_bytes))
    *held_offsets, barrier_offset = accumulate(
        [staging_offset + buffers * buffer_bytes, *held_sizes.values()]
    )

    if split == "cluster":
        rule = (
            "the stages must be able to hold the tile's f32 sums, which the slices exchange there"
        )
        require(4 * tile.mn.product() <= staging_offset, "split_k", rule)

    tactic = Tactic(
        arch=arch.name,
        op_class="tensorop",
        mainloop="warp_specialized",
        tile=tile,
        warp_tile=group_tile,
        instruction=instruction.shape,
        cluster=cluster,
        stages=stages,
        alignment=16 // a.element.size,
        partitions_k=1,
        swizzle=choices.get("swizzle", "grouped"),
        split_k=split,
        store=store,
    )
    return Design(
        tactic,
        instruction,
        # Registers move between whole warpgroups; otherwise one producer warp is enough.
        threads=128 * consumers + (128 if consumer_registers else 32),
        shared_bytes=barrier_offset + _BARRIER_BYTES,
        grid="persistent",
        parts={
            "kernel": "kernel/specialized_product",
            "mainloop": "mainloop/warp_specialized",
            **split_parts(split),
            "store": "epilogue/box_store" if store == "staged" else "epilogue/direct_store",
        },
        constants={
            "kStages": stages,
            "kStageBytes": stage_bytes,
            "kConsumers": consumers,
            "kProducerRegisters": producer_registers,
            "kConsumerRegisters": consumer_registers,
            "kPieceWidth": piece_width,
            "kStagingOffset": staging_offset,
            "kStagingBuffers": buffers,
            "kBarrierOffset": barrier_offset,
            "kInputBarrierOffset": barrier_offset + _INPUT_BARRIERS,
            "kTicketOffset": barrier_offset + _BARRIER_BYTES - 4,
            "kWarpsPerTile": 4 * (tile // group_tile).product(),
        },
        operand_constants={
            name: {
                "kSwizzleBytes": boxes[name][1] * a.element.size,
                "kClipsBox": int(operand.k_major and sharers == 1 and (name == "a" or halves == 1)),
            }
            for name, operand, sharers in (("a", a, cluster.column), ("b", b, cluster.row))
        },
        piece=(16, piece_width),
        boxes=boxes,
        held_inputs=dict(zip(held_sizes, held_offsets, strict=True)),
        starts_early=True,
        thread_bound=512 if makes_room else 0,
    )


def _held_inputs(
    variant: Variant, epilogue: Epilogue, width: int, pieces: int, room: int
) -> dict[str, int]:
    """The bytes of each input that can wait in shared memory, smallest first.

    The optional `c` is left out, since most calls would give up a stage for nothing.
    """
    sizes = {}
    for name, element in input_elements(variant, epilogue).items():
        rows = {"per_column": 1, "matrix": 16}.get(shape_in_kernel(epilogue.inputs[name], variant))
        row_bytes = width * ELEMENTS[element].size
        if rows and row_bytes in _SWIZZLE_SPANS and (name != "c" or "beta" not in epilogue.inputs):
            sizes[name] = round_up(pieces * rows * row_bytes, 1024)
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return {name: sizes[name] for name, total in zip(names, totals, strict=True) if total <= room}


def _instruction(variant: Variant, a: Operand, b: Operand, n: int) -> Instruction:
    instruction = wgmma(a.element.name, b.element.name, variant.accumulator, n)
    if instruction is None:
        raise Unsuited("mainloop", "warp_specialized multiplies f16 by f16, or bf16 by bf16")
    return instruction


def _check_fixed_fields(choices: Choices, a: Operand, instruction: Instruction) -> None:
    fixed = {
        "op_class": ("tensorop", "warp_specialized runs on tensor cores"),
        "alignment": (16 // a.element.size, "TMA reads rows that are aligned to 16 bytes"),
        "partitions_k": (1, "a warpgroup sums all of its tile's K"),
        "instruction": (instruction.shape, "wgmma is 64 rows by the warp tile's N by 16"),
    }
    for field, (value, rule) in fixed.items():
        if choices.get(field, value) != value:
            raise Unsuited(field, rule)


def _count_consumers(tile: GemmCoord, group_tile: GemmCoord) -> int:
    require(tile.m % 64 == 0, "tile", "wgmma takes 64 rows, so M must be a multiple of 64")
    require(tile.n % 8 == 0, "tile", "wgmma takes columns in eights, so N must be a multiple of 8")
    require(tile.k % 16 == 0, "tile", "wgmma takes K in sixteens, so K must be a multiple of 16")
    require(tile <= 256, "tile", "no side of a TMA box may exceed 256")
    require(
        group_tile.m % 64 == 0 and group_tile.n % 8 == 0 and group_tile.k == tile.k,
        "warp_tile",
        "a warpgroup takes a multiple of 64 rows, a multiple of 8 columns and the tile's K",
    )
    require(not any(tile % group_tile), "warp_tile", "the warp tile must divide the tile")
    groups = (tile // group_tile).product()
    require(groups <= 3, "warp_tile", "at most three warpgroups can share a tile")
    # A tile for one warpgroup gets two, which take turns.
    return max(2, groups)


def _budget_registers(group_tile: GemmCoord, consumers: int) -> tuple[int, int]:
    producer, consumer, most = _REGISTER_BUDGETS[consumers]
    accumulators = group_tile.mn.product() // 128
    rule = f"each thread would hold {accumulators} sums, and there are registers for {most}"
    require(accumulators <= most, "warp_tile", rule)
    return (producer, consumer) if accumulators > 64 or consumers > 2 else (0, 0)


def _box(operand: Operand, extent: int, share: int, depth: int, sharers: int) -> tuple[int, int]:
    """The widest box that tiles the operand, and each warpgroup's share of it."""
    size = operand.element.size
    rows, columns = (extent, depth) if operand.k_major else (depth, share)
    span = next((span for span in _SWIZZLE_SPANS if columns * size % span == 0), 0)
    require(span, "tile", f"an operand's contiguous side must be a multiple of {32 // size}")
    rule = f"the {rows} rows of an operand's tile do not split in eights among {sharers} blocks"
    require(rows % (8 * sharers) == 0, "cluster", rule)
    return rows // sharers, span // size
