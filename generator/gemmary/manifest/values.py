"""The kinds of value that a manifest's fields take."""

import keyword
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, PlainSerializer, PlainValidator
from pydantic_core import PydanticCustomError

from gemmary.errors import suggest
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.spellings import recognise

T = TypeVar("T")


def broken_rule(rule: str, remedy: str) -> PydanticCustomError:
    return PydanticCustomError("rule", "{rule}", {"rule": rule, "remedy": remedy})


def one_of(choices: Iterable[str]) -> BeforeValidator:
    known = tuple(choices)

    def check(value: object) -> str:
        if (name := recognise(str(value), known)) is None:
            raise broken_rule(f"`{value}` is not a known value", suggest(str(value), known))
        return name

    return BeforeValidator(check)


def _extents(kind: type[GemmCoord] | type[MatrixCoord], example: str) -> PlainValidator:
    def check(value: object) -> GemmCoord | MatrixCoord:
        parts = re.split(r"\s*[xX\u00d7]\s*", str(value).strip())
        if len(parts) != example.count("x") + 1 or not all(
            re.fullmatch(r"[1-9][0-9]{0,4}", part) for part in parts
        ):
            raise broken_rule(f"`{value}` is not a shape", f"Write it like {example}")
        return kind(*map(int, parts))

    return PlainValidator(check)


def _count(value: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", str(value)):
        raise broken_rule(f"`{value}` is not a positive whole number", "Write one, such as 2")
    return int(str(value))


def _identifier(value: object) -> str:
    name = str(value)
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        mended = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_0123456789")[:64] or "name"
        raise broken_rule(
            f"`{name}` is not a name: a letter, then up to 63 letters, digits or underscores",
            f"Try {mended}",
        )
    if keyword.iskeyword(name):
        raise broken_rule(f"`{name}` is a Python keyword", f"Try {name}_")
    return name


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple) and not value:
        raise broken_rule("the list is empty", "Give a value, or remove the field")
    return value if isinstance(value, list | tuple) else [value]


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise broken_rule("this must be text", "Put it in quotes")
    return str(value)


Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Count = Annotated[int, BeforeValidator(_count)]
Identifier = Annotated[str, BeforeValidator(_identifier)]
Text = Annotated[str, BeforeValidator(_text)]
TileShape = Annotated[GemmCoord, _extents(GemmCoord, "128x256x64"), PlainSerializer(str, str)]
ClusterShape = Annotated[MatrixCoord, _extents(MatrixCoord, "2x1"), PlainSerializer(str, str)]
