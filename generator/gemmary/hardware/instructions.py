"""Matrix instructions."""

from dataclasses import dataclass

from gemmary.hardware.coords import GemmCoord


@dataclass(frozen=True)
class Instruction:
    family: str
    shape: GemmCoord
    a: str
    b: str
    accumulator: str
    opcode: str
    threads: int = 32
    """How many hold one instruction's accumulators."""

    @property
    def accumulator_register(self) -> str:
        """f16 accumulators come two to a u32."""
        return "u32" if self.accumulator == "f16" else self.accumulator

    @property
    def accumulator_registers(self) -> int:
        return self.shape.mn.product() // self.threads // (2 if self.accumulator == "f16" else 1)


_WGMMA_ACCUMULATORS = {"f16": ("f32", "f16"), "bf16": ("f32",)}


def wgmma(a: str, b: str, accumulator: str, n: int) -> Instruction | None:
    """Hopper's warpgroup instruction for these types, if there is one."""
    if a != b or accumulator not in _WGMMA_ACCUMULATORS.get(a, ()):
        return None
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k16.{accumulator}.{a}.{b}"
    return Instruction("wgmma", GemmCoord(64, n, 16), a, b, accumulator, opcode, threads=128)
