"""Writes a bundle: atomically, and the same bytes for the same contents."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gemmary.bundle import index
from gemmary.bundle.backward import Backward
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.schedule import Schedule
from gemmary.bundle.tuning import Tuning
from gemmary.errors import writing
from gemmary.files import ZIP_MARK, encodable, write_whole

_MEMBER = re.compile(
    r"(cubins|include|launches|manifests|src)/.*|index\.(json|sha256)|tuning\.json", re.DOTALL
)
_INDEXES = {index.INDEX, index.INDEX_CHECKSUM, index.TUNING}
# The first member's header, with its fixed date, and the start of its name.
_OPENING = re.compile(ZIP_MARK + rb".{6}\x00\x00\x21\x00.{16}cubins/sm_", re.DOTALL)
_OPENING_BYTES = 40


@dataclass(frozen=True)
class Built:
    """One program, compiled for one target."""

    program: str
    target: str
    source: str
    cubin: bytes
    registers: int
    spilled_bytes: int


def write_bundle(
    path: Path,
    operations: Iterable[tuple[Signature, Iterable[Kernel]]],
    schedules: Mapping[str, Schedule],
    built: Iterable[Built],
    headers: Mapping[str, str],
    manifests: Iterable[tuple[str, str]],
    tuning: Tuning,
    backwards: Iterable[Backward] = (),
) -> None:
    """Among the `operations` are those that the `backwards` call."""
    members = {f"include/{name}": text.encode() for name, text in headers.items()}
    members[index.TUNING] = tuning.to_json().encode()
    for position, (name, text) in enumerate(manifests):
        members[f"manifests/{position}/{encodable(name)}"] = text.encode()
    for kernel, schedule in schedules.items():
        members[index.schedule_member(kernel)] = _as_json(index.encode(schedule))
    programs: dict[str, Any] = {}
    for each in sorted(built, key=lambda each: (each.program, each.target)):
        name = each.program
        members[index.source_member(name)] = each.source.encode()
        members[index.cubin_member(name, each.target)] = each.cubin
        resources = {"registers": each.registers, "spilled_bytes": each.spilled_bytes}
        programs.setdefault(name, {"targets": {}})["targets"][each.target] = resources

    contents = {
        "format": index.FORMAT,
        "operations": [
            {"signature": asdict(signature), "kernels": list(map(index.encode_kernel, kernels))}
            for signature, kernels in operations
        ],
        "backwards": [each._asdict() for each in backwards],
        "programs": programs,
        "sha256": {name: index.checksum(members[name]) for name in sorted(members)},
    }
    members[index.INDEX] = _as_json(contents)
    members[index.INDEX_CHECKSUM] = index.checksum(members[index.INDEX]).encode()
    with writing(path):
        if not _already_holds(path, members[index.INDEX_CHECKSUM]):
            write_whole(path, _zipped(members), durable=True)


def is_our_bundle(file: bytes) -> bool:
    """Whether `write_bundle` made all that a file holds, though it be damaged or cut short."""
    if len(file) < _OPENING_BYTES:
        return ZIP_MARK.startswith(file[:4])
    try:
        with zipfile.ZipFile(io.BytesIO(file)) as archive:
            names = archive.namelist()
            for added in (name for name in names if not _MEMBER.fullmatch(name)):
                # This fails if it is one of ours whose name is damaged.
                with archive.open(added):
                    return False
    except Exception:  # Damage takes zipfile to errors of many kinds.
        names = []
    is_whole = _INDEXES.issubset(names) and any(name.startswith("cubins/sm_") for name in names)
    return is_whole or bool(_OPENING.match(file))


def _as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _already_holds(path: Path, index_checksum: bytes) -> bool:
    """Compressing is most of what a build with no changes would do."""
    if not (path.exists() and index.is_sealed(bundle := path.read_bytes())):
        return False
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return archive.read(index.INDEX_CHECKSUM) == index_checksum


def add_members(archive: zipfile.ZipFile, members: Mapping[str, bytes]) -> None:
    """So that the same members give the same bytes."""
    for name in sorted(members):
        # A bare ZipInfo has a fixed date.
        member = zipfile.ZipInfo(name)
        member.external_attr = 0o644 << 16
        archive.writestr(member, members[name], zipfile.ZIP_DEFLATED)


def _zipped(members: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        add_members(archive, members)
        archive.comment = bytes(index.SEAL_BYTES)
    unsealed = buffer.getvalue()[: -index.SEAL_BYTES]
    return unsealed + index.checksum(unsealed).encode()
