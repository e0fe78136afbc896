"""The instructions and tiles to try for a portable mainloop, where a manifest names none."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

from gemmary.bundle.records import Variant, is_scaled
from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.design import operands_of
from gemmary.catalog.family import Draft, Mainloop
from gemmary.catalog.portable.maths import warp_math
from gemmary.catalog.rejection import Unsuited
from gemmary.hardware.architectures import Architecture, oldest_with
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.instructions import WARP_INSTRUCTIONS, Instruction


def portable_completions(
    request: Request, arch: Architecture, mainloops: Sequence[Mainloop]
) -> Iterator[Draft]:
    """Each instruction, mainloop, tile and warp tile worth trying, best first."""
    variant, choices = request.variant, request.choices
    if choices.shares_loads:
        raise Unsuited("cluster", "only warp_specialized shares loads within a cluster")
    if choices.operands == "swapped":
        raise Unsuited("operands", "only warp_specialized swaps its operands")
    instructions, given = _instructions(variant, choices, arch), choices.warp_tile
    if choices.tile and any(side.bit_count() != 1 for side in choices.tile):
        # No instruction or warp tile mends such a tile, and there are over a hundred to try.
        instructions, given = instructions[:1], given or choices.tile
    # A better instruction is worth more than a better mainloop.
    for instruction, mainloop in itertools.product(instructions, mainloops):
        weight = warp_math(variant, instruction.shape.m).sums
        for tile in _tiles(variant, choices):
            depth = max(1, tile.k // (choices.partitions_k or 1))
            for warp_tile in [given] if given else _warp_tiles(tile, depth, instruction, weight):
                yield Draft(request, arch, mainloop, instruction, tile, warp_tile)


def _instructions(variant: Variant, choices: Choices, arch: Architecture) -> list[Instruction]:
    math = warp_math(variant)
    what = f"{math.a} by {math.b} into {math.accumulator}"
    found = _instructions_for(math.a, math.b, math.accumulator)
    if is_scaled(variant):
        # The deepest shape is the one that codes are laid out for.
        found = found[:1]
    if variant.element == "c32":
        what = "c32"
        found = [each for each in found if each.family == "mma" and each.threads == 32]
    op_class = choices.op_class
    if not (found := [each for each in found if op_class in (None, each.op_class)]):
        raise Unsuited("op_class", f"{op_class} cannot multiply {what}")
    if shape := choices.instruction:
        shapes = ", ".join(str(each.shape) for each in found)
        if not (found := [each for each in found if each.shape == shape]):
            raise Unsuited("instruction", f"the instructions for {what} are {shapes}")
    if not (available := [each for each in found if arch.has(each.needs)]):
        oldest = oldest_with(found[-1].needs).name
        raise Unsuited("arch", f"multiplying {what} in this way needs {oldest} or newer")
    # Where nothing asks for more, only the best of each class is worth trying.
    if choices.tile or choices.warp_tile or choices.partitions_k:
        return available
    return [next(same) for _, same in itertools.groupby(available, lambda each: each.op_class)]


@cache
def _instructions_for(a: str, b: str, accumulator: str) -> list[Instruction]:
    return [i for i in WARP_INSTRUCTIONS if (i.a, i.b, i.accumulator) == (a, b, accumulator)]


def _tiles(variant: Variant, choices: Choices) -> list[GemmCoord]:
    if choices.tile:
        return [choices.tile]
    partitions = choices.partitions_k or 1
    if warp_tile := choices.warp_tile:
        return [warp_tile * GemmCoord(m, n, partitions) for m, n in ((2, 2), (2, 1), (1, 1))]
    depth = max(16, 512 // operands_of(variant)[0].shared_element.bits)
    sides = (128, 64, 32)
    return [GemmCoord(n, n, k * partitions) for n in sides for k in (depth, 2 * depth, depth // 2)]


@cache
def _warp_tiles(
    tile: GemmCoord, depth: int, instruction: Instruction, weight: int
) -> list[GemmCoord]:
    """The warp tiles to try. The best makes four warps if their sums fit, and is near square."""
    max_sums = 64 * 32 if instruction.op_class != "tensorop" else 128 * 32

    def rank(warp_tile: GemmCoord) -> tuple[bool, int, int]:
        warps = tile.product() // warp_tile.product()
        return (
            weight * warp_tile.mn.product() > max_sums,
            max(warps, 16 // warps),
            warp_tile.mn.sum(),
        )

    splits = [(m, n) for m in (8, 4, 2, 1) for n in (1, 2, 4, 8) if m * n <= 16]
    fitting = [
        GemmCoord(tile.m // m, tile.n // n, depth) for m, n in splits if tile.mn >= max(m, n)
    ]
    return sorted(fitting, key=rank)
