"""Cuts a long answer into messages that each still read and render well."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

_FENCE = re.compile(r"^[ \t]*(`{3,20}|~{3,20})([^`\n]*)$|(```)[ \t]*$", re.MULTILINE)
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_INLINE_SPAN = re.compile(r"`[^`\n]{1,300}`|\*\*[^*\n]{1,300}\*\*|\[[^\[\]\n]{1,200}\]\([^()\s]{1,500}\)")
_LONGEST_SPAN = 710


class Part(NamedTuple):
    text: str
    end: int  # how much of the whole has been sent once this has


class _Fence(NamedTuple):
    marks: str = ""
    language: str = ""

    def wrap(self, body: str, left_open: "_Fence") -> str:
        opening = f"{self.marks}{self.language}\n" if self.marks else ""
        return opening + body + (f"\n{left_open.marks}" if left_open.marks else "")

    def after(self, body: str) -> "_Fence":
        fence = self
        for marks, info, trailing in _FENCE.findall(body):
            if not fence.marks:
                fence = _Fence(marks, info.strip() if len(info) <= 30 else "")
            elif (marks or trailing).startswith(fence.marks) and not info.strip():
                fence = _Fence()
        return fence


def utf16_length(text: str) -> int:
    """Never less than a platform's own count, whichever way it counts."""
    return len(text.encode("utf-16-le")) // 2


def split(
    text: str, limit: int, footer: str = "", size: Callable[[str], int] = utf16_length, start: int = 0
) -> list[Part]:
    """The text from `start` on, in parts of at most `limit` by `size`, the last ending in `footer`.

    A code block that is cut is closed, and opened again in the next part.
    """
    parts: list[Part] = []
    fence, stop = _Fence().after(text[:start]), len(text.rstrip())
    while start < stop:
        room = limit
        while True:
            end = stop if stop - start <= room else _cut(text, start, start + room, in_code=bool(fence.marks))
            body = text[start:end]
            left_open = fence.after(body)
            whole = end == stop and start == 0 and not footer
            piece = body if whole else fence.wrap(body.strip("\n").rstrip(), left_open)
            piece += f"\n{footer}" if footer and end == stop else ""
            if (measured := size(piece)) <= limit or end - start == 1:
                break
            room = max(1, min(end - start - 1, (end - start) * limit // measured))
        if body.strip():
            parts.append(Part(piece, len(text) if end == stop else end))
        start, fence = end, left_open
    return parts


def _cut(text: str, start: int, end: int, *, in_code: bool) -> int:
    """The best place to stop at or before `end`."""
    for mark in _BREAKS:
        # A short part is better than a cut inside a word or a link, but not than a lesser break.
        earliest = start + 1 if mark == " " else (start + end) // 2
        found = max(text.rfind(mark, earliest, end), text.rfind("\n", earliest, end) if mark == " " else -1)
        if found > 0:
            cut = found + len(mark)
            return cut if in_code or "\n" in mark else _outside_spans(text, start, cut)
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
