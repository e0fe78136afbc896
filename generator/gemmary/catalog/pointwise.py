"""The kernel of an epilogue that has no sums, and so needs no product: a derivative's."""

from collections.abc import Mapping

from gemmary.bundle.contract import Contract, Program, Traits
from gemmary.bundle.records import Kernel, Tactic, Variant
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.blueprints import (
    Blueprint,
    StripBlueprint,
    draw_folds,
    draw_groups,
    draw_plane_copies,
)
from gemmary.catalog.launches.schedules import write_pointwise_schedule
from gemmary.catalog.prototypes import pointwise_prototype
from gemmary.catalog.types import argument_elements
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.elements import ELEMENTS


def draw_pointwise(
    operation: str, variant: Variant, epilogue: Epilogue
) -> tuple[Kernel, Schedule, list[Blueprint]]:
    """The one kernel that serves every target, its launches, and its programs' blueprints."""
    # Each lane moves 16 bytes at a time.
    width = 32 * 16 // ELEMENTS[variant.element].size
    prototype = pointwise_prototype(f"{operation}__pointwise", variant, epilogue)
    blueprints: list[Blueprint] = [StripBlueprint(prototype, variant, epilogue, width, "pointwise")]
    elements = argument_elements(variant, epilogue)
    plane_copies = draw_plane_copies(elements, blueprints)
    reductions = draw_folds(variant, epilogue, blueprints)
    groups = draw_groups(variant, epilogue, blueprints)
    schedule = write_pointwise_schedule(
        prototype, width, reductions, elements, plane_copies, groups
    )
    return lone_kernel(operation, variant, prototype.program, elements, width), schedule, blueprints


def lone_kernel(
    operation: str, variant: Variant, program: Program, elements: Mapping[str, str], width: int
) -> Kernel:
    """The record of a kernel that is never chosen among others, and so need only be described."""
    strip = GemmCoord(1, width, 1)
    tactic = Tactic(
        arch=next(iter(ARCHITECTURES)),
        op_class="simt",
        mainloop="none",
        tile=strip,
        warp_tile=strip,
        instruction=GemmCoord(1, 1, 1),
        cluster=MatrixCoord(1, 1),
        stages=1,
        alignment=1,
        partitions_k=1,
        swizzle="horizontal",
        split_k="none",
        store="direct",
    )
    traits = Traits(
        tile_columns=width,
        row_unit=strip.m,
        tile_depth=strip.k,
        a_is_k_major=True,
        b_is_k_major=True,
        sum_bytes=ELEMENTS[variant.element].size,
        epilogue_instructions=0,
        unrolls_epilogue=False,
        piece_columns=width,
        reductions=0,
        most_resident=1,
        steps_in_flight=1,
        thread_sums=0,
        math_cycles=0,
    )
    contract = Contract(program, elements, False, (), ("0", "0"), traits)
    fields = vars(variant) | vars(tactic)
    return Kernel(**fields, name=program.name, operation=operation, _contract=contract)
