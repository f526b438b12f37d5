"""Changes single values in JSON5 text, and leaves every other byte alone.

`openclaw config` would drop the comments, and refuses changes that span included files.
The text must already have been parsed without error.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import json5

Keys = Sequence[str]

_TOKEN = re.compile(
    r"""(?P<blank>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)
      | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
      | [{}\[\],:] | [^\s{}\[\],:/]+""",
    re.DOTALL | re.VERBOSE,
)
_OPENING = re.compile(r"[{\[](?:[ \t]*//[^\r\n]*)?")
_NEXT_LINE = re.compile(r"(?:[ \t]*\r?\n)*?(\r?\n[ \t]*)(?=\S)")


@dataclass(slots=True)
class _Node:
    start: int
    end: int
    key: str = ""
    key_start: int = 0
    comma: int | None = None  # the one after it
    children: "list[_Node]" = field(default_factory=list)

    def child(self, key: str) -> "_Node | None":
        return next((child for child in reversed(self.children) if child.key == key), None)


def reach(text: str, keys: Keys) -> int:
    """How many of these keys exist, one inside the other."""
    return len(_descend(text, keys)) - 1


def source(text: str, keys: Keys) -> str:
    node = _descend(text, keys)[-1]
    return text[node.start : node.end]


def replace(text: str, keys: Keys, written: str) -> str:
    node = _descend(text, keys)[-1]
    return text[: node.start] + written + text[node.end :]


def insert(text: str, keys: Keys, value: Any, name: str | None = None) -> str:
    """Put a named value first in an object, or an unnamed one first in a list."""
    node = _descend(text, keys)[-1]
    opening = _OPENING.match(text, node.start)
    assert opening
    line = _NEXT_LINE.match(text, opening.end())
    lead = line[1] + ("" if node.children else "  ") if line else " " * bool(node.children)
    member = json.dumps(value) if name is None else f"{json.dumps(name)}: {json.dumps(value)}"
    return text[: opening.end()] + lead + member + "," * bool(node.children) + text[opening.end() :]


def remove(text: str, keys: Keys, index: int | None = None) -> str:
    """Take out what is at `keys`, or one item of the list there."""
    path = _descend(text, keys)
    parent, node = (path[-2], path[-1]) if index is None else (path[-1], path[-1].children[index])
    start, before = node.key_start, text[: node.key_start].rstrip()
    after = text[node.end :] if node.comma is None else text[node.end : node.comma] + text[node.comma + 1 :]
    # The line break before it may be all that ends a comment.
    if "\n" not in text[len(before) : start] or after.lstrip(" \t").startswith(("\r", "\n")):
        start = len(before)
    if node.comma is None and len(parent.children) > 1 and (comma := parent.children[-2].comma):
        return text[:comma] + text[comma + 1 : start] + after
    return text[:start] + after


def _descend(text: str, keys: Keys) -> list[_Node]:
    tokens = (token for token in _TOKEN.finditer(text) if not token["blank"])
    path = [_parse(next(tokens), tokens)]
    for key in keys:
        if not (child := path[-1].child(key)):
            break
        path.append(child)
    return path


def _parse(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    node = _Node(first.start(), first.end(), key_start=first.start())
    if first[0] not in ("{", "["):
        return node
    while (token := next(tokens))[0] not in ("}", "]"):
        if token[0] == ",":
            node.children[-1].comma = token.start()
        elif first[0] == "[":
            node.children.append(_parse(token, tokens))
        else:
            next(tokens)  # the colon
            child = _parse(next(tokens), tokens)
            child.key, child.key_start = _name(token[0]), token.start()
            node.children.append(child)
    node.end = token.end()
    return node


def _name(written: str) -> str:
    return next(iter(json5.loads(f"{{{written}:0}}"))) if "\\" in written else written.strip("\"'")
