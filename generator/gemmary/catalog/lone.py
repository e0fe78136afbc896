"""Operations of gemmary's own that have no product and one kernel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmary.bundle.records import Kernel, Signature, Variant
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.blueprints import Blueprint
from gemmary.catalog.launches.writer import Writer
from gemmary.catalog.pointwise import lone_kernel


class Lone(NamedTuple):
    """An operation with one kernel, for every target. A product of nothing gives it its shape."""

    signature: Signature
    kernel: Kernel
    schedule: Schedule
    blueprints: Sequence[Blueprint]


def lone_signature(
    name: str,
    element: str,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    index_names: Sequence[str] = (),
) -> Signature:
    return Signature(
        name,
        summary="",
        kind="gemm",
        elements=(element,),
        formula="",
        columns_per_output=1,
        inputs=inputs,
        outputs=outputs,
        symmetric=False,
        stacks_rows=False,
        conjugates=(),
        stores_d=not outputs,
        takes_halves=False,
        indices=index_names,
    )


def lone(
    signature: Signature,
    elements: Mapping[str, str],
    writer: Writer,
    blueprint: Blueprint,
    output: str = "",
) -> Lone:
    """`output` is D's element, if that is not the operation's own."""
    (element,), program = signature.elements, blueprint.prototype.program
    variant = Variant(element, element, "f32", output or element, "row", "row", "row", "native")
    elements = {"a": element, "b": element, **elements}
    kernel = lone_kernel(signature.name, variant, program, elements, program.threads)
    return Lone(signature, kernel, writer.schedule({}), [blueprint])
