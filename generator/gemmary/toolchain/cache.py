"""A folder of compiler outputs, each named after everything that went into it."""

import hashlib
import json
import os
import uuid
from pathlib import Path

import platformdirs

from gemmary.errors import BuildError

_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("GEMMARY_CACHE_DIR") or platformdirs.user_cache_dir("gemmary"))


def content_key(*ingredients: object) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()


def fetch(key: str) -> bytes | None:
    """The entry, unless it is missing or damaged."""
    try:
        stored = (cache_folder() / key).read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None


def store(key: str, data: bytes) -> None:
    """An entry appears whole or not at all, so processes may share the folder."""
    folder = cache_folder()
    draft = folder / f".{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(folder / key)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BuildError(
            f"The cache in {folder} cannot be written: {error.strerror}. "
            "Set GEMMARY_CACHE_DIR to a folder that can."
        ) from None
