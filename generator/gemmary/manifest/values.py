"""The kinds of value that a manifest's fields take."""

import keyword
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)
from pydantic_core import PydanticCustomError, core_schema

from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.scales import NAMED_BLOCKS, Block, block_text, parse_block
from gemmary.hardware.spellings import recognise, remedy_for

T = TypeVar("T")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BLOCK_SIDE = "([1-9][0-9]{0,8}|all)"
_BLOCK = f"^({_BLOCK_SIDE}x{_BLOCK_SIDE}|{'|'.join(NAMED_BLOCKS)})$"


def broken_rule(rule: str, remedy: str) -> PydanticCustomError:
    return PydanticCustomError("rule", "{rule}", {"rule": rule, "remedy": remedy})


class OneOf:
    """A word from a list, in any of its usual spellings."""

    def __init__(self, choices: Iterable[str]) -> None:
        self.choices = tuple(choices)
        self.schema = {"enum": list(self.choices)}

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return core_schema.no_info_before_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, *_: Any) -> Any:
        return dict(self.schema)

    def _check(self, value: Any) -> str:
        if value in self.choices:
            return str(value)
        if (name := recognise(str(value), self.choices)) is None:
            raise broken_rule(
                f"`{value}` is not a known value", remedy_for(str(value), self.choices)
            )
        return name


class OrElse:
    """Tells editors of a short form. With none given, that is one item in place of a list."""

    def __init__(self, schema: dict[str, Any] | None = None) -> None:
        self._schema = schema

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        long_form = handler(core)
        return {"anyOf": [self._schema or long_form["items"], long_form]}


def _extents(kind: type[GemmCoord] | type[MatrixCoord], example: str) -> PlainValidator:
    def check(value: object) -> GemmCoord | MatrixCoord:
        parts = re.split(r"\s*[xX\u00d7]\s*", str(value).strip())
        if len(parts) != example.count("x") + 1 or not all(
            re.fullmatch(r"[1-9][0-9]{0,4}", part) for part in parts
        ):
            raise broken_rule(f"`{value}` is not a shape", f"Write it like {example}")
        return kind(*map(int, parts))

    return PlainValidator(check)


def _shape_schema(sides: int) -> WithJsonSchema:
    pattern = "^" + "[xX]".join(["[1-9][0-9]*"] * sides) + "$"
    return WithJsonSchema({"type": "string", "pattern": pattern})


def _block(value: object) -> Block:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    sides = re.sub(r"\s*[x\u00d7]\s*", "x", text.strip().lower())
    if not re.fullmatch(_BLOCK, text := recognise(text, NAMED_BLOCKS) or sides):
        remedy = f"Write it like 128x1, or use one of {', '.join(NAMED_BLOCKS)}"
        raise broken_rule(f"`{value}` is not a block", remedy)
    return parse_block(text)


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


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in _SWITCHES:
        raise broken_rule(f"`{value}` is neither true nor false", "Write one of the two")
    return _SWITCHES[word]


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple) and not value:
        raise broken_rule("the list is empty", "Give a value, or remove the field")
    return value if isinstance(value, list | tuple) else [value]


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise broken_rule("this must be text", "Put it in quotes")
    return str(value)


Listed = Annotated[tuple[T, ...], BeforeValidator(_listed), OrElse()]
Count = Annotated[int, BeforeValidator(_count), WithJsonSchema({"type": "integer", "minimum": 1})]
Identifier = Annotated[str, BeforeValidator(_identifier)]
Switch = Annotated[bool, BeforeValidator(_switch)]
Text = Annotated[str, BeforeValidator(_text)]
TileShape = Annotated[
    GemmCoord, _extents(GemmCoord, "128x256x64"), PlainSerializer(str, str), _shape_schema(3)
]
BLOCK_SCHEMA = {"type": "string", "pattern": _BLOCK}
BlockShape = Annotated[
    Block, PlainValidator(_block), PlainSerializer(block_text, str), WithJsonSchema(BLOCK_SCHEMA)
]
ClusterShape = Annotated[
    MatrixCoord, _extents(MatrixCoord, "2x1"), PlainSerializer(str, str), _shape_schema(2)
]
