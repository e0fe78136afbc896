"""What `triangle` asks of a kernel. csrc_templates/layout/triangle.cuh has the device's side."""

from gemmary.bundle.records import MIRRORED, Variant
from gemmary.catalog.rejection import require
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.layouts import LAYOUTS

FOLDED = "scheduler/folded_triangle"
MIRRORING_STORE = "epilogue/mirroring_box_store"
# What an element's mirror image costs, as instructions of an epilogue: in a box, and on its own.
_BOXED_EFFORT, _SCATTERED_EFFORT = 25, 60


def check_triangle(variant: Variant) -> None:
    if variant.triangle:
        remedy = "Leave out triangle"
        require(not variant.cuts, "triangle", "groups have no triangle", remedy)
        require(not variant.scale_d, "triangle", "a block of a quantised D is whole", remedy)
        is_plain = LAYOUTS[variant.layout_d].interleave == 1
        require(is_plain, "layout_d", "a triangle is row- or column-major", "Try layout_d: row")


def skips_tiles(variant: Variant, epilogue: Epilogue) -> bool:
    """A reduction needs a partial from every tile, so then all are visited."""
    return bool(variant.triangle) and not any(each.rule for each in epilogue.outputs.values())


def mirroring_effort(variant: Variant, store: str) -> int:
    """What it adds to an epilogue's effort, in a kernel with that header for its store."""
    if variant.triangle != MIRRORED:
        return 0
    return _BOXED_EFFORT if store == MIRRORING_STORE else _SCATTERED_EFFORT


def is_lower(computed: Variant) -> bool:
    """Whether the kernel, which may see D transposed, computes the lower triangle."""
    return (computed.triangle != "upper") == LAYOUTS[computed.layout_d].along_rows
