"""A source file with all that it includes: a compilation that depends on no folder."""

import hashlib
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from gemmary.errors import BuildError

MAIN = "kernel.cu"
# nvcc would add these to its command, behind the cache's back.
_HIDDEN_FLAGS = (
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "PTXAS_FLAGS",
    "NVVM_FLAGS",
)
_AMPLE_BYTES = 20_000_000
# Of an ELF header: where its two tables are, and the size and count of each one's entries.
_ELF_HEADER = struct.Struct("<32xQQ6xHHHH")


class CompilerError(BuildError):
    def __init__(self, program: str, message: str) -> None:
        super().__init__(program, message)
        self.program = program

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True)
class Unit:
    """A translation unit: the text of a source file and of each header that it includes."""

    name: str
    files: Mapping[str, str]

    @classmethod
    def gather(cls, name: str, source: str, headers: Mapping[str, str]) -> "Unit":
        files, unread = {MAIN: source}, [source]
        while unread:
            for included in _includes(unread.pop()):
                if included not in files:
                    files[included] = headers[included]
                    unread.append(headers[included])
        return cls(name, files)

    @property
    def digests(self) -> dict[str, str]:
        return {name: _digest(text) for name, text in self.files.items()}

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """Writes the files to a temporary folder, and yields that folder."""
        try:
            # A forked child would remove a TemporaryDirectory as it exits.
            folder = tempfile.mkdtemp(prefix="gemmary-")
            try:
                for name, text in self.files.items():
                    path = Path(folder, name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text, encoding="utf-8")
                yield Path(folder)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        except OSError as error:
            raise _unwritable(str(error.strerror)) from None

    def run(self, command: Sequence[str], folder: Path) -> str:
        """Runs a compiler in `folder`, and returns its standard output and error."""
        environment = {n: value for n, value in os.environ.items() if n not in _HIDDEN_FLAGS}
        # What a compiler leaves behind then goes with the folder.
        environment["TMPDIR"] = "."
        # Messages are searched for English words.
        environment["LC_ALL"] = "C"
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise BuildError(f"{command[0]} does not run: {error.strerror}.") from None
        said = done.stdout + done.stderr
        if done.returncode:
            if full := re.search("No space left on device|Disk quota exceeded", said):
                raise _unwritable(full[0])
            # nvcc's back end crashes instead of saying so, and its files go with it.
            if (free := shutil.disk_usage(folder).free) < _AMPLE_BYTES:
                raise _unwritable(f"only {free // 1000} kB are free")
            raise self.failure(Path(command[0]).name, said)
        return said

    def failure(self, tool: str, said: str) -> BuildError:
        opening = "\n".join(said.strip().splitlines()[:20])
        return CompilerError(self.name, f"{tool} could not compile {self.name}:\n{opening}")


def read_cubin(path: Path) -> bytes:
    """Reads a cubin, and raises if it is truncated.

    ptxas reports success even when the disk had room for only part of its output.
    """
    image = path.read_bytes()
    if len(image) >= _ELF_HEADER.size:
        segments_at, sections_at, segment, segments, section, sections = _ELF_HEADER.unpack_from(
            image
        )
        if len(image) >= max(segments_at + segment * segments, sections_at + section * sections):
            return image
    raise _unwritable("ptxas's output was cut short")


def _unwritable(reason: str) -> BuildError:
    folder = tempfile.tempdir or "TMPDIR"
    return BuildError(
        f"Cannot compile in {folder}: {reason}. Make room there, or set TMPDIR to another folder."
    )


@lru_cache(512)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@lru_cache(512)
def _includes(text: str) -> list[str]:
    return re.findall(r'^#include "(.+)"', text, re.MULTILINE)


@cache
def version_of(*command: str) -> str:
    try:
        return subprocess.run(
            [*command, "--version"], capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise BuildError(f"{command[0]} does not run: {error}") from None
