"""Works out launch contracts. The C++ struct and the runtime both follow them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from gemmary.bundle.contract import FIELD_KINDS, Field, LaunchContract
from gemmary.bundle.records import Variant
from gemmary.catalog.design import Design, Operand
from gemmary.catalog.encodings import DECOMPOSED
from gemmary.catalog.types import Typing, input_elements, output_elements, sum_element
from gemmary.catalog.variants import as_computed, shape_in_kernel
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.coords import round_up
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

_EXTENTS = (Field("problem", "problem"), Field("tiling", "tiling"))


def product_contract(variant: Variant, design: Design, epilogue: Epilogue) -> LaunchContract:
    def factor(name: str, operand: Operand, transposed: bool) -> Field:
        element, interleave = operand.element, operand.interleave
        alignment = design.tactic.alignment * element.bits // 8
        field = Field(name, "matrix", 0, name, element.storage, transposed, interleave)
        return replace(field, alignment=alignment, decomposed=operand.encoding is DECOMPOSED)

    a, b = design.operands
    matrices = [
        factor("a", a, transposed=not a.k_major),
        factor("b", b, transposed=b.k_major),
        *epilogue_fields(variant, epilogue),
    ]
    maps = [
        replace(
            each,
            name=f"{each.name}_map",
            kind="tensor_map",
            box=design.boxes[each.name],
            rounds_to_tf32=each.name in ("a", "b") and design.instruction.a == "tf32",
            clips_box=each.name in design.clipped_boxes,
        )
        for each in matrices
        if each.name in design.boxes
    ]
    maps += [
        Field(f"{name}_scales", "tensor_map", 0, f"@{name}_scales", "f32", box=box)
        for name, box in design.scale_boxes.items()
    ]
    split = design.tactic.split_k
    return LaunchContract(
        "product",
        *lay_out([*maps, *matrices, *_split_fields(variant, split), *_EXTENTS]),
        threads=design.threads,
        shared_bytes=design.shared_bytes,
        grid=design.grid,
        cluster_blocks=design.tactic.cluster.product(),
        workspace=split,
        starts_early=design.dependent_launch,
        halves=epilogue.halves,
        piece=design.piece,
        sum_registers=design.sum_registers,
        effort=epilogue.effort,
    )


def reduce_contract(variant: Variant, epilogue: Epilogue) -> LaunchContract:
    fields = [*epilogue_fields(variant, epilogue), *_split_fields(variant, "parallel"), *_EXTENTS]
    contract = LaunchContract("reduce", *lay_out(fields), 256, 0, "per_job", starts_early=True)
    # Each lane takes two sums, if one access can carry them.
    width = 32 * min(2, 16 // ELEMENTS[sum_element(variant)].size)
    return replace(contract, halves=epilogue.halves, piece=(0, width))


def _helper_contract(
    role: str, elements: Mapping[str, str], threads: int, grid: str = "per_job", shared: int = 0
) -> LaunchContract:
    matrices = [Field(name, "matrix", 0, name, element) for name, element in elements.items()]
    fields = lay_out([*matrices, *_EXTENTS])
    return LaunchContract(role, *fields, threads, shared, grid, starts_early=True)


@cache
def repack_contract(bits: int) -> LaunchContract:
    element = "c128" if bits == 128 else f"u{bits}"
    return _helper_contract("repack", {"original": element, "copy": element}, 1024, "persistent")


@cache
def decompose_contract(element: str) -> LaunchContract:
    elements = {"original": element, "transposed": element, "copy": "f32", "scales": "f32"}
    return _helper_contract("decompose", elements, 256)


@cache
def copy_planes_contract(bits: int) -> LaunchContract:
    names = ("from_real", "to_real", "from_imag", "to_imag")
    return _helper_contract("copy_planes", dict.fromkeys(names, f"u{bits}"), 256)


@cache
def fold_contract(element: str, output: str) -> LaunchContract:
    shared = 512 * ELEMENTS[element].size
    return _helper_contract("fold", {"parts": element, "joined": output}, 512, shared=shared)


def _split_fields(variant: Variant, split: str) -> Iterator[Field]:
    if split == "parallel":
        yield Field("partials", "matrix", 0, "@partials", sum_element(variant))
    elif split in ("serial", "stream"):
        yield Field("slots", "address", 0, "@slots", sum_element(variant))
        yield Field("counters", "address", 0, "@counters", "s32")


def epilogue_fields(variant: Variant, epilogue: Epilogue) -> Iterator[Field]:
    computed, run = as_computed(variant, epilogue), LAYOUTS[variant.layout_d].interleave
    runs = (run, 1) if computed == variant else (1, run)

    def like_d(name: str, operand: str, element: str) -> Field:
        return Field(name, "matrix", 0, operand, element, False, *runs)

    yield like_d("d", "d", variant.output)
    for name, element in input_elements(variant, epilogue).items():
        if (shape := epilogue.inputs[name]) == "matrix":
            yield like_d(f"{name}_input", name, element)
        else:
            yield Field(
                f"{name}_input", "scalar" if shape == "scalar" else "matrix", 0, name, element
            )
    for name, element in output_elements(variant, epilogue).items():
        if (shape := epilogue.outputs[name].shape) == "matrix":
            yield like_d(f"{name}_output", name, element)
        else:
            value = Typing(variant, epilogue).element_of(epilogue.outputs[name].value)
            parts = Field(f"{name}_output", "matrix", 0, f"@parts:{name}", value)
            yield replace(parts, reduces_to=shape_in_kernel(shape, computed))


def lay_out(fields: Iterable[Field]) -> tuple[tuple[Field, ...], int]:
    """The fields at the offsets that C++ gives them, and the size of their struct."""
    placed, offset, widest = [], 0, 1
    for field in fields:
        size, alignment = FIELD_KINDS[field.kind]
        offset = round_up(offset, alignment)
        placed.append(replace(field, offset=offset))
        offset, widest = offset + size, max(widest, alignment)
    return tuple(placed), round_up(offset, widest)
