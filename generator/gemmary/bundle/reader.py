"""Reads a bundle."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from gemmary.bundle import index
from gemmary.bundle.backward import Backward
from gemmary.bundle.records import Kernel, Signature
from gemmary.bundle.schedule import Schedule
from gemmary.bundle.tuning import parse_tuning
from gemmary.errors import BundleError, shortened


class Bundle:
    """A bundle, held in memory so that a rebuild cannot change it under a running program."""

    def __init__(
        self, file: str, whole: bytes, decoder_for: Callable[[int], type[index.Decoder]]
    ) -> None:
        """`decoder_for` gives the class that reads the index of a format."""
        self._name, self.whole, self._decoder_for = file, whole, decoder_for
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
            self._kernels = {
                name: {entry["fields"]["name"]: entry for entry in each["kernels"]}
                for name, each in operations.items()
            }
            self._decoder = decoder_for(contents["format"])(contents, self._read)
            self.backwards = [Backward(**each) for each in contents.get("backwards", ())]
            """Those that `gradients: true` put in it."""
            signatures = {n: self._decoder.signature(o["signature"]) for n, o in operations.items()}
            derived = {name for each in self.backwards for name in each.operations}
            self._derived = {name: signatures.pop(name) for name in sorted(derived)}
            self.signatures: Mapping[str, Signature] = signatures
        # One that was only compressed afresh is still good, so look for what differs.
        for member in () if index.is_sealed(whole) else self._checksums:
            self._read(member)
        self.tuning = parse_tuning(self._read(index.TUNING), file)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self._name, self.whole, self._decoder_for), {"tuning": self.tuning}

    def derived(self) -> "Bundle":
        """A view with the operations that its `backwards` call, in place of the manifests' own."""
        view = object.__new__(Bundle)
        vars(view).update(vars(self), signatures=self._derived)
        return view

    def kernels(self, operation: str, targets: Sequence[str] | None) -> tuple[Kernel, ...]:
        with self._decoding("its index is malformed: "):
            return tuple(
                self._decoder.kernel(entry)
                for name, entry in self._kernels[operation].items()
                if targets is None or self._built_for(name, targets)
            )

    def kernel_named(self, operation: str, name: str, targets: Sequence[str]) -> Kernel | None:
        return next((each for each in self.kernels(operation, targets) if each.name == name), None)

    def schedule(self, kernel: Kernel) -> Schedule:
        with self._decoding("its launches are malformed: "):
            return self._decoder.schedule(self._kernels[kernel.operation][kernel.name])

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
