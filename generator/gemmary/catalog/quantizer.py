"""The operation behind `gemmary.quantize`, which has no product, and only rounds."""

from dataclasses import replace

from gemmary.catalog.launches.tensors import operand
from gemmary.catalog.launches.writer import Writer
from gemmary.catalog.lone import Lone, lone, lone_signature
from gemmary.catalog.rounding import draw_rounding
from gemmary.hardware.scales import Scale, companion_elements


def draw_quantizer(source: str, element: str, scale: Scale) -> Lone:
    """D is the codes of the input `value`."""
    writer, (rounding, blueprint) = Writer(), draw_rounding(source, element, scale)
    rounding.write(writer, operand("value", rounding.value_size, "m", "n"))
    signature = replace(
        lone_signature("quantize", source, {"value": "matrix"}, {}),
        formula="d = value",
        stacks_rows=True,
        blocks={"out": (scale.block, scale.zero_point)},
    )
    elements = {"value": source, "out": element}
    elements |= {f"out.{n}": each for n, each in companion_elements(element, scale).items()}
    return lone(signature, elements, writer, blueprint, output=element)
