"""One small kernel of each family: every kind of instruction, on each mainloop."""

import itertools

from gemmary import ManifestError
from gemmary.hardware.architectures import Feature, oldest_with
from gemmary.hardware.instructions import FORMAT_ELEMENTS, WARP_INSTRUCTIONS
from support import source_of

LAYOUTS = itertools.cycle(itertools.product(("row", "col"), repeat=2))
MAINLOOPS = itertools.cycle(["pipelined", "multistage", "multistage"])


def family_of(instruction, layouts, mainloop):
    a, b = (FORMAT_ELEMENTS.get(each, each) for each in (instruction.a, instruction.b))
    math = instruction.a if instruction.a in FORMAT_ELEMENTS else "native"
    layout_a, layout_b = ("row", "col") if a in ("s4", "u4", "b1") else layouts
    # The oldest instructions must also compile where there is no cp.async.
    if not oldest_with(instruction.needs).has(Feature.CP_ASYNC) and a != "f32":
        mainloop = "pipelined"
    depth = max(16, 2 * instruction.shape.k)
    return (
        f"{{element: {a}, element_b: {b}, accumulator: {instruction.accumulator}, math: {math}, "
        f"layout_a: {layout_a}, layout_b: {layout_b}, "
        f"kernels: [{{op_class: {instruction.op_class}, "
        f"instruction: {instruction.shape}, mainloop: {mainloop}, tile: 64x32x{depth}, "
        f"warp_tile: 32x32x{depth}, store: direct}}]}}"
    )


def _families():
    for each in WARP_INSTRUCTIONS:
        name = f"{each.op_class}-{each.shape}-{each.a}-{each.b}-{each.accumulator}"
        yield name, family_of(each, next(LAYOUTS), next(MAINLOOPS))


FAMILIES = dict(_families())


def kernel_for(operation, target):
    """Its source and its one kernel, or None where the target lacks the family."""
    try:
        source = source_of(operation, target)
    except ManifestError as error:
        assert "no kernel is left" in str(error)
        return None
    (kernel,) = source.kernels("op", [target])
    return source, kernel
