"""Measured choices of kernel, as a file of their own or inside a bundle."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gemmary.errors import BundleError
from gemmary.files import write_whole

FORMAT = 1


class Choice(NamedTuple):
    card: str
    problem: str
    """Its operation, types and sizes, and how A, B and D lie in memory."""
    kernel: str
    transposed: bool
    slices: int
    microseconds: float


class Tuning:
    def __init__(self, choices: Iterable[Choice] = ()) -> None:
        """Of two choices for one problem, the later stands."""
        self._choices = {(each.card, each.problem): each for each in choices}

    @property
    def choices(self) -> list[Choice]:
        return sorted(self._choices.values())

    def __or__(self, later: "Tuning") -> "Tuning":
        return Tuning((*self.choices, *later.choices))

    def choice_for(self, card: str, problem: str) -> Choice | None:
        return self._choices.get((card, problem))

    def to_json(self) -> str:
        """One choice to a line, in a fixed order, so that changes show well."""
        lines = ",\n".join(json.dumps(each._asdict()) for each in self.choices)
        return f'{{"format": {FORMAT}, "choices": [\n{lines}\n]}}\n'

    def save(self, path: Path) -> None:
        write_whole(path, self.to_json().encode(), durable=True)


def parse_tuning(data: bytes, origin: object) -> Tuning:
    try:
        contents = json.loads(data)
        if contents["format"] > FORMAT:
            raise BundleError(
                f"{origin} has format {contents['format']}, but this gemmary reads tuning formats "
                f"up to {FORMAT}. Upgrade gemmary."
            )
        kinds = Choice.__annotations__
        return Tuning(Choice(**{n: kinds[n](v) for n, v in c.items()}) for c in contents["choices"])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise BundleError(f"{origin} is damaged or is not a tuning file ({error!r}).") from None


def read_tuning(path: str | os.PathLike[str] | None) -> Tuning:
    if path is None:
        return Tuning()
    try:
        return parse_tuning(Path(path).read_bytes(), path)
    except OSError as error:
        raise BundleError(f"{path} cannot be read: {error.strerror}.") from None
