"""Users' paths, and files that appear whole or not at all, whatever stops the writer."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

DRAFTS = ".gemmary-draft-*"
ZIP_MARK = b"PK\x03\x04"
"""How a zip file starts, be it a bundle or a spreadsheet's workbook."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """A user's path with `~` expanded, which a shell does not do in quotes or in `--out=~/x`."""
    # Path.expanduser raises on a name such as `~draft.yaml`.
    return Path(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111


def encodable(text: str) -> str:
    """The text, with escapes for the bytes of any file name in it that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def write_whole(path: Path, data: bytes, durable: bool = False) -> None:
    """Writes a file atomically, by renaming a draft over it.

    A killed writer may leave one of DRAFTS beside it. `durable` also survives a power cut.
    """
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
