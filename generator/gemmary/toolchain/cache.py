"""A folder of compiler outputs, each named after everything that went into it."""

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from gemmary.errors import BuildError
from gemmary.files import DRAFTS, user_path, write_whole
from gemmary.locks import process_lock, thread_lock

_CHECKSUM_BYTES = 32
_DEFAULT_MEGABYTES = 2000
_ABANDONED_SECONDS = 3600
_LONGEST_COMPILE_SECONDS = 120
_unpruned_bytes: dict[Path, int] = {}
_unstored: dict[Path, bytes] = {}
"""The entries that could not be written, by the path that each would have had."""


def cache_folder() -> Path:
    return user_path(os.environ.get("GEMMARY_CACHE_DIR") or platformdirs.user_cache_dir("gemmary"))


def size_limit() -> int:
    text = os.environ.get("GEMMARY_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise BuildError(f"GEMMARY_CACHE_MB is {text!r}. Set it to a number of megabytes.")
    return int(float(text) * 1e6)


def content_key(*ingredients: object) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()


def fetch(key: str) -> bytes | None:
    """The entry, unless it is missing or damaged."""
    if (path := cache_folder() / key) in _unstored:
        return _unstored[path]
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    # Its time says when it was last used. A cache that is read-only still serves.
    with suppress(OSError):
        os.utime(path)
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None


@contextmanager
def turn_to_make(key: str) -> Iterator[None]:
    """Locks one entry among threads and processes, so that only the first need make it."""
    # Named as a draft, the file is pruned if a killed process leaves it behind.
    lock_file = cache_folder() / DRAFTS.replace("*", key)
    with thread_lock(key), process_lock(lock_file, _LONGEST_COMPILE_SECONDS):
        yield


def store(key: str, data: bytes) -> None:
    """Adds an entry, and prunes the cache if it is due.

    An entry appears whole or not at all, so processes may share the folder.
    """
    folder, limit = cache_folder(), size_limit()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / key, hashlib.sha256(data).digest() + data)
        # Listing the folder for every entry would make a large build quadratic.
        _unpruned_bytes[folder] = _unpruned_bytes.get(folder, limit) + len(data)
        if _unpruned_bytes[folder] > limit // 50:
            _unpruned_bytes[folder] = 0
            prune(limit - limit // 50)
    except OSError as error:
        if not any(path.parent == folder for path in list(_unstored)):
            logging.getLogger("gemmary").warning(
                f"The cache in {folder} cannot be written ({error.strerror}), so what is compiled "
                "now lasts only for this process. Set GEMMARY_CACHE_DIR to a folder that can."
            )
        _unstored[folder / key] = data


def entries() -> list[tuple[float, int, Path]]:
    """The last use, size and path of each entry, oldest first. Other files are left out."""
    found = []
    for path in cache_folder().glob("[0-9a-f]" * 64):
        with suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def prune(limit: int) -> None:
    """Evicts the least recently used entries down to `limit` bytes, and abandoned drafts."""
    held = entries()
    excess = sum(size for _, size, _ in held) - limit
    for _, size, path in held:
        if excess > 0 or not limit:
            path.unlink(missing_ok=True)
            excess -= size
    for draft in cache_folder().glob(DRAFTS):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
