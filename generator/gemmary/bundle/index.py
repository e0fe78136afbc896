"""The records' form in a bundle: an index, and a member with each kernel's schedule."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gemmary.bundle.contract import Contract, Program, Remark, Traits
from gemmary.bundle.expressions import checked
from gemmary.bundle.records import SCALE_FIELDS, Kernel, Signature, contract_of
from gemmary.bundle.schedule import (
    Clear,
    Launch,
    Loop,
    Pointer,
    Scalar,
    Schedule,
    Step,
    TensorMap,
    Word,
)
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.scales import Scale

FORMAT = 2
INDEX, INDEX_CHECKSUM, TUNING = "index.json", "index.sha256", "tuning.json"
SEAL_BYTES = 64
"""A bundle ends, as a zip file's comment, with the checksum of all that comes before."""

Entry = Mapping[str, Any]

_COORDS = {
    "tile": GemmCoord,
    "warp_tile": GemmCoord,
    "instruction": GemmCoord,
    "cluster": MatrixCoord,
}


def checksum(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def is_sealed(bundle: bytes) -> bool:
    return checksum(memoryview(bundle)[:-SEAL_BYTES]).encode() == bundle[-SEAL_BYTES:]


def cubin_member(program: str, target: str) -> str:
    return f"cubins/{target}/{program}.cubin"


def source_member(program: str) -> str:
    return f"src/{program}.cu"


def schedule_member(kernel: str) -> str:
    return f"launches/{kernel}.json"


def encode(record: Any) -> Any:
    """A record as JSON holds it, with its fields by name."""
    if isinstance(record, Schedule | Step | TensorMap | Contract | Program | Traits):
        record = record._asdict()
    if isinstance(record, dict):
        return {name: encode(value) for name, value in record.items()}
    # The many small records, such as words, stay as lists.
    if isinstance(record, tuple) and record and isinstance(record[0], Step | TensorMap):
        return list(map(encode, record))
    return record


def encode_kernel(kernel: Kernel) -> dict[str, Any]:
    return {"fields": kernel.to_dict(), "contract": encode(contract_of(kernel))}


def kernel_fields(entry: Entry) -> dict[str, Any]:
    """What `Kernel.to_dict` was made from."""
    values = dict(entry["fields"])
    for name, kind in _COORDS.items():
        values[name] = kind(*map(int, values[name].split("x")))
    return values | {name: Scale.parse(values[name]) for name in SCALE_FIELDS if name in values}


class Decoder:
    """Makes records from an index of the current format."""

    def __init__(self, contents: Entry, read_member: Callable[[str], bytes]) -> None:
        self._read_member = read_member

    def signature(self, entry: Entry) -> Signature:
        blocks = {name: (tuple(block), zp) for name, (block, zp) in entry["blocks"].items()}
        return Signature(**{**entry, "blocks": blocks})

    def kernel(self, entry: Entry) -> Kernel:
        stored = entry["contract"]
        of_a, of_b = map(checked, stored["copy_passes"])
        contract = Contract(
            Program(**stored["program"]),
            stored["elements"],
            stored["transposed"],
            _remarks(stored["refusals"]),
            (of_a, of_b),
            Traits(**stored["traits"]),
        )
        return Kernel(**kernel_fields(entry), _contract=contract)

    def schedule(self, entry: Entry) -> Schedule:
        return _schedule(json.loads(self._read_member(schedule_member(entry["fields"]["name"]))))


def _schedule(entry: Entry) -> Schedule:
    return Schedule(
        _definitions(entry["definitions"]),
        tuple(map(_step, entry["steps"])),
        checked(entry["workspace_size"]),
        _remarks(entry["notes"]),
        {element: _schedule(each) for element, each in entry["staging"].items()},
    )


def _step(entry: Entry) -> Step:
    if "turns" in entry:
        steps = tuple(map(_step, entry["steps"]))
        return Loop(checked(entry["turns"]), _definitions(entry["definitions"]), steps)
    if "program" not in entry:
        return Clear(**{name: checked(value) for name, value in entry.items()})
    return Launch(
        **{n: checked(entry[n]) for n in ("condition", "blocks", "cluster_blocks", "fits_device")},
        program=Program(**entry["program"]),
        definitions=_definitions(entry["definitions"]),
        refusals=_remarks(entry["refusals"]),
        words=tuple(Word(at, kind, checked(value)) for at, kind, value in entry["words"]),
        pointers=tuple(Pointer(at, *map(checked, place)) for at, *place in entry["pointers"]),
        scalars=tuple(Scalar(*each) for each in entry["scalars"]),
        tensor_maps=tuple(map(_tensor_map, entry["tensor_maps"])),
    )


def _tensor_map(entry: Entry) -> TensorMap:
    fields = dict(entry)
    fields |= {name: checked(entry[name]) for name in ("condition", "buffer", "offset")}
    fields |= {n: tuple(map(checked, entry[n])) for n in ("extents", "byte_strides", "box")}
    return TensorMap(**fields)


def _definitions(pairs: Iterable[list[str]]) -> tuple[tuple[str, str], ...]:
    return tuple((checked(name), checked(value)) for name, value in pairs)


def _remarks(pairs: Iterable[list[str]]) -> tuple[Remark, ...]:
    return tuple(Remark(checked(condition), text) for condition, text in pairs)
