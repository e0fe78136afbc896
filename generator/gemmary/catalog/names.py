"""Kernel names. Every field is in the name, so that it is unique and never changes."""

from gemmary.bundle.records import Tactic, Variant
from gemmary.hardware.layouts import LAYOUTS

_MAINLOOPS = {"warp_specialized": "ws", "multistage": "ms", "pipelined": "pl"}


def variant_name(operation: str, variant: Variant) -> str:
    elements = variant.element
    if variant.element_b != variant.element:
        elements += f"x{variant.element_b}"
    layouts = (variant.layout_a, variant.layout_b, variant.layout_d)
    words = [elements, variant.accumulator, variant.output]
    words += ["".join(LAYOUTS[layout].code for layout in layouts)]
    words += _unless(variant.math, "native")
    return f"{operation}__{'_'.join(words)}"


def reduce_name(operation: str, variant: Variant) -> str:
    words = [variant.element, variant.accumulator, variant.output, LAYOUTS[variant.layout_d].code]
    return f"{operation}__reduce_{'_'.join(words)}"


def kernel_name(operation: str, variant: Variant, tactic: Tactic) -> str:
    words = [
        variant_name(operation, variant),
        tactic.arch.replace("_", ""),
        _MAINLOOPS[tactic.mainloop],
        *_unless(tactic.op_class, "tensorop"),
        str(tactic.tile),
        f"w{tactic.warp_tile}",
        # wgmma's shape follows from the warp tile.
        *([] if tactic.mainloop == "warp_specialized" else [f"i{tactic.instruction}"]),
        *_unless(f"c{tactic.cluster}", "c1x1"),
        f"s{tactic.stages}",
        f"a{tactic.alignment}",
        *_unless(tactic.swizzle, "grouped"),
        *_unless(tactic.split_k, "none"),
        *_unless(tactic.store, "staged"),
    ]
    return "_".join(words)


def _unless(word: str, usual: str) -> list[str]:
    return [] if word == usual else [word]
