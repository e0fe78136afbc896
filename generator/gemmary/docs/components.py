"""The device headers' declarations. clang-format's indentation is all the parsing they need."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from gemmary.codegen.headers import read_headers


class Declaration(NamedTuple):
    name: str
    text: str
    comment: str
    parameters: list[str]
    """Of its template."""
    members: list["Declaration"]


class Component(NamedTuple):
    """A device header: its opening comment, its declarations and its place among includes."""

    name: str
    header: str
    summary: list[str]
    declarations: list[Declaration]
    includes: list[str]
    included_by: list[str]
    text: str


@cache
def components() -> dict[str, Component]:
    texts = {
        path.removesuffix(".cuh"): text
        for path, text in read_headers().items()
        if not path.startswith("emulator/")
    }
    includes = {n: re.findall(r'^#include "(.+)\.cuh"', t, re.MULTILINE) for n, t in texts.items()}
    found = {}
    for name, text in texts.items():
        opening, _, body = text.partition("#pragma once")
        summary = [" ".join(p.replace("//", "").split()) for p in opening.split("//\n")]
        users = [other for other in texts if name in includes[other]]
        declarations = list(_declarations(body.splitlines(), indent=0))
        found[name] = Component(
            name, f"{name}.cuh", summary, declarations, includes[name], users, text
        )
    return found


def _declarations(
    lines: Sequence[str], indent: int, is_public: bool = True
) -> Iterator[Declaration]:
    comment: list[str] = []
    head: list[str] = []
    for number, line in enumerate(lines):
        words = line.strip()
        if words in ("public:", "protected:", "private:"):
            is_public = indent == 0 or words == "public:"
        elif not head and len(line) - len(line.lstrip()) != indent:
            continue
        elif words.startswith("//") and not head:
            comment.append(words.removeprefix("//").strip())
        elif head or re.match(r"(?!namespace|static_assert)[A-Za-z]", words):
            code, _, remark = words.partition("  //")
            head.append(code)
            if code.endswith(("{", ";", "}")):
                text, remarks = " ".join(head), " ".join([*comment, remark]).strip()
                if is_public:
                    yield _declaration(text, remarks, lines[number + 1 :] if indent == 0 else ())
                comment, head = [], []
        else:
            comment = []


def _declaration(text: str, comment: str, following: Sequence[str]) -> Declaration:
    template = re.match(r"template <(.*?)> (?=[A-Za-z])", text)
    text = text[template.end() if template else 0 :].replace("GEMMARY_DEVICE ", "")
    members = []
    if (kind := re.match(r"(class|struct) (\w+)", text)) and text.endswith("{") and following:
        body = following[: following.index("};")]
        members = list(_declarations(body, indent=2, is_public=kind[1] == "struct"))
    # What follows a declarator is the body, or a constructor's initialisers.
    text = re.split(r"(?<=\)) : | \{", text)[0].rstrip(";")
    name = re.search(
        r"(?:class|struct|using) (?:alignas\(.*?\) )?(?:class )?(?:\w+::)?(\w+)"
        r"|(operator[^(]+|\w+)(?:\(|<[^>]*> =| =|$)",
        text,
    )
    parameters = template[1].split(", ") if template else []
    return Declaration(name[1] or name[2] if name else text, text, comment, parameters, members)
