"""`quantize`: rounds an array to codes, by a kernel that is compiled for its format."""

from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.hardware.scales import WHOLE, Block, Scale, scale_elements
from gemmary.integrations.dispatch import call_stock
from gemmary.loading import QUANTIZE
from gemmary.runtime import plain_form
from gemmary.runtime.arrays.namespace import dtype_name, is_torch, zeros
from gemmary.runtime.quantized import Quantized, assembled

_USUAL_BLOCKS: dict[str, Block] = {
    **dict.fromkeys(("u4", "s4"), (128, 1)),
    **dict.fromkeys(("u8", "s8"), (WHOLE, 1)),
    **dict.fromkeys(("e4m3", "e5m2"), (128, 128)),
    "e2m1": (32, 1),
    "nf4": (64, 1),
}


def quantize(
    values: Any,
    element: Any,
    *,
    block: Any = None,
    zero_point: bool | None = None,
    device: Any = "cuda",
) -> Quantized:
    """Rounds float matrices to the nearest codes of `element`, with a scale for each block.

    `block` is as for `Quantized`, and by default is the element's usual one for a weight. Unsigned
    integers have zero points, and signed ones may. A block with an infinity or a NaN becomes all
    NaN. The result is in no graph of gradients.
    """
    element = plain_form.code_element(element)
    block = _USUAL_BLOCKS[element] if block is None else plain_form.read_block(block)
    blocking = plain_form.blocking_for("values", values, element, block)
    source = ARRAY_ELEMENTS.get(dtype_name(values))
    if source not in ("f16", "bf16", "f32", "f64"):
        message = f"values holds {dtype_name(values)}. Pass float16, bfloat16, float32 or float64."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    of_scales = source if source in scale_elements(element) else "f32"
    stored = blocking.by_lines()
    scale = Scale(stored.widest_block, _has_zero_points(element, zero_point), of_scales)

    lines = values.detach() if is_torch(values) else values
    lines = lines if blocking.layout == "row" else lines.swapaxes(-1, -2)
    given = {"a": lines[..., :0], "b": zeros(lines, (0, stored.shape[-1])), "value": lines}
    arrays = call_stock(f"{QUANTIZE} {source} {element} {scale.text}", device, given)._arrays
    if element == "nf4":
        arrays["levels"] = plain_form.checked_levels(None, lines, blocking)
    return assembled(blocking, arrays)


def _has_zero_points(element: str, asked: bool | None) -> bool:
    kind = ELEMENTS[element]
    if asked is None:
        return kind.lowest == 0
    if asked and kind.is_float:
        message = f"{element} is a float, so it has no zero points. Leave zero_point out."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if not asked and kind.lowest == 0:
        message = f"{element} needs zero points to hold negative values. Use s{kind.bits} instead."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return bool(asked)
