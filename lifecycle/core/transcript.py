"""A conversation as the user experienced it, in the form that chat models take."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal, NamedTuple, TypedDict

from lifecycle.core.note import CLOSING, OPENING, News, NoteItem, disarm, sentence

LEFT_OUT = "(text left out)"
QUOTE_LENGTH = 120
Role = Literal["user", "assistant"]


class ChatMessage(TypedDict):
    role: Role
    content: str


class Mark(NamedTuple):
    """A change in what we knew of a reply's delivery."""

    at: datetime
    kind: str
    arrived: int  # characters of the reply


@dataclass(frozen=True, slots=True)
class Asked:
    at: datetime
    text: str


@dataclass(frozen=True, slots=True)
class Said:
    at: datetime
    text: str  # without whatever the settings leave out
    marks: Sequence[Mark] = ()


def write_transcript(entries: Sequence[Asked | Said], *, truncated: bool = False) -> list[ChatMessage]:
    """Give alternating turns that begin with the user, which every chat API accepts.

    A marker goes where the news arrived, never back into earlier turns, so that a prompt cache keeps its prefix.
    """
    turns: list[tuple[Role, list[str]]] = []

    def add(role: Role, content: str) -> None:
        if turns and turns[-1][0] == role:
            turns[-1][1].append(content)
        else:
            turns.append((role, [content]))

    if truncated:
        add("user", _marker("Earlier messages are left out."))
    previous = None
    for entry, mark in _timeline(entries):
        if mark:
            is_just_above = previous is entry and turns[-1][0] == "assistant" and len(turns[-1][1]) == 1
            subject = "Your reply above" if is_just_above else ""
            add("user", _marker(sentence(NoteItem(mark.kind, entry.text, mark.arrived), QUOTE_LENGTH, subject)))
        elif isinstance(entry, Asked):
            add("user", disarm(entry.text) if entry.text.strip() else "(no text)")
        else:
            if not turns:
                add("user", _marker("You wrote first in this chat."))
            add("assistant", disarm(entry.text) or LEFT_OUT)
        previous = entry
    return [{"role": role, "content": "\n\n".join(parts)} for role, parts in turns]


def _timeline(entries: Sequence[Asked | Said]) -> list[tuple[Asked | Said, Mark | None]]:
    """Each entry, and again with each of its marks, in order of time."""
    asked_at = sorted(entry.at for entry in entries if isinstance(entry, Asked))
    timeline: list[tuple[datetime, Asked | Said, Mark | None]] = []
    for entry in entries:
        timeline.append((entry.at, entry, None))
        if isinstance(entry, Said) and entry.marks:
            timeline += [(max(mark.at, entry.at), entry, mark) for mark in _lasting(entry.marks, asked_at)]
    return [(entry, mark) for _, entry, mark in sorted(timeline, key=lambda item: item[0])]


def _lasting(marks: Sequence[Mark], asked_at: list[datetime]) -> Iterator[Mark]:
    """Leave out each doubt that was settled before the user wrote again, since the model need not hear of it."""
    told: tuple[str, int] = (News.DELIVERED, 0)
    for _, between_requests in groupby(marks, lambda mark: bisect(asked_at, mark.at)):
        *_, last = between_requests
        if (last.kind, last.arrived) != told:
            told = last.kind, last.arrived
            yield last


def _marker(text: str) -> str:
    return f"{OPENING} {text} {CLOSING}"
