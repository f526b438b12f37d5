"""Finds how much of a text a chat already shows, though another sender may have split and formatted it differently."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from narration.core.calls import Posted

_NOISE = re.compile(
    r"""
    ^[ \t]*(?:```|~~~)[\w+#-]{0,30}[ \t]*$        # a fence, which a split repeats
  | ^[^\n]{0,80}⏱️[ ]\d[^\n]{0,20}$               # a receipt
  | ^\(This[ ]may[ ]be[ ]a[ ]repeat\.\)$
  | <[@#][!&]?\w{1,30}> | @[\w.]{1,40}            # a mention, before or after it was resolved
  | [\s*_~`|<>#:\\\u200b•-]
    """,
    re.VERBOSE | re.MULTILINE,
)
_SHORTEST_PART = 20


class Copy(NamedTuple):
    length: int  # of the text's start that is there
    ids: list[str]


def find(text: str, posted: Iterable[Posted]) -> Copy:
    """Follow the text through `posted`, oldest first, and return the furthest that any run of messages gets."""
    wanted = _NOISE.sub("", text)
    best, reached, ids = (0, list[str]()), 0, list[str]()
    for message in posted:
        if message.text.strip() == text.strip():
            return Copy(len(text), [message.id])
        if not (words := _NOISE.sub("", message.text)):
            continue
        if wanted.startswith(words, reached):
            reached, ids = reached + len(words), [*ids, message.id]
        elif wanted.startswith(words):
            reached, ids = len(words), [message.id]
        if reached == len(wanted):
            return Copy(len(text), ids)
        best = max(best, (reached, ids))
    reached, ids = best
    # Nobody splits off a few words, so a short match is only a message that happens to begin alike.
    return Copy(_offset(text, reached), ids) if reached >= _SHORTEST_PART else Copy(0, [])


def of_own_send(text: str, nonce: str, posted: Sequence[Posted]) -> list[str]:
    """The id of the one message that we sent with this text and nonce, if it is there."""
    words = _NOISE.sub("", text) or text.strip()
    marked = [message.id for message in posted if message.nonce == nonce]
    alike = [m.id for m in posted if not m.nonce and (_NOISE.sub("", m.text) or m.text.strip()) == words]
    return (marked or alike)[:1]


def _offset(text: str, kept: int) -> int:
    """The place in `text` just after that many characters that are not noise, and any markup that closes there."""
    position = 0
    for noise in _NOISE.finditer(text):
        gap = noise.start() - position
        if gap > kept:
            break
        kept -= gap
        if kept == 0 and noise[0].isspace():
            return noise.start()
        position = noise.end()
    return position + kept
