"""The rules and shared-memory layout of `mainloop: pipelined` and `mainloop: multistage`."""

import itertools
from collections.abc import Iterator
from functools import cache

from gemmary.bundle.records import Tactic, Variant
from gemmary.catalog.design import Choices, Design, Operand, operands_of
from gemmary.catalog.maths import warp_math
from gemmary.catalog.rejection import Unsuited, require
from gemmary.catalog.splits import checked_split, split_parts
from gemmary.catalog.types import sum_element
from gemmary.catalog.warps import WarpShape, shape_warp
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.coords import GemmCoord, MatrixCoord, round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import WARP_INSTRUCTIONS, Instruction

_MOST_ACCESSES = 64


def completions(variant: Variant, choices: Choices, arch: Architecture) -> Iterator[Choices]:
    """`choices` with each mainloop, instruction, tile and warp tile worth trying, best first."""
    if choices.get("cluster", MatrixCoord(1, 1)).product() > 1:
        raise Unsuited("cluster", "only warp_specialized shares loads within a cluster")
    mainloops = [choices["mainloop"]] if "mainloop" in choices else ["multistage", "pipelined"]
    instructions = _instructions(variant, choices, arch)
    if any(side.bit_count() != 1 for side in choices.get("tile", ())):
        # No instruction or warp tile mends such a tile, and there are over a hundred to try.
        instructions, choices = instructions[:1], {"warp_tile": choices["tile"], **choices}
    for instruction, mainloop in itertools.product(instructions, mainloops):
        weight = warp_math(variant, instruction.shape.m).sums
        for tile in _tiles(variant, choices):
            completed = {"mainloop": mainloop, "instruction": instruction, "tile": tile}
            given = choices.get("warp_tile")
            depth = max(1, tile.k // choices.get("partitions_k", 1))
            for warp_tile in [given] if given else _warp_tiles(tile, depth, instruction, weight):
                yield {**choices, **completed, "warp_tile": warp_tile}


def _instructions(variant: Variant, choices: Choices, arch: Architecture) -> list[Instruction]:
    a, b, accumulator, *_ = warp_math(variant)
    what = f"{a} by {b} into {accumulator}"
    found = _instructions_for(a, b, accumulator)
    if variant.element == "c32":
        what = "c32"
        found = [each for each in found if each.family == "mma" and each.threads == 32]
    op_class = choices.get("op_class")
    if not (found := [each for each in found if op_class in (None, each.op_class)]):
        raise Unsuited("op_class", f"{op_class} cannot multiply {what}")
    if shape := choices.get("instruction"):
        shapes = ", ".join(str(each.shape) for each in found)
        if not (found := [each for each in found if each.shape == shape]):
            raise Unsuited("instruction", f"the instructions for {what} are {shapes}")
    if not (available := [each for each in found if arch.includes(each.arch)]):
        raise Unsuited("arch", f"multiplying {what} in this way needs {found[-1].arch} or newer")
    # Where nothing asks for more, only the best of each class is worth trying.
    if choices.keys() & {"tile", "warp_tile", "partitions_k"}:
        return available
    return [next(same) for _, same in itertools.groupby(available, lambda each: each.op_class)]


@cache
def _instructions_for(a: str, b: str, accumulator: str) -> list[Instruction]:
    return [i for i in WARP_INSTRUCTIONS if (i.a, i.b, i.accumulator) == (a, b, accumulator)]


def _tiles(variant: Variant, choices: Choices) -> list[GemmCoord]:
    if "tile" in choices:
        return [choices["tile"]]
    partitions = choices.get("partitions_k", 1)
    if warp_tile := choices.get("warp_tile"):
        return [warp_tile * GemmCoord(m, n, partitions) for m, n in ((2, 2), (2, 1), (1, 1))]
    depth = max(16, 512 // operands_of(variant)[0].shared_element.bits)
    sides = (128, 64, 32)
    return [GemmCoord(n, n, k * partitions) for n in sides for k in (depth, 2 * depth, depth // 2)]


@cache
def _warp_tiles(
    tile: GemmCoord, depth: int, instruction: Instruction, weight: int
) -> list[GemmCoord]:
    """Four warps if their sums fit, and as square as can be."""
    most_sums = 64 * 32 if instruction.op_class != "tensorop" else 128 * 32

    def rank(warp_tile: GemmCoord) -> tuple[bool, int, int]:
        warps = tile.product() // warp_tile.product()
        return (
            weight * warp_tile.mn.product() > most_sums,
            max(warps, 16 // warps),
            warp_tile.mn.sum(),
        )

    splits = [(m, n) for m in (8, 4, 2, 1) for n in (1, 2, 4, 8) if m * n <= 16]
    fitting = [
        GemmCoord(tile.m // m, tile.n // n, depth) for m, n in splits if tile.mn >= max(m, n)
    ]
    return sorted(fitting, key=rank)


def design(variant: Variant, choices: Choices, arch: Architecture) -> Design:
    operands = a, b = operands_of(variant)
    mainloop, instruction = choices["mainloop"], choices["instruction"]
    tile, warp_tile = choices["tile"], choices["warp_tile"]
    alignment = _alignment(operands, choices)
    stages = choices.get("stages", 2 if mainloop == "pipelined" else 3)
    _check_mainloop(mainloop, stages, operands, alignment, arch)
    warps, math = _count_warps(choices), warp_math(variant, instruction.shape.m)
    registers = warp_tile.mn.product() // 32 * math.sums * (2 if math.accumulator == "f64" else 1)
    most = 128 if warps <= 8 else 64
    rule = f"each thread's sums would take {registers} registers, and there is room for {most}"
    require(registers <= most, "warp_tile", rule)
    warp = shape_warp(instruction, warp_tile, a, b)

    operand_constants, tile_bytes = {}, []
    for name, operand, extent, own in zip(
        "ab", operands, tile.mn, warp.operand_constants, strict=True
    ):
        vector, depth = alignment // operand.element.per_byte, tile.k // operand.element.per_byte
        rows, columns = (extent, depth) if operand.k_major else (depth, extent)
        row_bytes = columns * operand.shared_element.size
        require(row_bytes >= 16, "tile", "an operand's contiguous side must be at least 16 bytes")
        accesses = rows * columns // vector // (32 * warps)
        rule = (
            f"each thread would make {accesses} loads of a tile, and {_MOST_ACCESSES} is the most"
        )
        require(accesses <= _MOST_ACCESSES, "tile", rule)
        tile_bytes.append(round_up(rows * (row_bytes + own["kPadding"]), 128))
        operand_constants[name] = own | {"kVector": vector, "kInterleave": operand.interleave}

    store = choices.get("store", "staged")
    partitions = tile.k // warp_tile.k
    width = warp_tile.n // choices["epilogue"].halves
    least = max(warp.band.column, 1 if b.k_major or width == warp_tile.n else alignment)
    require(
        width >= least, "warp_tile", f"with acc_left and acc_right, its N is at least {2 * least}"
    )
    piece_width = _piece_width(variant, warp, width)
    piece_bytes = warp.band.row * piece_width * ELEMENTS[variant.output].size
    split = checked_split(choices, arch)
    parks_sums = partitions > 1 or split == "cluster"
    # These uses follow one another, each in the same memory.
    shared_bytes = max(
        stages * sum(tile_bytes),
        warps * warp.scratch_bytes,
        tile.mn.product() * ELEMENTS[sum_element(variant)].size if parks_sums else 0,
        warps // partitions * piece_bytes if store == "staged" else 0,
    )
    rule = (
        f"it needs {shared_bytes} bytes of shared memory, and {arch.name} has {arch.shared_bytes}"
    )
    require(shared_bytes <= arch.shared_bytes, "stages" if "stages" in choices else "tile", rule)

    tactic = Tactic(
        arch=arch.name,
        op_class=instruction.op_class,
        mainloop=mainloop,
        tile=tile,
        warp_tile=warp_tile,
        instruction=instruction.shape,
        cluster=MatrixCoord(1, 1),
        stages=stages,
        alignment=alignment,
        partitions_k=partitions,
        swizzle=choices.get("swizzle", "grouped"),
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
        parts={
            "kernel": "kernel/uniform_product",
            "warp": warp.header,
            "mainloop": f"mainloop/{mainloop}",
            **split_parts(split),
            "store": f"epilogue/{store}_store",
        },
        constants={
            "kStages": stages,
            "kStageBytes": sum(tile_bytes),
            "kOffsetOfB": tile_bytes[0],
            "kPieceWidth": piece_width,
            "kStagingOffset": 0,
            "kTicketOffset": 0,
            "kWarpsPerTile": warps // partitions,
            **warp.constants,
        },
        operand_constants=operand_constants,
        piece=(warp.band.row, piece_width),
        math=math.device_class if warp.header in ("warp/simt", "warp/tensor_op") else "",
    )


def _alignment(operands: tuple[Operand, Operand], choices: Choices) -> int:
    least = operands[0].element.per_byte
    most = 128 // operands[0].shared_element.bits
    most = min(
        most, *(each.interleave * least if each.interleave > 1 else most for each in operands)
    )
    alignment: int = choices.get("alignment", most)
    rule = f"for these operands it is a power of two from {least} to {most}"
    require(least <= alignment <= most and alignment.bit_count() == 1, "alignment", rule)
    return alignment


def _check_mainloop(
    mainloop: str,
    stages: int,
    operands: tuple[Operand, Operand],
    alignment: int,
    arch: Architecture,
) -> None:
    if mainloop == "pipelined":
        if stages != 2:
            raise Unsuited("stages", "pipelined has two stages")
        return
    if not arch.includes("sm_80"):
        raise Unsuited("mainloop", "multistage needs cp.async, from sm_80")
    if any(operand.element != operand.shared_element for operand in operands):
        raise Unsuited("mainloop", "only pipelined converts its operands on the way in")
    if alignment * operands[0].element.bits < 32:
        raise Unsuited("alignment", "multistage copies at least 4 bytes at a time")
    require(2 <= stages <= 16, "stages", "multistage has 2 to 16 stages")


def _count_warps(choices: Choices) -> int:
    tile, warp_tile = choices["tile"], choices["warp_tile"]
    for field in ("tile", "partitions_k", "warp_tile"):
        sides = [choices.get(field, 1)] if field == "partitions_k" else choices[field]
        require(all(n.bit_count() == 1 for n in sides), field, "this mainloop takes powers of two")
    require(warp_tile <= tile, "warp_tile", "the warp tile must divide the tile")
    partitions = tile.k // warp_tile.k
    rule = "it must be the tile's K over the warp tile's"
    require(choices.get("partitions_k", partitions) == partitions, "partitions_k", rule)
    warps: int = (tile // warp_tile).product()
    require(warps <= 16, "warp_tile", f"a block would have {warps} warps, and 16 is the most")
    return warps


def _piece_width(variant: Variant, warp: WarpShape, warp_width: int) -> int:
    """A line of D if there is room, but for each lane at most 32 values, or fewer if complex."""
    values = (
        1024 * 4 // ELEMENTS[sum_element(variant)].size if ELEMENTS[variant.element].part else 1024
    )
    width = min(warp_width, 128 // ELEMENTS[variant.output].size, values // warp.band.row)
    return max(width, warp.band.column)
