"""Reads a bundle."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.resources.abc import Traversable
from typing import Any

from gemmary.bundle import index
from gemmary.bundle.contract import Program
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.tuning import parse_tuning
from gemmary.errors import BundleError, shortened


class Bundle:
    """Held in memory, so that a rebuild cannot change it under a running program."""

    def __init__(self, file: Traversable) -> None:
        self._name = str(file)
        try:
            whole = file.read_bytes()
        except OSError as error:
            raise BundleError(f"{file} cannot be read: {error.strerror or error}.") from None
        with self._decoding():
            self._archive = zipfile.ZipFile(io.BytesIO(whole))
            contents = json.loads(index_text := self._archive.read(index.INDEX))
            if contents["format"] > index.FORMAT:
                raise BundleError(
                    f"{file} has format {contents['format']}, but this gemmary reads formats up "
                    f"to {index.FORMAT}. Upgrade gemmary."
                )
            if index.checksum(index_text).encode() != self._archive.read(index.INDEX_CHECKSUM):
                raise self._damaged(f"{index.INDEX} does not match its checksum")
            self._programs: dict[str, Any] = contents["programs"]
            self._checksums: dict[str, str] = contents["sha256"]
            operations = {each["signature"]["name"]: each for each in contents["operations"]}
            self._kernels = {name: each["kernels"] for name, each in operations.items()}
            self.signatures: Mapping[str, Signature] = {
                name: Signature(**each["signature"]) for name, each in operations.items()
            }
        # One that was only compressed afresh is still good, so look for what differs.
        for member in () if index.is_sealed(whole) else self._checksums:
            self._read(member)
        self.tuning = parse_tuning(self._read(index.TUNING), file)

    def kernels(self, operation: str, targets: Sequence[str] | None) -> tuple[Kernel, ...]:
        @cache
        def program(name: str) -> Program:
            return Program(name, index.decode_contract(self._programs[name]["contract"]))

        with self._decoding("its index is malformed: "):
            return tuple(
                index.decode_kernel(entry, program)
                for entry in self._kernels[operation]
                if targets is None or self._built_for(entry["program"], targets)
            )

    def cubin(self, program: str, targets: Sequence[str]) -> bytes:
        return self._read(index.cubin_member(program, self._built_for(program, targets)[0]))

    def source(self, program: str) -> str:
        return self._read(index.source_member(program)).decode()

    def resources(self, program: str) -> Mapping[str, Mapping[str, int]]:
        """Registers and spilled bytes, by target."""
        return dict(self._programs[program]["targets"]) if program in self._programs else {}

    @cached_property
    def headers(self) -> Mapping[str, str]:
        return self._folder("include/")

    @cached_property
    def manifests(self) -> Mapping[str, str]:
        return self._folder("manifests/")

    def _folder(self, prefix: str) -> dict[str, str]:
        members = [name for name in self._checksums if name.startswith(prefix)]
        # Headers are unpacked for the emulator, and must stay in their folder.
        if any(part in ("", "..") for name in members for part in name.split("/")):
            raise self._damaged(f"a member's path leaves {prefix}")
        return {name.removeprefix(prefix): self._read(name).decode() for name in members}

    def _built_for(self, program: str, targets: Sequence[str]) -> list[str]:
        return [target for target in targets if target in self._programs[program]["targets"]]

    def _read(self, member: str) -> bytes:
        with self._decoding():
            data = self._archive.read(member)
            if index.checksum(data) != self._checksums[member]:
                raise self._damaged(f"{member} does not match its checksum")
        return data

    @contextmanager
    def _decoding(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except (BundleError, MemoryError):
            raise
        # A damaged header can send zipfile to any decompressor, and each has errors of its own.
        except Exception as error:
            raise self._damaged(preface + shortened(str(error), 300)) from None

    def _damaged(self, cause: str) -> BundleError:
        return BundleError(f"{self._name} is damaged or is not a bundle ({cause}). Build it again.")
