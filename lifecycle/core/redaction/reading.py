"""Reads one value out of text: a quoted string, or a word without the punctuation around it."""

import re
from typing import NamedTuple

from lifecycle.core.redaction.values import LONGEST_JUDGED, MASK, Span, has_letter_and_digit, is_random

# Scripts with no spaces between words, and their punctuation. An unquoted value ends where they begin.
UNSPACED = "\u0e00-\u0e7f\u1100-\u11ff\u2e80-\u9fff\uac00-\ud7af\uff00-\uff0f\uff1a-\uff1f\uff3b-\uff40\uff5b-\uffef"

_STRAIGHT_QUOTES = {quote: quote for quote in ['"""', "'''", '\\"', '"', "'"]}
_STRINGS = _STRAIGHT_QUOTES | {"“": "”", "‘": "’", "„": "“", "«": "»", "「": "」", "『": "』", "【": "】"}
_MARKUP = {
    **{mark: mark for mark in ["```", "``", "`", "***", "**", "*", "||"]},
    **{f"<{tag}>": f"</{tag}>" for tag in ["code", "b", "strong"]},
}
_CLOSING = _STRINGS | _MARKUP
_OPENING = re.compile(
    r"""(?:\*\*(?=[`"])|(?:Secret\w{0,6}\()?[bru]?(?=["']))?"""  # as in **`x`**, SecretStr("x") and b"x"
    rf"(?P<quote>{'|'.join(map(re.escape, _CLOSING))})?"
)
_LONGEST_QUOTED = 4000
# In `input("Password: ")` and `"token=" + token`, the quote after the label closes a string.
_AFTER_A_STRING = re.compile(r"\s|[)\]},;+%](?:\W|$)|[+.,]\$?\w+[+.,(]|\)")

_WORD = re.compile(rf"""(?:(?![&;,][\w-]{{1,40}}=|\\[nr"]|</|<br|["'](?!\w))[^\s`│“”«»—{UNSPACED}])*+""")
_IN_ADDRESS = re.compile(rf"""[^\s`"'&#<>)\]{UNSPACED}]*+""")
_BRACKETED = re.compile(r"[<\[(]([\w.+/=-]{12,200}+)[>\])]", re.ASCII)
_APP_PASSWORD = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}(?! ?\w)")  # as Google shows one
_PHRASE = re.compile(r"[a-z]{3,12}+(?: [a-z]{3,12}+){2,23}+(?=\.?\r?$)", re.MULTILINE)


class Value(NamedTuple):
    text: str  # as much of it as is judged
    start: int
    end: int
    quote: str  # the quote or markup that opens it, if any
    after: str  # what follows on its line, or in its element

    @property
    def is_string(self) -> bool:
        """Whether it is in quotation marks, and so cannot be code."""
        return self.quote in _STRINGS


def read_value(text: str, position: int, *, in_address: bool = False) -> Value | None:
    """Read the value that starts at `position`. In an address, it also ends at `&` or `#`."""
    opening = _OPENING.match(text, position)
    assert opening  # every part is optional
    start, quote = opening.end(), opening["quote"] or ""
    if quote in ("'", '"') and _AFTER_A_STRING.match(text, start, start + LONGEST_JUDGED):
        return None
    if quote and (end := _closing(text, start, quote)) is not None:
        return _value(text, start, end, quote)
    if found := _APP_PASSWORD.match(text, position):
        return _value(text, *found.span(), "")
    # Brackets mostly hold a placeholder, but people also paste a key into one and leave them on.
    if (found := _BRACKETED.match(text, position)) and has_letter_and_digit(found[1]) and is_random(found[1]):
        return _value(text, *found.span(1), "")
    if quote not in _STRINGS:
        start = position
    return _value(text, start, _word_end(text, start, start + LONGEST_JUDGED, in_address), "")


def read_phrase(text: str, position: int) -> Value | None:
    """Read several words that run to the end of the line."""
    found = _PHRASE.match(text, position)
    return _value(text, *found.span(), "") if found else None


def whole(text: str, value: Value) -> Span:
    """Where the value lies, including any part of a long word that was not read."""
    if value.quote or value.end - value.start < LONGEST_JUDGED - 10:
        return value.start, value.end
    return value.start, max(value.end, _word_end(text, value.start, len(text), in_address=False))


def _value(text: str, start: int, end: int, quote: str) -> Value | None:
    if start == end or text.startswith(MASK, start):
        return None
    rest = end + len(_CLOSING.get(quote, ""))
    after = text[rest : rest + LONGEST_JUDGED].partition("\n")[0].partition("</")[0]
    return Value(text[start : min(end, start + LONGEST_JUDGED)], start, end, quote, after)


def _closing(text: str, start: int, quote: str) -> int | None:
    """Where the quote that was opened before `start` closes on the same line."""
    limit = start + _LONGEST_QUOTED
    end = text.find(_CLOSING[quote], start, limit)
    while quote in ("'", '"') and end > 0 and text[end - 1] == "\\" and text[end - 2] != "\\":
        end = text.find(quote, end + 1, limit)
    if end < 0 or text.find("\n", start, end) >= 0:
        return None
    if quote.startswith("*") and text[end + len(quote) : end + len(quote) + 1].isalnum():
        return None  # the asterisks are part of a word
    return end


def _word_end(text: str, start: int, limit: int, in_address: bool) -> int:
    word = (_IN_ADDRESS if in_address else _WORD).match(text, start, limit)
    assert word  # it may be empty
    kept = word[0].rstrip(".,;:)]}|").removesuffix("**")
    # A bracket or an ellipsis that completes a placeholder belongs to it.
    if word[0].endswith("...") or any(bracket in kept for bracket in "([{"):
        kept = word[0].rstrip(",;|").removesuffix(":")
    return start + len(kept)
