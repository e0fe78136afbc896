"""The launch that rounds a matrix to codes. csrc_templates/kernel/quantize.cuh is its program."""

from typing import NamedTuple

from gemmary.bundle.expressions import companion
from gemmary.catalog.launches.parameters import Prototype
from gemmary.catalog.launches.scales import count_of
from gemmary.catalog.launches.tensors import Tensor, operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import Block


class Rounding(NamedTuple):
    """A program that writes D as codes, in blocks that each take a `team` of threads."""

    prototype: Prototype
    block: Block
    team: int

    @property
    def value_size(self) -> int:
        return ELEMENTS[self.prototype.field("values").element].size

    def write(
        self, writer: Writer, values: Tensor, batch: tuple[str, str] = ("outer", "inner")
    ) -> None:
        down, across = count_of("m", self.block[0]), count_of("n", self.block[1])
        tensors = {"values": values, "codes": operand("d", 1, "m", "n")}
        for field in self.prototype.arrays():
            if field.name not in tensors:
                name, size = companion("d", field.name), ELEMENTS[field.element].size
                tensors[field.name] = operand(name, size, down, across).transposed()
        blocks = f"ceil_div(tile_count, {self.prototype.program.threads // self.team})"
        writer.launch(
            "m and n",
            self.prototype,
            tensors,
            ("m", "n", "0"),
            Tiling(down, across, *batch),
            blocks,
        )
