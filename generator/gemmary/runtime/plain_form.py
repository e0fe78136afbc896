"""Checks the plain form of a quantised matrix, and brings each array to the type that stores it."""

import operator
from typing import Any

from gemmary.errors import invalid, suggest, wrong_type
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.keywords import variant_value
from gemmary.hardware.scales import (
    BLOCK_UNIT,
    CODE_ELEMENTS,
    NAMED_BLOCKS,
    NF4_LEVELS,
    WHOLE,
    Block,
    scale_elements,
)
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.namespace import (
    cast,
    constant,
    dense,
    dtype_name,
    library_of,
    module_of,
    place_of,
    reinterpret,
    zeros,
)


def code_element(element: Any) -> str:
    if (name := variant_value("element", element)) not in CODE_ELEMENTS:
        raise wrong_type(f"{element} is not an element of codes. {suggest(name, CODE_ELEMENTS)}.")
    return name


def read_block(block: Any) -> Block:
    """From a name, or from two sides, either of which may be None or -1 for all."""
    if isinstance(block, str) and block in NAMED_BLOCKS:
        return NAMED_BLOCKS[block]
    if isinstance(block, tuple | list) and len(block) == 2:
        sides = [-1 if side is None else side for side in block]
        if all(hasattr(side, "__index__") and (side > 0 or side == -1) for side in sides):
            return max(WHOLE, operator.index(sides[0])), max(WHOLE, operator.index(sides[1]))
    remedy = f"Pass its rows and columns, such as (128, 1), or one of {', '.join(NAMED_BLOCKS)}"
    raise invalid(f"block is {block!r}. {remedy}.")


def blocking_for(name: str, array: Any, element: str, block: Block, layout: str = "") -> Blocking:
    """Of such matrices. Without a `layout`, their block says whether they are an A or a B."""
    library_of(array, name)
    if len(shape := tuple(array.shape)) < 2:
        raise invalid(f"{name} has shape {shape}, but a matrix has two axes.")
    layout = layout or ("row" if _is_an_a(array, element, block) else "col")
    blocking = Blocking(element, layout, shape, block)
    if blocking.by_lines().shape[-1] == 0:
        raise invalid(f"{name} has shape {shape}, with nothing along K to scale.")
    if blocking.by_lines().widest_block[1] % BLOCK_UNIT:
        rule = f"Along K, it must be a multiple of {BLOCK_UNIT} or all of the matrix"
        raise invalid(f"block is {block}. {rule}, as in (128, 1) for B or (1, 128) for A.")
    return blocking


def _is_an_a(array: Any, element: str, block: Block) -> bool:
    """Where either would do, a wrong guess costs a copy in each call, and is no mistake."""
    (rows, columns), (height, width) = block, array.shape[-2:]
    if rows == 1 or columns == 1:
        return rows == 1 and (columns != 1 or height != 1)
    if rows != WHOLE and rows < height:
        return rows % BLOCK_UNIT != 0
    # One scale suits either, so the axis that is contiguous is taken for K.
    is_one = columns == WHOLE or columns >= width
    return is_one and ELEMENTS[element].bits == 8 and not _is_column_major(array)


def checked_codes(codes: Any, element: str) -> Any:
    kind, held = ELEMENTS[element], dtype_name(codes)
    if kind.is_float and kind.bits == 8:
        if held not in (kind.array_name, "uint8"):
            raise wrong_type(f"codes holds {held}. Pass {kind.array_name}, or its bits as uint8.")
        return codes
    if element == "e2m1" and held == "float4_e2m1fn":
        return reinterpret(codes, "u8")
    low, high = (0, 15) if kind.is_float else (kind.lowest, kind.highest)
    if kind.is_float and "int" not in held:
        raise wrong_type(f"codes holds {held}. Pass each {element}'s bits, as an integer.")
    return _whole_numbers("codes", codes, low, high)


def checked_scales(scales: Any, codes: Any, blocking: Blocking) -> Any:
    scales = _by_blocks("scales", scales, codes, blocking)
    held = dtype_name(scales)
    if "float" not in held:
        raise wrong_type(f"scales holds {held}. Pass floats.")
    # bf16 holds every narrower float.
    kept = [each for each in scale_elements(blocking.element) if ELEMENTS[each].array_name == held]
    is_narrow = held.startswith("float8") and "bf16" in scale_elements(blocking.element)
    return cast(scales, kept[0] if kept else "bf16" if is_narrow else "f32")


