"""Writes a bundle: atomically, and the same bytes for the same contents."""

import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gemmary.bundle import index
from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.tuning import Tuning


@dataclass(frozen=True)
class Built:
    """One program, compiled for one target."""

    program: Program
    target: str
    source: str
    cubin: bytes
    registers: int
    spilled_bytes: int


def write_bundle(
    path: Path,
    operations: Iterable[tuple[Signature, Iterable[Kernel]]],
    built: Iterable[Built],
    headers: Mapping[str, str],
    manifests: Iterable[tuple[str, str]],
    tuning: Tuning,
) -> None:
    members = {f"include/{name}": text.encode() for name, text in headers.items()}
    members[index.TUNING] = tuning.to_json().encode()
    for position, (name, text) in enumerate(manifests):
        members[f"manifests/{position}/{name}"] = text.encode()
    programs: dict[str, Any] = {}
    for each in sorted(built, key=lambda each: (each.program.name, each.target)):
        name = each.program.name
        members[index.source_member(name)] = each.source.encode()
        members[index.cubin_member(name, each.target)] = each.cubin
        entry = {"contract": index.encode_contract(each.program.contract), "targets": {}}
        resources = {"registers": each.registers, "spilled_bytes": each.spilled_bytes}
        programs.setdefault(name, entry)["targets"][each.target] = resources

    contents = {
        "format": index.FORMAT,
        "operations": [
            {"signature": asdict(signature), "kernels": list(map(index.encode_kernel, kernels))}
            for signature, kernels in operations
        ],
        "programs": programs,
        "sha256": {name: hashlib.sha256(members[name]).hexdigest() for name in sorted(members)},
    }
    members[index.INDEX] = json.dumps(contents, separators=(",", ":")).encode()
    _replace(path, members)


def _replace(path: Path, members: Mapping[str, bytes]) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name in sorted(members):
                    # A bare ZipInfo has a fixed date.
                    member = zipfile.ZipInfo(name)
                    member.external_attr = 0o644 << 16
                    archive.writestr(member, members[name], zipfile.ZIP_DEFLATED)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
