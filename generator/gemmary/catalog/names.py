"""Kernel names. Every field is in the name, so that it is unique and never changes."""

from gemmary.bundle.records import SCALE_FIELDS, Tactic, Variant
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.hardware.layouts import LAYOUTS

_LEFT_OUT = frozenset({"", "native", "tensorop", "c1x1", "grouped", "none", "staged", "straight"})


def variant_name(operation: str, variant: Variant) -> str:
    return _joined(_variant_words(operation, variant))


def reduce_name(operation: str, variant: Variant) -> str:
    words = [variant.element, variant.accumulator, variant.output, LAYOUTS[variant.layout_d].code]
    return f"{operation}__reduce_{'_'.join(words)}"


def kernel_name(operation: str, variant: Variant, tactic: Tactic) -> str:
    return _joined(name_words(operation, variant, tactic))


def name_words(operation: str, variant: Variant, tactic: Tactic) -> list[tuple[str, str]]:
    """Each word of a kernel's name, and what it says."""
    mainloop = MAINLOOPS[tactic.mainloop]
    words = {
        "arch": tactic.arch.replace("_", ""),
        "mainloop": mainloop.abbreviation,
        "operands": tactic.operands,
        "op_class": tactic.op_class,
        "tile": str(tactic.tile),
        "warp_tile": f"w{tactic.warp_tile}",
        "instruction": f"i{tactic.instruction}" if mainloop.names_instruction else "",
        "cluster": f"c{tactic.cluster}",
        "stages": f"s{tactic.stages}",
        "alignment": f"a{tactic.alignment}",
        "swizzle": tactic.swizzle,
        "split_k": tactic.split_k,
        "store": tactic.store,
    }
    return _variant_words(operation, variant) + [
        (word, f"{field}: {getattr(tactic, field)}")
        for field, word in words.items()
        if word not in _LEFT_OUT
    ]


def _variant_words(operation: str, variant: Variant) -> list[tuple[str, str]]:
    a, b = variant.element, variant.element_b
    layouts = (variant.layout_a, variant.layout_b, variant.layout_d)
    words = [
        (operation, "The operation"),
        (a, f"element: {a}") if a == b else (f"{a}x{b}", f"element: {a}, element_b: {b}"),
        (variant.accumulator, f"accumulator: {variant.accumulator}"),
        (variant.output, f"output: {variant.output}"),
        (
            "".join(LAYOUTS[each].code for each in layouts),
            "layout_a: {}, layout_b: {}, layout_d: {}".format(*layouts),
        ),
    ]
    if variant.math not in _LEFT_OUT:
        words.append((variant.math, f"math: {variant.math}"))
    if variant.cuts:
        words.append((f"by_{variant.cuts}", f"cuts: {variant.cuts}"))
    if variant.triangle:
        words.append((variant.triangle, f"triangle: {variant.triangle}"))
    for field in SCALE_FIELDS:
        if scale := getattr(variant, field):
            words.append((f"{field[-1]} {scale}".replace(" ", "_"), f"{field}: {scale}"))
    return words


def _joined(words: list[tuple[str, str]]) -> str:
    operation, *others = (word for word, _ in words)
    return f"{operation}__{'_'.join(others)}"
