"""Collects what a batch of records turns into: events, and the questions that the plugin is waiting on."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from lifecycle.core.events import Chat, Event
from lifecycle.sources.openclaw.translate.memory import Cursor, Memory, Run, Session

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_SAME_MOMENT = 1_000_000  # microseconds. A longer step back means that the gateway's clock was set.


@dataclass(frozen=True, slots=True)
class NoteWanted:
    agent: str
    chat: Chat
    conversation: str


@dataclass(frozen=True, slots=True)
class ReceiptWanted:
    turn: str
    ahead: bool = False  # for a final that may come in the next few seconds


@dataclass(frozen=True, slots=True)
class ApologyDue:
    """OpenClaw is about to say that it could not confirm its last reply in this chat."""

    chat: Chat


@dataclass(frozen=True, slots=True)
class ProgressWanted:
    chat: Chat
    for_chat: bool  # it will be posted as Markdown, and not read by the model


Question = NoteWanted | ReceiptWanted | ApologyDue | ProgressWanted


class Translator:
    def __init__(self, boot: str, memory: Memory) -> None:
        self.boot, self.memory = boot, memory
        self.events: list[Event] = []
        self.questions: dict[int, Question] = {}
        self.seq = self.at = self._emitted = 0
        self._cursor = memory.get(Cursor, boot)

    def start_record(self, seq: int, at: int) -> bool:
        """Make this the record that events come from. Return False if it has been translated before."""
        cursor = self._cursor
        if seq <= cursor.seq:
            return False
        # Events are ordered by time, and many records share a millisecond. Each of those is dated just after the last.
        ahead = cursor.microseconds - 1000 * at
        cursor.microseconds = cursor.microseconds + 1 if 0 <= ahead < _SAME_MOMENT else 1000 * at
        cursor.seq = seq
        self.seq, self.at, self._emitted = seq, at, 0
        return True

    def emit(self, type_: str, **fields: Any) -> None:
        at = moment(0) + timedelta(microseconds=self._cursor.microseconds)
        id_ = f"{self.boot}:{self.seq}:{self._emitted}"
        self._emitted += 1
        self.events.append(_EVENT.validate_python({"id": id_, "type": type_, "at": at, **fields}))

    def ask(self, question: Question) -> None:
        self.questions[self.seq] = question

    def run(self, key: str) -> Run:
        return self.memory.get(Run, key) if key else Run()

    def session(self, key: str) -> Session:
        session = self.memory.get(Session, key)
        session.since = session.since or self.at
        return session

    def conversation(self, key: str) -> str:
        """Name a session's current conversation. A reset keeps the session's key and id, so its time is added."""
        return f"{short(key, 200)}#{self.session(key).since}"


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)


def short(key: str, limit: int = 200) -> str:
    return key if len(key) <= limit else digest(key)


def digest(text: str) -> str:
    """Hash a text without its spacing, which OpenClaw tidies between one hook and the next."""
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:16]
