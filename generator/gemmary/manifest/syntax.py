"""YAML as plain values that remember their lines. Every scalar is text, or else None."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from gemmary.errors import ManifestError, Mistake
from gemmary.manifest.limits import MOST_DEPTH, MOST_VALUES

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


class Fields(dict[str, Any]):
    """A YAML mapping, with the line of each key."""

    lines: dict[str, int]


class Items(list[Any]):
    """A YAML sequence, with the line of each item."""

    lines: list[int]


def read_yaml(file: str, text: str) -> tuple[Any, list[Mistake]]:
    """The tree, and the mistakes that did not keep it from being read."""
    reader = _Reader(file, text)
    try:
        return reader.document(), reader.mistakes
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", error)
        rule = f"this is not YAML: {cause}"
        remedy = "Indent with spaces, close every bracket, and quote text that holds `: ` or `#`"
        mistake = Mistake(file, mark and mark.line + 1, "", rule, remedy)
        raise ManifestError(*reader.mistakes, mistake) from None


class _Reader:
    def __init__(self, file: str, text: str) -> None:
        self._file, self._text = file, text
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._deepest = 0
        self.mistakes: list[Mistake] = []

    def document(self) -> Any:
        tree = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if tree is not None:
                    raise self._stop(event, "a second document starts here", "Remove the `---`")
                tree = value
        return tree

    def _value(self, event: Any, depth: int) -> Any:
        before, outer_deepest = self._values, self._deepest
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                rule = f"*{event.anchor} names no anchor that is complete by here"
                raise self._stop(event, rule, f"Put &{event.anchor} on an earlier value")
            value, count, height = self._anchors[event.anchor]
            self._count(event, count, depth + height)
            return value
        self._deepest = 0
        self._count(event, 1, depth)
        if event.tag and event.tag not in ("!", "tag:yaml.org,2002:str"):
            self._note(event, f"the tag {event.tag} means nothing here", "Remove it")
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(depth + 1)
        else:
            value = self._fields(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - depth
        self._deepest = max(self._deepest, outer_deepest)
        return value

    def _scalar(self, event: Any) -> str:
        """A scalar's text, with the line break after each `#` comment kept.

        YAML folds a text's lines into one, where a comment would swallow the lines after it.
        """
        if event.style in (">", "'", '"') and "#" in event.value:
            written = self._text[event.start_mark.index : event.end_mark.index]
            # A blank line is a break that folding keeps.
            events = yaml.parse(re.sub(r"#.*\n", r"\g<0>\n", written), yaml.CSafeLoader)
            event = next(each for each in events if isinstance(each, yaml.ScalarEvent))
        return str(event.value)

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, depth))
            items.lines.append(event.start_mark.line + 1)
        return items

    def _fields(self, depth: int) -> Fields:
        fields, merged = Fields(), list[Any]()
        fields.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if key == "<<":
                sources = value if isinstance(value, Items) else [value]
                if not all(isinstance(each, Fields) for each in sources):
                    raise self._stop(event, "only mappings can be merged", "Name one after `<<:`")
                merged += sources
            elif not isinstance(key, str):
                self._note(event, "a key must be a word", "Put a name before the colon")
            elif key in fields:
                rule = f"`{key}` is a duplicate key: line {fields.lines[key]} has it too"
                self._note(event, rule, "Rename or remove one of the two")
            else:
                fields[key], fields.lines[key] = value, event.start_mark.line + 1
        for source in merged:
            for key in [key for key in source if key not in fields]:
                fields[key], fields.lines[key] = source[key], source.lines[key]
        return fields

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MOST_DEPTH:
            raise self._stop(event, f"it nests over {MOST_DEPTH} deep", "Flatten it")
        if self._values > MOST_VALUES:
            rule = f"with its aliases expanded, it has over {MOST_VALUES} values"
            raise self._stop(event, rule, "Use fewer, or split the file")

    def _note(self, event: Any, rule: str, remedy: str) -> None:
        self.mistakes.append(Mistake(self._file, event.start_mark.line + 1, "", rule, remedy))

    def _stop(self, event: Any, rule: str, remedy: str) -> ManifestError:
        self._note(event, rule, remedy)
        return ManifestError(*self.mistakes)
