"""Files that appear whole or not at all, whatever stops the writer."""

import os
import uuid
from pathlib import Path

DRAFTS = ".gemmary-draft-*"


def write_whole(path: Path, data: bytes, durable: bool = False) -> None:
    """A killed writer may leave one of DRAFTS beside it. `durable` also survives a power cut."""
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
