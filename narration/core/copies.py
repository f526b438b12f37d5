"""Finds how much of a text a chat already shows, though another sender may have split and formatted it differently.

Two texts are read side by side. They may differ in their markup, and in nothing else: a character counts as markup
only where it stands as such, so the `-` of a list does, and that of `-500` does not.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lifecycle.core import receipt
from narration.core import blocks, emoji_names
from narration.core.calls import Posted
from narration.core.splitting import UNSPACED

# Each pattern's groups are the markup. One without groups is markup as a whole.
_ANYWHERE = [
    r"[\s\u200b\ufe0f]+",
    rf"^{receipt.LINE}$",
    r"^\(This may be a repeat\.\)$",
    rf"^{blocks.DELIMITER_ROW}",
]
_IN_PROSE = [
    r"^[ \t]*+(?:>+ )?(?:[ \t]*+[-*•◦] |#{1,6} )?",  # a quote, a list item or a heading
    r"^(?:-{3,}|─{3,}|\*{3,}|_{3,})$",
    r"(?<!`)(`{1,3})[^`\n]{1,500}(\1)(?!`)",
    r"(?<![A-Za-z0-9*/])(\*\*\*?)(?=[^\s*])[^\n]{1,500}?(?<=[^\s*])\*?(\1)",
    r"(?<![A-Za-z0-9/])(\*)(?=[^\s*.])[^\n*]{1,500}(?<=\S)(\*)(?![A-Za-z0-9])",
    r"(?<![A-Za-z0-9_/=])(__?)(?=[^\s_])[^\n]{1,500}?(?<=\S)(\1)(?![A-Za-z0-9_.]\w)",
    r"(~)~[^~\n]{1,500}(~)~",  # Slack strikes with one tilde, and struck words are not the same as plain ones
    r"(<)https?://[^\s<>]{1,2000}(>)",
    r"(\[)([^\s\[\]]{1,2000})(\]\((?:https?://)?\2\))",  # an address that links to itself
    r"(\\)[*_~`|#>]",
]
_MARKUP_ANYWHERE = [re.compile(pattern, re.MULTILINE) for pattern in _ANYWHERE]
_MARKUP_IN_PROSE = [re.compile(pattern, re.MULTILINE) for pattern in _IN_PROSE]
_TABLE_ROW = re.compile(r"^\|[^\n]*\|[ \t]*$", re.MULTILINE)
_REPEATED_HEADER = re.compile(rf"(?:```\n)?[^\n]+\n{blocks.DELIMITER_ROW}", re.MULTILINE)
_CLOSING_MARKS = re.compile(r"\S*(?: +\|)?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_TYPED_MENTION = re.compile(r"[@#]\w(?:[\w.-]{0,40}\w)?(\.?)")
_RESOLVED_MENTION = re.compile(r"<[@#][!&]?\w{1,30}(?:\|[^<>]{0,80})?>")
_EMOJI_NAME = re.compile(rf"{emoji_names.NAME}(?::skin-tone-[\d-]+:)?")
_WORD = re.compile(rf"[^\W_{UNSPACED}]")
_SHORTEST_PART = 20
_SHORTEST_CUT_IN_A_WORD = 500


class Copy(NamedTuple):
    length: int  # of the text's start that is there
    ids: list[str]


class _Text:
    """A text, and for each of its characters whether it is markup."""

    def __init__(self, text: str) -> None:
        self.text, self.markup = text, bytearray(len(text))
        self._mark(_MARKUP_ANYWHERE, 0, len(text))
        for row in _TABLE_ROW.finditer(text):
            self._mark([_CELL_BORDER], *row.span())
        done = 0
        for block in blocks.find(text):
            if isinstance(block, blocks.Code):
                self._mark(_MARKUP_IN_PROSE, done, block.start)
                if block.info == block.language:
                    self._set(block.start + len(block.prefix), block.body_start)
                self._set(block.body_end, block.end)
                done = block.end
            else:
                self._mark([_CELL_BORDER], block.start, block.end)
        self._mark(_MARKUP_IN_PROSE, done, len(text))

    def skip(self, position: int) -> int:
        """The first place from `position` on that is not markup."""
        found = self.markup.find(0, position)
        return found if found >= 0 else len(self.text)

    def after_closing_marks(self, position: int) -> int:
        """The place past any markup that ends a phrase or a table's row at `position`."""
        closing = _CLOSING_MARKS.match(self.text, position, self.skip(position))
        return closing.end() if closing else position

    def _mark(self, patterns: Sequence[re.Pattern[str]], start: int, end: int) -> None:
        for pattern in patterns:
            for found in pattern.finditer(self.text, start, end):
                for group in (1, pattern.groups) if pattern.groups else (0,):
                    self._set(*found.span(group))

    def _set(self, start: int, end: int) -> None:
        self.markup[start:end] = b"\1" * (end - start)


