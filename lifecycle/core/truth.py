"""Tells a model what the user really received: as a note before its prompt, or inside a transcript."""

import json
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal, TypedDict

from lifecycle.core.text import one_line

MOST_FACTS = 10
LONGEST_NOTE = 2000
OPENING, CLOSING = "⟦delivery note⟧", "⟦end of note⟧"
LEFT_OUT = "(text left out)"

_WORDS = {
    "withheld": "was withheld and NOT delivered",
    "failed": "failed to send and was NOT delivered",
    "partial": "arrived only in part; the rest was NOT delivered",
    "unknown": "is unconfirmed; treat it as NOT delivered",
    "delivered": "did arrive after all",
}
_ADVICE = "The user has not seen or agreed to anything that did not arrive."
# Our brackets, and those that a model could take for them.
_LOOK_ALIKES = str.maketrans("⟦〚⟬〘⟧〛⟭〙", "(((())))")
_MARKER_WORDS = re.compile(r"(?<=\()(delivery note|end of note)(?=\))")


class ChatMessage(TypedDict):
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Fact:
    kind: str
    text: str  # empty where the text is to be left out


@dataclass(frozen=True, slots=True)
class Asked:
    at: datetime
    text: str


@dataclass(frozen=True, slots=True)
class Said:
    at: datetime
    text: str  # empty where the text is to be left out
    marks: Sequence[tuple[datetime, str]] = ()  # each change in what we knew of its delivery


def note(facts: Sequence[Fact]) -> str:
    """Oldest first, with the quotes cut as short as it takes to fit."""
    if not facts:
        return ""
    advice = [_ADVICE] if any(fact.kind != "proactive" for fact in facts) else []

    def written(quote_length: int) -> str:
        return "\n".join([OPENING, *(f"- {_sentence(fact, quote_length)}" for fact in facts), *advice, CLOSING])

    attempts = map(written, (1500, 800, 400, 250, 160, 110, 70))
    return next((text for text in attempts if len(text) <= LONGEST_NOTE), None) or written(40)


def transcript(entries: Sequence[Asked | Said]) -> list[ChatMessage]:
    """Alternating turns that begin with the user, which every chat API accepts.

    A marker goes where the news arrived, never back into earlier turns, so a prompt cache keeps its prefix.
    """
    timeline: list[tuple[datetime, int, Asked | Said, str]] = []
    asked_at = sorted(entry.at for entry in entries if isinstance(entry, Asked))
    for entry in entries:
        timeline.append((entry.at, len(timeline), entry, ""))
        for at, kind in _lasting(entry.marks, asked_at) if isinstance(entry, Said) and entry.marks else ():
            timeline.append((max(at, entry.at), len(timeline), entry, kind))
    turns: list[tuple[Literal["user", "assistant"], list[str]]] = []
    previous: Asked | Said | None = None
    for _, _, entry, kind in sorted(timeline):
        role: Literal["user", "assistant"] = "user"
        if kind:
            follows_alone = previous is entry and turns[-1][0] == "assistant" and len(turns[-1][1]) == 1
            content = _marker(_sentence(Fact(kind, "" if follows_alone else entry.text), 120, above=follows_alone))
        elif isinstance(entry, Asked):
            content = disarm(entry.text) if entry.text.strip() else "(no text)"
        else:
            role, content = "assistant", disarm(entry.text) or LEFT_OUT
        if not turns and role == "assistant":
            turns.append(("user", [_marker("You wrote first in this chat.")]))
        if turns and turns[-1][0] == role:
            turns[-1][1].append(content)
        else:
            turns.append((role, [content]))
        previous = entry
    return [{"role": role, "content": "\n\n".join(parts)} for role, parts in turns]


def disarm(text: str) -> str:
    """Keep anyone but us from writing the marker."""
    return text if text.isascii() else _MARKER_WORDS.sub(r"quoted: \1", text.translate(_LOOK_ALIKES))


def _lasting(marks: Sequence[tuple[datetime, str]], asked_at: list[datetime]) -> Iterator[tuple[datetime, str]]:
    """A doubt that was settled before the user wrote again is nothing that the model need hear of."""
    told = "delivered"
    for _, between_messages in groupby(marks, lambda mark: bisect(asked_at, mark[0])):
        *_, (at, kind) = between_messages
        if kind != told:
            told = kind
            yield at, kind


def _marker(sentence: str) -> str:
    return f"{OPENING} {sentence} {CLOSING}"


def _sentence(fact: Fact, quote_length: int, *, above: bool = False) -> str:
    quote = json.dumps(disarm(one_line(fact.text, quote_length)), ensure_ascii=False)[1:-1]
    quote = quote[: quote_length + 20].rstrip("\\")  # escapes can make it longer
    if fact.kind == "proactive":
        return f'You sent this on your own, and the user received it: "{quote}"'
    subject = "Your reply above" if above else f'Your reply "{quote}"' if fact.text else "An earlier reply of yours"
    return f"{subject} {_WORDS[fact.kind]}."
