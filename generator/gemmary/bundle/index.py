"""The records' form in a bundle's JSON index."""

import hashlib
from collections.abc import Callable
from typing import Any

from gemmary.bundle.contract import Field, LaunchContract, Program
from gemmary.bundle.records import Kernel, helpers_of, product_of
from gemmary.hardware.coords import GemmCoord, MatrixCoord

FORMAT = 1
INDEX, INDEX_CHECKSUM, TUNING = "index.json", "index.sha256", "tuning.json"
SEAL_BYTES = 64
"""A bundle ends, as a zip file's comment, with the checksum of all that comes before."""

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


def encode_kernel(kernel: Kernel) -> dict[str, Any]:
    helpers = {purpose: program.name for purpose, program in helpers_of(kernel).items()}
    return {"fields": kernel.to_dict(), "program": product_of(kernel).name, "helpers": helpers}


def decode_kernel(entry: dict[str, Any], program: Callable[[str], Program]) -> Kernel:
    values = dict(entry["fields"])
    for name, kind in _COORDS.items():
        values[name] = kind(*map(int, values[name].split("x")))
    helpers = {purpose: program(name) for purpose, name in entry["helpers"].items()}
    return Kernel(**values, _product=program(entry["program"]), _helpers=helpers)


def encode_contract(contract: LaunchContract) -> dict[str, Any]:
    return {**vars(contract), "fields": [vars(field) for field in contract.fields]}


def decode_contract(entry: dict[str, Any]) -> LaunchContract:
    fields = tuple(Field(**{**each, "box": tuple(each["box"])}) for each in entry["fields"])
    return LaunchContract(**{**entry, "fields": fields, "piece": tuple(entry["piece"])})


def cubin_member(program: str, target: str) -> str:
    return f"cubins/{target}/{program}.cubin"


def source_member(program: str) -> str:
    return f"src/{program}.cu"