def find(text: str, posted: Iterable[Posted]) -> Copy:
    """Follow the text through `posted`, oldest first, and return the furthest that any run of messages gets."""
    wanted, best, run = _Text(text), Copy(0, []), Copy(0, [])
    for message in posted:
        if message.text.strip() == text.strip():
            return Copy(len(text), [message.id])
        shown = _Text(message.text)
        if run.ids and (reached := _continue(wanted, run.length, shown)):
            run = Copy(reached, [*run.ids, message.id])
        elif reached := _follow(wanted, 0, shown):
            run = Copy(reached, [message.id])
        else:
            continue
        if wanted.skip(reached) == len(text):
            return Copy(len(text), run.ids)
        # Nobody splits off a few words, or ends a short part inside one. Such a message only begins alike.
        end = wanted.after_closing_marks(reached)
        is_break = text[end].isspace() or text[end - 1] in "。！？"
        if len(message.text) < _SHORTEST_PART and text[end - 1 : end + 1].isdecimal():
            run = Copy(0, [])
        elif end >= _SHORTEST_PART and (is_break or len(message.text) >= _SHORTEST_CUT_IN_A_WORD):
            best = max(best, Copy(end, run.ids))
    return best


def of_own_send(text: str, nonce: str, posted: Sequence[Posted]) -> list[str]:
    """The id of the one message that we sent with this text and nonce, if it is there."""
    if marked := [message.id for message in posted if message.nonce == nonce]:
        return marked[:1]
    return [m.id for m in posted if not m.nonce and find(text, [m]).length == len(text)][:1]


def _continue(wanted: _Text, start: int, shown: _Text) -> int | None:
    """As `_follow`, for a later part, which may repeat the header of a table that was cut."""
    if reached := _follow(wanted, wanted.after_closing_marks(start), shown) or _follow(wanted, start, shown):
        return reached
    header = _REPEATED_HEADER.match(shown.text)
    return _follow(wanted, start, shown, header.end()) if header else None


def _follow(wanted: _Text, at: int, shown: _Text, position: int = 0) -> int | None:
    """Return where `shown` ends in `wanted`, read from `at`, or None if it says anything else or nothing."""
    a, b, has_words = wanted.text, shown.text, False
    last_a, last_b = at, position  # just after the last characters that agreed
    while position < len(b) and at < len(a):
        in_markup = wanted.markup[at], shown.markup[position]
        if all(in_markup) and a[at] == b[position]:
            at, position = at + 1, position + 1
            continue
        # A cut can leave marks without their partners, so they are markup on one side only.
        same_marks = in_markup[0] != in_markup[1] and _are_the_same_marks(a, at, b, position)
        if any(in_markup) and not same_marks:
            if shown.markup[position]:
                position += 1
            else:
                at += 1
            continue
        if has_words and _splits_a_word(a, last_a, at) != _splits_a_word(b, last_b, position):
            return None
        if not (lengths := (1, 1) if a[at] == b[position] else _same_thing(a, at, b, position)):
            return None
        last_a, last_b = at, position = at + lengths[0], position + lengths[1]
        has_words = True
    return last_a if has_words and shown.skip(position) == len(b) else None


def _are_the_same_marks(a: str, at: int, b: str, position: int) -> bool:
    if a[at] != b[position] or a[at].isalnum():
        return False
    next_a, next_b = a[at + 1 : at + 2].strip(), b[position + 1 : position + 2].strip()
    return (next_a == a[at]) == (next_b == a[at]) if a[at] in "*_~`" else next_a == next_b


def _splits_a_word(text: str, start: int, end: int) -> bool:
    """Whether the markup at `text[start:end]` has a space between two letters or digits, as in `1 23`."""
    if start == end or not (_WORD.match(text, start - 1) and _WORD.match(text, end)):
        return False
    return any(character.isspace() or character == "|" for character in text[start:end])


def _same_thing(a: str, at: int, b: str, position: int) -> tuple[int, int] | None:
    """The lengths of a mention or an emoji that is typed in `a` and that the platform has resolved in `b`."""
    if (typed := _TYPED_MENTION.match(a, at)) and (resolved := _RESOLVED_MENTION.match(b, position)):
        keeps_stop = b.startswith(".", resolved.end())  # a name may end in one, so a sender may have taken it
        return (typed.start(1) if keeps_stop else typed.end()) - at, len(resolved[0])
    if named := _EMOJI_NAME.match(a, at):
        symbol = emoji_names.with_symbols(named[0]).rstrip("\ufe0f")
        return (len(named[0]), len(symbol)) if b.startswith(symbol, position) else None
    return None
