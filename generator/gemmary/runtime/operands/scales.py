"""Checks a call's quantised operands against the blocks that its operation declares."""

from collections.abc import Mapping

from gemmary.bundle.records import Signature
from gemmary.errors import OperandError, Status, wrong_type
from gemmary.hardware.scales import Block, block_text
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.operands.arguments import RIGHT, owner_of


def check_scales(signature: Signature, specs: Mapping[str, ArraySpec]) -> None:
    for name, spec in specs.items():
        if name != owner_of(name):
            continue
        declared = signature.blocks.get("b" if name == RIGHT else name)
        if isinstance(spec.packing, Blocking):
            if declared is None:
                raise wrong_type(
                    f"{name} is a Quantized, but {signature.name} has no scales for it."
                )
            _check_blocks(signature.name, name, spec.packing, declared[0])
            if (has_any := f"{name}.zero_points" in specs) != declared[1]:
                if has_any:
                    raise wrong_type(f"{name} has zero points, but {signature.name} takes none.")
                raise wrong_type(f"{name} has no zero points, but {signature.name} takes them.")
        elif declared:
            remedy = "Make one with gemmary.quantize or gemmary.Quantized"
            raise wrong_type(f"{signature.name} takes {name} as a Quantized. {remedy}.")
    if RIGHT in specs and "b.scales" in specs:
        _check_halves(specs)


def _check_blocks(operation: str, name: str, blocking: Blocking, wanted: Block) -> None:
    sides = blocking.shape[-2:]
    for own, other, side in zip(blocking.block, wanted, sides, strict=True):
        if own != other and min(own or side, side) != min(other or side, side):
            message = f"{name} has blocks of {block_text(blocking.block)}"
            raise wrong_type(f"{message}, but {operation} takes {block_text(wanted)}.")
    if name == "out":
        if blocking.layout != "row":
            raise OperandError(Status.INVALID_LAYOUT, "out is laid out as a B. Leave it out.")
    elif sides[name == "a"] == 0:
        raise OperandError(Status.INVALID_PROBLEM, f"{name} has no K, so it has nothing to scale.")


def _check_halves(specs: Mapping[str, ArraySpec]) -> None:
    if (left := specs["b.scales"].element) != (right := specs[f"{RIGHT}.scales"].element):
        raise wrong_type(f"b's halves have scales of {left} and {right}. Make them the same.")
    if "b.permutation" in specs or f"{RIGHT}.permutation" in specs:
        message = "b's halves cannot each have a permutation. Join them in one Quantized."
        raise OperandError(Status.NOT_SUPPORTED, message)
