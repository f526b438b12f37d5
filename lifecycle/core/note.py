"""The note that goes before a model's prompt, and tells it what the user really received."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto

from lifecycle.core.text import age, one_line

MOST_ITEMS = 10
LONGEST_NOTE = 2000
OPENING, CLOSING = "⟦delivery note⟧", "⟦end of note⟧"
_QUOTE_LENGTHS = (1500, 800, 400, 250, 160, 110, 70, 40, 20)
_ADVICE = "The user has not seen or agreed to anything that did not arrive."
# Our brackets, and those that a model could take for them.
_LOOK_ALIKES = str.maketrans("⟦〚⟬〘⟧〛⟭〙", "(((())))")
_MARKER_WORDS = re.compile(r"(?<=\()(delivery note|end of note)(?=\))")


class News(StrEnum):
    """What an agent is told about one of its messages."""

    WITHHELD = auto()
    FAILED = auto()
    PARTIAL = auto()
    UNKNOWN = auto()
    DELIVERED = auto()
    PROACTIVE = auto()  # it arrived, but the agent's conversation in that chat does not have it


_PREDICATES: dict[str, str] = {
    News.WITHHELD: "was withheld and NOT delivered",
    News.FAILED: "failed to send and was NOT delivered",
    News.PARTIAL: "arrived only in part",
    News.UNKNOWN: "is unconfirmed; treat it as NOT delivered",
    News.DELIVERED: "did arrive after all",
}


@dataclass(frozen=True, slots=True)
class NoteItem:
    kind: str
    text: str  # without whatever the settings leave out
    arrived: int = 0  # characters of the text
    age: timedelta = timedelta(0)


def write_note(items: Sequence[NoteItem]) -> str:
    """List the items, oldest first, with their quotations cut as short as it takes to fit."""
    if not items:
        return ""
    closing = [CLOSING] if all(item.kind == News.PROACTIVE for item in items) else [_ADVICE, CLOSING]
    for length in _QUOTE_LENGTHS:
        lines = [f"- {age(item.age).capitalize()}: {sentence(item, length)}" for item in items]
        note = "\n".join([OPENING, *lines, *closing])
        if len(note) <= LONGEST_NOTE:
            break
    return note


def sentence(item: NoteItem, quote_length: int, subject: str = "") -> str:
    """Say what became of one message. Without a `subject`, it is named by its first words."""
    if item.kind == News.PROACTIVE:
        return f"You sent this on your own, and the user received it: {_quote(item.text, quote_length)}"
    if item.kind == News.PARTIAL:
        subject = subject or _subject(item.text, min(quote_length // 2, 60))
        return f"{subject} {_PREDICATES[item.kind]}. {_where_it_stopped(item, quote_length // 2)}"
    return f"{subject or _subject(item.text, quote_length)} {_PREDICATES[item.kind]}."


def disarm(text: str) -> str:
    """Keep anyone but us from writing the marker."""
    return text if text.isascii() else _MARKER_WORDS.sub(r"quoted: \1", text.translate(_LOOK_ALIKES))


def _subject(text: str, quote_length: int) -> str:
    return f"Your reply {_quote(text, quote_length)}" if text else "An earlier reply of yours"


def _where_it_stopped(item: NoteItem, quote_length: int) -> str:
    if rest := item.text[item.arrived : item.arrived + 2 * LONGEST_NOTE].strip():
        return f"NOT delivered from here on: {_quote(rest, quote_length)}"
    last_words = one_line(item.text[-2 * LONGEST_NOTE :][::-1], min(quote_length, 120))[::-1]
    return f"NOT delivered: all after {_quote(last_words, quote_length)}"


def _quote(text: str, length: int) -> str:
    escaped = json.dumps(disarm(one_line(text, length)), ensure_ascii=False)[1:-1]
    if len(escaped) > length + 10:  # escapes can make it several times as long
        escaped = escaped[:length].rstrip("\\")
    return f'"{escaped}"'
