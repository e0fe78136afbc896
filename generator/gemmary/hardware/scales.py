"""How codes are scaled in blocks, and the arrays that go with them."""

from collections.abc import Sequence
from typing import NamedTuple

from gemmary.hardware.elements import ELEMENTS

WHOLE = 0
"""As a side of a block, this is all of the matrix's."""
BLOCK_UNIT = 16
"""Along K, a block is a multiple of this, or else whole."""
NAMED_BLOCKS = {"per_tensor": (WHOLE, WHOLE), "per_row": (1, WHOLE), "per_column": (WHOLE, 1)}
CODE_ELEMENTS = ("u4", "s4", "u8", "s8", "e4m3", "e5m2", "e2m1", "nf4")
COMPANIONS = ("scales", "zero_points", "tensor_scale", "permutation", "levels")
"""The arrays that codes may have beside them."""
# fmt: off
NF4_LEVELS = (
    -1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
)
"""What nf4's codes stand for, unless a weight has its own. They are from the QLoRA paper."""
# fmt: on

Block = tuple[int, int]
"""Its rows and its columns."""


class Scale(NamedTuple):
    """How one of A, B and D is scaled."""

    block: Block
    zero_point: bool = False
    element: str = "f32"

    @property
    def text(self) -> str:
        """Such as `128x1 zp bf16`."""
        return f"{block_text(self.block)}{' zp' if self.zero_point else ''} {self.element}"

    def __str__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, text: str) -> "Scale":
        block, *marks, element = text.split()
        return cls(parse_block(block), bool(marks), element)


def block_text(block: Block) -> str:
    """As a manifest spells it."""
    names = [name for name, each in NAMED_BLOCKS.items() if each == tuple(block)]
    return names[0] if names else "x".join([str(side or "all") for side in block])


def parse_block(text: str) -> Block:
    if text in NAMED_BLOCKS:
        return NAMED_BLOCKS[text]
    rows, columns = [WHOLE if side == "all" else int(side) for side in text.split("x")]
    return rows, columns


def count_blocks(side: int, block_side: int) -> int:
    return 1 if block_side == WHOLE else (side + block_side - 1) // block_side


def shape_of_scales(shape: Sequence[int], block: Block) -> tuple[int, ...]:
    """For matrices of that shape."""
    return *shape[:-2], count_blocks(shape[-2], block[0]), count_blocks(shape[-1], block[1])


def block_argument(block: Block) -> tuple[int | None, int | None]:
    """As `Quantized` and `quantize` take it."""
    return block[0] or None, block[1] or None


def scale_elements(element: str) -> tuple[str, ...]:
    """The types that such codes' scales may have. Only beside four bits is their size felt."""
    return ("f32", "bf16", "f16") if ELEMENTS[element].bits == 4 else ("f32",)


def companion_elements(element: str, scale: Scale) -> dict[str, str]:
    """The element of each array that such codes must have beside them."""
    elements = {"scales": scale.element}
    if scale.zero_point:
        elements["zero_points"] = "s8" if ELEMENTS[element].lowest < 0 else "u8"
    return elements
