"""Checked access to a `quantization_config`."""

from collections.abc import Collection, Mapping
from typing import Any, TypeGuard

from gemmary.errors import invalid, unsupported, wrong_type

Config = Mapping[str, Any]
Block = tuple[int | None, int | None]
"""Its sides along K and N, with None for all."""


def section(name: str, value: Any) -> Config:
    if not isinstance(value, Mapping):
        raise wrong_type(f"{name} is a {type(value).__name__}, but must be a mapping.")
    return value


def setting(config: Config, key: str, default: Any = None) -> Any:
    """A value, with an enum as its text and text in lower case. Null counts as absent."""
    value = config.get(key)
    value = default if value is None else getattr(value, "value", value)
    return value.lower() if isinstance(value, str) else value


def choice(config: Config, key: str, known: Collection[Any], default: Any = None) -> Any:
    """A setting that must be one of those."""
    if (value := setting(config, key, default)) is None:
        raise invalid(f"The config has no {key}.")
    if not any(value == each and type(value) is type(each) for each in known):
        readable = ", ".join(map(str, known))
        raise unsupported(f"{key} is {value!r}, which is not supported. Use one of {readable}.")
    return value


def spelled_twice(config: Config, keys: tuple[str, str], known: Collection[str]) -> str:
    """A choice that goes by two names. The first of `known` is the default."""
    values: list[str] = [choice(config, key, known) for key in keys if setting(config, key)]
    if len(set(values)) > 1:
        raise invalid(f"{keys[0]} is {values[0]}, but {keys[1]} is {values[1]}.")
    return values[0] if values else next(iter(known))


def is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and value > 0


def depth(config: Config, key: str, default: int | None = None) -> int:
    """How much of K shares a scale. Blocks one deep would be taken for an A's."""
    if not is_count(value := setting(config, key, default)) or value == 1:
        raise invalid(f"{key} is {value!r}, but must be a whole number above 1.")
    return value


def group_block(config: Config) -> Block:
    """From a `group_size`, which is -1 for all of K."""
    return None if setting(config, "group_size") == -1 else depth(config, "group_size"), 1


def square_block(config: Config, key: str) -> Block:
    """From two sides, which a checkpoint lists as N and then K."""
    sides = config.get(key)
    if not isinstance(sides, list | tuple) or len(sides) != 2 or not all(map(is_count, sides)):
        raise invalid(f"{key} is {sides!r}, but must be two sides, such as [128, 128].")
    return depth({key: sides[1]}, key), sides[0]


def refuse_rotation(config: Config, key: str) -> None:
    if config.get(key):
        cause = "so the layer's inputs or outputs may need a transform, such as a rotation"
        raise unsupported(f"The config sets {key}, {cause}. That is not supported.")
