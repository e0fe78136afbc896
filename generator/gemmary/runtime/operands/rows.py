"""Parts a call's key into its rows and all the rest, which a weight's calls have in common."""

import math

from gemmary.bundle.records import Signature
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.operands.arguments import Entry, owner_of
from gemmary.runtime.operands.shapes import LONGEST_SIDE


def without_rows(
    signature: Signature, key: tuple[Entry, ...]
) -> tuple[tuple[object, ...], dict[str, ArraySpec]] | None:
    """The key with no trace of m, and the specs of the arrays that have m rows.

    It is None unless each array but B has one row, or all of A's, evenly spaced and row-major.
    """
    if signature.indices:
        return None
    rest: list[object] = []
    specs: dict[str, ArraySpec] = {}
    rows: tuple[int, ...] = ()
    for entry in key:
        name, kind, reader, facts, packing = entry
        if reader is None or owner_of(name) == "b":
            rest.append(entry)
            continue
        spec = reader.spec(name, facts)
        element, shape, strides, *others = spec
        rank = len(shape) - (signature.kind_of(name) not in ("per_row", "scalar"))
        if name == "a":
            rows = shape[:-1]
        elif math.prod(shape[:rank]) == 1:
            rest.append(entry)
            continue
        specs[name], pitch = spec, _pitch(shape[:rank], strides)
        step = strides[rank] if 0 <= rank < len(shape) else 1
        if packing or shape[:rank] != rows or abs(pitch) < max(1, abs(step)):
            return None
        rest += name, kind, reader, element, rank, shape[rank:], pitch, step, *others
    return (tuple(rest), specs) if 1 < math.prod(rows) <= LONGEST_SIDE else None


def _pitch(rows: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """The one stride between all the rows that some leading axes count, or 0 if there is none."""
    pitch, count = 0, 1
    for axis in reversed(range(len(rows))):
        if count == 1:
            pitch = strides[axis]
        elif rows[axis] > 1 and strides[axis] != pitch * count:
            return 0
        count *= rows[axis]
    return pitch
