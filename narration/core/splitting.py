"""Cuts a long answer into messages that each still read and render well."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from narration.core import blocks

# Thai, Lao, Chinese, Japanese and Korean, with their punctuation. They may have no space beside a word.
UNSPACED = r"\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"

_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_INLINE_SPAN = re.compile(r"`[^`\n]{1,300}`|\*\*[^*\n]{1,300}\*\*|\[[^\[\]\n]{1,200}\]\([^()\s]{1,500}\)")
_LONGEST_SPAN = 710
_VISIBLE = re.compile(r"\S")
_BEGINS_A_BLOCK = re.compile(r"(?:>|#{1,6}|[-*+]) |```|~~~")


class Part(NamedTuple):
    text: str
    end: int  # how much of the whole has been sent once this has


class _Blocks:
    """What must be added on each side of a cut that falls inside a code block or a table."""

    def __init__(self, text: str, limit: int) -> None:
        self._text, self._limit = text, limit
        self._blocks = list(blocks.find(text))

    def around(self, cut: int) -> blocks.Code | blocks.Table | None:
        index = bisect_left(self._blocks, cut, key=lambda block: block.start) - 1
        if index < 0:
            return None
        block = self._blocks[index]
        never_closed = isinstance(block, blocks.Code) and block.body_end == len(self._text)
        return block if never_closed or _VISIBLE.search(self._text, cut, block.end) else None

    def opening(self, cut: int) -> str:
        match self.around(cut):
            case blocks.Code() as code:
                in_a_quoted_line = ">" in code.prefix and self._text[cut - 1] != "\n"
                return f"{code.margin}{code.marks}{code.language}\n{code.margin if in_a_quoted_line else ''}"
            case blocks.Table() as table if table.body_start <= cut:
                header = self._text[table.start : table.body_start]
                return header if len(header) <= self._limit // 2 else ""
        return ""

    def closing(self, cut: int) -> str:
        block = self.around(cut)
        return f"\n{block.margin}{block.marks}" if isinstance(block, blocks.Code) else ""


def utf16_length(text: str) -> int:
    """Never less than a platform's own count, whichever way it counts."""
    return len(text.encode("utf-16-le")) // 2


def split(
    text: str, limit: int, footer: str = "", size: Callable[[str], int] = utf16_length, start: int = 0
) -> list[Part]:
    """The text from `start` on, in parts of at most `limit` by `size`, the last ending in `footer`.

    A code block that is cut is closed, and opened again in the next part. A table that is cut repeats its header.
    """
    parts: list[Part] = []
    found, stop = _Blocks(text, limit), len(text.rstrip())
    while start < stop:
        room = limit
        while True:
            end = stop if stop - start <= room else _cut(text, start, start + room, found)
            piece = body = text[start:end]
            if start or end < stop or footer:
                piece = found.opening(start) + body.strip("\n").rstrip() + found.closing(end)
            piece += f"\n{footer}" if footer and end == stop else ""
            if (measured := size(piece)) <= limit or end - start == 1:
                break
            room = max(1, min(end - start - 1, (end - start) * limit // measured))
        if body.strip():
            parts.append(Part(piece, len(text) if end == stop else end))
        start = end
    return parts


def _cut(text: str, start: int, end: int, found: _Blocks) -> int:
    """The best place to stop at or before `end`."""
    cut = _break(text, start, end)
    block = found.around(cut)
    if block and start < block.start and cut <= block.body_start:  # a fence or a header goes with what follows it
        return block.start
    if isinstance(block, blocks.Code) and block.body_end < cut and start < block.body_end:
        return block.body_end
    if isinstance(block, blocks.Table) and (row := text.rfind("\n", start, cut) + 1) > max(start, block.body_start):
        return row
    if isinstance(block, blocks.Code) or text[cut - 1] == "\n":
        return cut
    cut = _outside_spans(text, start, cut)
    # At the start of a message, the `>` of "if a > 5" would become a quote.
    if _BEGINS_A_BLOCK.match(text, cut) and (word := text.rfind(" ", start, cut - 1) + 1) > start:
        return word
    return cut


def _break(text: str, start: int, end: int) -> int:
    for mark in _BREAKS:
        # A short part is better than a cut inside a word or a link, but not than a lesser break.
        earliest = start + 1 if mark == " " else (start + end) // 2
        found = max(text.rfind(mark, earliest, end), text.rfind("\n", earliest, end) if mark == " " else -1)
        if found > 0:
            return found + len(mark)
    cut = end
    while cut > max(start + 1, end - 30) and _joins(text[cut - 1], text[cut]):
        cut -= 1
    return cut


def _outside_spans(text: str, start: int, cut: int) -> int:
    line = max(text.rfind("\n", start, cut) + 1, start)
    for span in _INLINE_SPAN.finditer(text, line, cut + _LONGEST_SPAN):
        if start < span.start() < cut < span.end():
            return span.start()
    return cut


def _joins(before: str, after: str) -> bool:
    """Whether these are two halves of what a reader sees as one character."""
    return "\u200d" in (before, after) or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")