def checked_zero_points(zero_points: Any, codes: Any, blocking: Blocking) -> Any:
    if (kind := ELEMENTS[blocking.element]).is_float:
        raise wrong_type(f"{kind.name} is a float, so it has no zero points. Leave them out.")
    zero_points = _by_blocks("zero_points", zero_points, codes, blocking)
    return _whole_numbers("zero_points", zero_points, kind.lowest, kind.highest)


def checked_permutation(permutation: Any, codes: Any, blocking: Blocking) -> Any:
    if blocking.layout != "col":
        raise invalid("Only a B has a permutation, and these blocks are an A's.")
    order, k = _beside("permutation", permutation, codes, "s32"), blocking.shape[-2]
    if tuple(order.shape) != (k,) or sorted(order.tolist()) != list(range(k)):
        raise invalid(f"permutation must have each of 0 to {k - 1} once.")
    return dense(cast(order, "s32")[None])


def checked_tensor_scale(scale: Any, codes: Any, blocking: Blocking) -> Any:
    scale, batch = cast(_beside("tensor_scale", scale, codes, "f32"), "f32"), blocking.shape[:-2]
    if (shape := tuple(scale.shape)) != batch and any(side != 1 for side in shape):
        raise invalid(f"tensor_scale has shape {shape}. Pass one number, or one for each matrix.")
    each = scale.reshape((*batch, 1, 1) if shape == batch else (1, 1))
    return dense(each + zeros(each, (*batch, 1, 1)))


def checked_levels(levels: Any, codes: Any, blocking: Blocking) -> Any:
    if blocking.element != "nf4":
        raise wrong_type(f"Only nf4 has levels, and these codes are {blocking.element}.")
    levels = _beside("levels", NF4_LEVELS if levels is None else levels, codes, "f32")
    if tuple(levels.shape) != (16,):
        raise invalid(f"levels has shape {tuple(levels.shape)}, but must have 16 values.")
    return dense(cast(levels, "f32")[None])


def _beside(name: str, values: Any, codes: Any, element: str) -> Any:
    """An array where the codes are. Plain numbers become one of that element."""
    if isinstance(values, int | float | list | tuple) or type(values).__name__.startswith("float"):
        return constant(codes, values, element)
    places = place_of(values, name), place_of(codes, "codes")
    if places[0] != places[1]:
        raise invalid(f"{name} is in {places[0]}, but codes is in {places[1]}. Move them together.")
    return values


def _by_blocks(name: str, values: Any, codes: Any, blocking: Blocking) -> Any:
    values, wanted = _beside(name, values, codes, "f32"), (*blocking.shape[:-2], *blocking.counts)
    shape = tuple(values.shape)
    # An axis of one block may be left out, since that is never ambiguous.
    if shape != wanted and (len(shape) >= len(wanted) or _squeezed(shape) != _squeezed(wanted)):
        cause = f"codes of shape {blocking.shape} in blocks of {blocking.sides} need {wanted}"
        raise invalid(f"{name} has shape {shape}, but {cause}.")
    return values.reshape(wanted)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]


def _whole_numbers(name: str, values: Any, low: float, high: float) -> Any:
    """As bytes, once they are known to be integers in that range."""
    element = "s8" if low < 0 else "u8"
    if high - low == 255 and dtype_name(values) == ELEMENTS[element].array_name:
        return values
    if 0 not in values.shape:
        is_whole = "int" in dtype_name(values) or bool(
            (module_of(values).floor(values) == values).all()
        )
        if not is_whole or not low <= float(values.min()) <= float(values.max()) <= high:
            raise wrong_type(
                f"{name} must be whole numbers from {low} to {high}, and some are not."
            )
    return cast(values, element)


def _is_column_major(array: Any) -> bool:
    strides = array.stride() if hasattr(array, "stride") else getattr(array, "strides", (1, 0))
    return bool(abs(strides[-2]) < abs(strides[-1]))
