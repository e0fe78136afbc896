"""Everything that gemmary raises."""

import difflib
import enum
from collections.abc import Iterable
from typing import NamedTuple


class Status(enum.Enum):
    """Whether an operation can take a call. Only `SUCCESS` is true."""

    SUCCESS = 0
    INVALID_PROBLEM = 1
    INVALID_DATA_TYPE = 2
    INVALID_LAYOUT = 3
    MISALIGNED_OPERAND = 4
    NOT_SUPPORTED = 5
    WORKSPACE_TOO_SMALL = 6
    ARCH_MISMATCH = 7

    def __bool__(self) -> bool:
        return self is Status.SUCCESS


class GemmaryError(Exception):
    """The base of gemmary's errors."""


class Mistake(NamedTuple):
    """One thing wrong in a file, and how to mend it."""

    file: str
    line: int | None
    field: str
    rule: str
    remedy: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, (place, self.field, f"{self.rule}. {self.remedy}.")))


class ManifestError(GemmaryError):
    """A manifest or workload cannot be used. `mistakes` holds each cause."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = tuple(dict.fromkeys(mistakes))
        super().__init__(*self.mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class BuildError(GemmaryError):
    """A compiler is missing, or failed."""


class BundleError(GemmaryError):
    """A bundle is missing, damaged or of a newer format."""


class DeviceError(GemmaryError):
    """There is no such device, or it failed."""


class OperandError(GemmaryError):
    """A call was refused before anything was written. `status` gives the kind of cause."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[1])


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown word: the nearest known one, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(word, choices)
    # Swapped letters are the likeliest slip.
    nearest.sort(key=lambda choice: sorted(choice) != sorted(word))
    return f"Try {nearest[0]}" if nearest else f"Use one of {', '.join(choices)}"
