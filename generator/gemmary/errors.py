"""Everything that gemmary raises."""

import difflib
import enum
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

MOST_MISTAKES_PRINTED = 20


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
        rule = re.sub(r"`[^`]*`", lambda quoted: shortened(quoted[0]), self.rule)
        cause = f"{shortened(rule, 400)}. {shortened(self.remedy, 800)}."
        return ": ".join(filter(None, (place, shortened(self.field, 200), cause)))


class ManifestError(GemmaryError):
    """A manifest or workload cannot be used. `mistakes` holds each cause; the first 20 print."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = tuple(dict.fromkeys(mistakes))
        super().__init__(*self.mistakes)

    def __str__(self) -> str:
        lines = list(map(str, self.mistakes[:MOST_MISTAKES_PRINTED]))
        if more := len(self.mistakes) - len(lines):
            lines.append(f"And {more} more.")
        return "\n".join(lines)


class BuildError(GemmaryError):
    """A compiler is missing, or failed."""


class BundleError(GemmaryError):
    """A bundle is missing, damaged or of a newer format."""


class DeviceError(GemmaryError):
    """There is no such device, or it failed."""


class OperandError(GemmaryError, ValueError):
    """A call was refused before anything was written. `status` gives the kind of cause."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[1])


def unsupported(message: str) -> OperandError:
    return OperandError(Status.NOT_SUPPORTED, message)


def invalid(message: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, message)


def wrong_type(message: str) -> OperandError:
    return OperandError(Status.INVALID_DATA_TYPE, message)


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Turns an OSError into a BuildError that names its file, or else `place`."""
    try:
        yield
    except OSError as error:
        raise BuildError(f"Cannot write {error.filename or place}: {error.strerror}.") from None


def shortened(text: str, most: int = 100) -> str:
    """A user's text, fit for a message: on one line, and without its middle if it is long."""
    if len(text) > most:
        text = f"{text[: most // 2]} ... {text[-most // 2 :]}"
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for an unknown word: the nearest known one, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(word, choices)
    # Swapped letters are the likeliest slip.
    nearest.sort(key=lambda choice: sorted(choice) != sorted(word))
    return f"Try {nearest[0]}" if nearest else f"Use one of {', '.join(choices)}"
