"""Matrix instructions."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gemmary.hardware.architectures import Feature
from gemmary.hardware.coords import GemmCoord
from gemmary.hardware.elements import ELEMENTS

# Formats that are not elements, and the element that each is stored as.
FORMAT_ELEMENTS = {"tf32": "f32", "xor_popc": "b1", "and_popc": "b1"}


@dataclass(frozen=True)
class Instruction:
    """One multiply-add instruction: its shape, its formats and its PTX."""

    family: str
    """Names the template of its wrapper, in csrc_templates/arch/."""
    shape: GemmCoord
    a: str
    b: str
    accumulator: str
    opcode: str = ""
    needs: Feature | None = None
    threads: int = 32
    """How many share one product of that shape."""
    a_in_registers: bool = False
    """Whether this is wgmma's form that does not read A from shared memory."""

    @property
    def op_class(self) -> str:
        return {"scalar": "simt", "wmma": "wmma"}.get(self.family, "tensorop")

    @property
    def accumulator_register(self) -> str:
        """f16 accumulators come two to a u32."""
        return "u32" if self.accumulator == "f16" else self.accumulator

    @property
    def accumulator_registers(self) -> int:
        return self.shape.mn.product() // self.threads // (2 if self.accumulator == "f16" else 1)

    @property
    def operand_register(self) -> str:
        return "f64" if self.a == "f64" else "u32"

    @property
    def a_registers(self) -> int:
        return self._registers(self.shape.mk.product())

    @property
    def b_registers(self) -> int:
        return self._registers(self.shape.nk.product())

    def _registers(self, elements: int) -> int:
        bits = ELEMENTS[FORMAT_ELEMENTS.get(self.a, self.a)].bits
        return elements * bits // self.threads // max(32, bits)


_VOLTA, _TURING, _AMPERE = Feature.MMA_VOLTA, Feature.MMA_TURING, Feature.MMA_AMPERE
_F64 = Feature.MMA_F64_16_ROWS

# Operand formats, which mix freely; accumulators; and the feature that each m and k needs, best
# first. n is always 8.
_MMA_SYNC: list[tuple[tuple[str, ...], tuple[str, ...], dict[tuple[int, int], Feature]]] = [
    (("f16",), ("f32", "f16"), {(16, 16): _AMPERE, (16, 8): _TURING, (8, 4): _VOLTA}),
    (("bf16",), ("f32",), {(16, 16): _AMPERE, (16, 8): _AMPERE}),
    (("tf32",), ("f32",), {(16, 8): _AMPERE, (16, 4): _AMPERE}),
    (("f64",), ("f64",), {(16, 8): _F64, (16, 4): _F64, (16, 16): _F64, (8, 4): _AMPERE}),
    (("e4m3", "e5m2"), ("f32",), {(16, 32): Feature.MMA_FP8}),
    (("s8", "u8"), ("s32",), {(16, 32): _AMPERE, (8, 16): _TURING}),
    (("s4", "u4"), ("s32",), {(16, 64): _AMPERE, (8, 32): _TURING}),
    (("xor_popc",), ("s32",), {(16, 256): _AMPERE, (8, 128): _TURING}),
    (("and_popc",), ("s32",), {(16, 256): _AMPERE, (8, 128): _AMPERE}),
]


def _warp_instructions() -> Iterator[Instruction]:
    for formats, accumulators, shapes in _MMA_SYNC:
        for a, b, total in itertools.product(formats, formats, accumulators):
            types = f"{total}.{a}.{b}.{total}"
            if a.endswith("popc"):
                types = f"s32.b1.b1.s32.{a.replace('_', '.')}"
            for (m, k), needs in shapes.items():
                opcode = f"mma.sync.aligned.m{m}n8k{k}.row.col.{types}"
                threads = 8 if needs is _VOLTA else 32
                yield Instruction("mma", GemmCoord(m, 8, k), a, b, total, opcode, needs, threads)
    one = GemmCoord(1, 1, 1)
    for element, total in [("f32", "f32"), ("f64", "f64"), ("f16", "f32"), ("f16", "f16")]:
        yield Instruction("scalar", one, element, element, total, threads=1)
    for a, b in itertools.product(("s8", "u8"), repeat=2):
        yield Instruction("scalar", GemmCoord(1, 1, 4), a, b, "s32", threads=1)
    for total in ("f32", "f16"):
        yield Instruction(
            "wmma", GemmCoord(16, 16, 16), "f16", "f16", total, "wmma.mma.sync.aligned", _VOLTA
        )


WARP_INSTRUCTIONS = tuple(_warp_instructions())

# Operand formats, which mix freely, and their accumulators.
_WGMMA = {
    ("f16",): ("f32", "f16"),
    ("bf16",): ("f32",),
    ("tf32",): ("f32",),
    ("e4m3", "e5m2"): ("f32",),
    ("s8", "u8"): ("s32",),
}


@cache
def wgmma(
    a: str, b: str, accumulator: str, n: int, a_in_registers: bool = False
) -> Instruction | None:
    """Hopper's warpgroup instruction for these types, if there is one."""
    if not any({a, b} <= {*formats} and accumulator in sums for formats, sums in _WGMMA.items()):
        return None
    k = 32 // ELEMENTS[FORMAT_ELEMENTS.get(a, a)].size
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{accumulator}.{a}.{b}"
    shape, needs = GemmCoord(64, n, k), Feature.WGMMA
    return Instruction("wgmma", shape, a, b, accumulator, opcode, needs, 128, a_in_registers)
