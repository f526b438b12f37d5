"""Finds the code blocks and tables of a Markdown text, by their offsets.

Fences are read as loosely as models write them: at any indent, after a list marker, or closed on a line of code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

DELIMITER_ROW = r"(?=[^\n|]*\|)[ \t]*+\|?(?:[ \t]*+:?-++:?[ \t]*+(?:\||(?=\r?$)))++[ \t\r]*+$"

_LANGUAGE = r"[\w+#.-]{0,30}"
_START = re.compile(
    rf"""
    ^(?P<prefix>(?:>[ ]?){{0,5}}[ \t]*+(?:(?:[-*+]|\d{{1,3}}[.)])[ ]++)?)
     (?P<marks>`{{3,20}}+|~{{3,4}}(?={_LANGUAGE}[ \t\r]*$))(?P<info>[^`\n]*+)$\n?
  | ^(?P<header>[^\n|]*+\|[^\n]*+\n{DELIMITER_ROW}\n?)(?:[^\n|]*+\|[^\n]*+\n?)*+
    """,
    re.VERBOSE | re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Table:
    start: int
    body_start: int  # after the header and the row of dashes
    end: int


@dataclass(frozen=True, slots=True)
class Code:
    start: int
    body_start: int
    body_end: int
    end: int
    prefix: str  # the quote marks, indent and list marker before the opening fence
    marks: str
    info: str  # whatever follows the opening fence on its line

    @property
    def language(self) -> str:
        return self.info if re.fullmatch(_LANGUAGE, self.info) else ""

    @property
    def margin(self) -> str:
        """What each later line of the block begins with."""
        return re.sub(r"[^>\t]", " ", self.prefix)


def find(text: str) -> Iterator[Code | Table]:
    """Yield each block in order. Its `end` is past its last newline, and one that is never closed ends the text."""
    position = 0
    while found := _START.search(text, position):
        block = Table(found.start(), found.end("header"), found.end()) if found["header"] else _code(text, found)
        yield block
        position = block.end


def _code(text: str, opening: re.Match[str]) -> Code:
    prefix, marks = opening["prefix"], opening["marks"]
    # A fence that is indented much further than the opening one is part of the code.
    margin = "[> \t]" if ">" in prefix else "[ \t]"
    closing = rf"(?:^{margin}{{0,{len(prefix) + 3}}}|(?<=[^\s`~])(?=`)){marks}{marks[0]}*+[ \t\r]*+$\n?"
    end_of_quote = "|^(?!>)" if ">" in prefix else ""
    found = re.compile(closing + end_of_quote, re.MULTILINE).search(text, opening.end())
    body_end, end = found.span() if found else (len(text), len(text))
    return Code(opening.start(), opening.end(), body_end, end, prefix, marks, opening["info"].strip())
