"""The program that rounds a matrix to codes: after a product, or alone as `gemmary.quantize`."""

from dataclasses import dataclass
from functools import cache

from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.rounding import Rounding
from gemmary.catalog.launches.scales import BlockArray
from gemmary.catalog.prototypes import helper_prototype
from gemmary.hardware.scales import BLOCK_UNIT, WHOLE, Scale

_CLASSES = {
    "u4": "IntegerRounding<4, 0>",
    "s4": "IntegerRounding<4, -8, 8>",
    "u8": "IntegerRounding<8, 0>",
    "s8": "IntegerRounding<8, -128>",
    "e4m3": "FloatRounding<4, 3, 448>",
    "e5m2": "FloatRounding<5, 2, 57344>",
    "e2m1": "FloatRounding<2, 1, 6>",
    "nf4": "LevelRounding<Config>",
}
_THREADS, _MOST_THREADS = 256, 1024


@dataclass(frozen=True)
class RoundingBlueprint:
    """A program that rounds. `rounding` is its class in encoding/rounding.cuh."""

    prototype: Prototype
    rounding: str
    scales: BlockArray
    team: int
    role = "quantize"


@cache
def draw_rounding(source: str, element: str, scale: Scale) -> tuple[Rounding, RoundingBlueprint]:
    """From `source` values to `element` codes, in blocks whose columns lie along K."""
    lines, depth = scale.block
    runs = lines * depth // BLOCK_UNIT
    # A team is part of a warp, or else a whole block of threads.
    team = 1 << runs.bit_length() - 1 if 0 < runs <= 64 else _THREADS
    team = _MOST_THREADS if lines == depth == WHOLE else 32 if team == 64 else team
    fields = {"values": source, "codes": "u8", "scales": scale.element}
    fields |= {"zero_points": "u8"} if scale.zero_point else {}
    name = f"quantize_{source}_{element}_{str(scale).replace(' ', '_')}"
    prototype = helper_prototype(name, fields, max(_THREADS, team), shared_bytes=256)
    scales = BlockArray("scales", scale.element, lines, depth)
    blueprint = RoundingBlueprint(prototype, _CLASSES[element], scales, team)
    return Rounding(prototype, scale.block, team), blueprint
