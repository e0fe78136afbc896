"""The shape of a grouped product, which B's axes decide, and the checks of its indices.

Sizes may be symbolic here, since torch asks this of the calls that it traces.
"""

from collections.abc import Mapping

from gemmary.bundle.records import Signature
from gemmary.errors import invalid, unsupported
from gemmary.hardware.elements import ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.operands.shapes import (
    RowGroups,
    Shape,
    columns_per_output,
    exceeds,
    is_exactly,
    product_shape,
)

Specs = Mapping[str, ArraySpec]

# Kernels count 16-byte chunks in 32 bits. This leaves a copy room to be padded.
_MOST_GATHERED_BYTES = 2**35


def cuts_of(specs: Specs) -> str:
    return "rows" if len(specs["b"].shape) == 3 else "k"


def depth_of(signature: Signature, specs: Specs) -> int:
    """A product's K, which is A's unless some indices choose among A's columns."""
    is_indexed = signature.is_grouped and cuts_of(specs) == "k" and "scatter" in specs
    return specs["scatter" if is_indexed else "a"].shape[-1]


def grouped_shape(signature: Signature, specs: Specs) -> Shape:
    """The groups are its batch. `specs` are logical."""
    a, b, (groups,) = specs["a"].shape, specs["b"].shape, specs["offsets"].shape
    if len(a) != 2 or len(b) not in (2, 3):
        forms = "Pass (rows, k) by (groups, k, n), or (m, rows) by (rows, n)"
        raise invalid(
            f"a has shape {a} and b has shape {b}, which make no grouped product. {forms}."
        )
    if groups == 0:
        raise invalid("offsets is empty. Pass the end of each group, of which there must be one.")
    per_output = columns_per_output(signature, specs)
    if cuts_of(specs) == "k":
        rows, columns = _chosen(specs, "scatter", "a", -1), _chosen(specs, "gather", "b", 0)
        _, m, n = product_shape((a[0], rows), (columns, b[1]), per_output)
        return Shape((groups,), m, n)
    if b[0] != groups:
        remedy = "Pass each group's end, with no leading zero"
        raise invalid(f"b has {b[0]} groups, but offsets has {groups} values. {remedy}.")
    _, m, n = product_shape((_chosen(specs, "gather", "a", 0), a[1]), b[1:], per_output)
    _check_rows(signature, specs, m)
    return RowGroups((groups,), m, n)


def _chosen(specs: Specs, indices: str, operand: str, axis: int) -> int:
    """How many of an operand's rows or columns the product reads."""
    spec = specs[operand]
    size, lines = ELEMENTS[spec.element].size, spec.shape[axis]
    if exceeds(_MOST_GATHERED_BYTES // size, spec.size, lines * spec.strides[axis]):
        raise unsupported(f"{operand} spans over 32 GiB, which is too much to cut into groups.")
    (count,) = specs[indices].shape if indices in specs else (lines,)
    if is_exactly(0, lines) and count:
        raise invalid(f"{indices} has {count} indices, but {operand} has nothing for them to name.")
    return count


def _check_rows(signature: Signature, specs: Specs, m: int | None) -> None:
    if "scatter" in specs:
        if not signature.stores_d:
            raise invalid(f"{signature.name} has no D, so it takes no scatter.")
        if specs["scatter"].shape != (m,):
            raise invalid(f"scatter has {specs['scatter'].shape[0]} indices for {m} rows.")
    if "gather" in specs and "a" in signature.blocks and signature.blocks["a"][0][0] > 1:
        raise unsupported("A gathered a needs scales by row, or one for all its rows.")
    for name, kind in signature.inputs.items():
        shape = specs[name].shape if name in specs else ()
        rank = {"matrix": 3, "per_row": 2}.get(kind)
        if len(shape) == rank and shape[0] != 1 and (kind == "per_row" or shape[1] != 1):
            cause = "which has values for each group and each row, but a row is in only one group"
            raise invalid(f"{name} has shape {shape}, {cause}.")
