"""Collects what a batch of records turns into: events, and the questions that the plugin is waiting on."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from lifecycle.core.events import Chat, Event
from lifecycle.sources.openclaw.translate.memory import Memory, Run, Session

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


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


Question = NoteWanted | ReceiptWanted | ApologyDue


class Translator:
    def __init__(self, boot: str, memory: Memory) -> None:
        self.boot, self.memory = boot, memory
        self.events: list[Event] = []
        self.questions: dict[int, Question] = {}
        self.start_record(0, 0)

    def start_record(self, seq: int, at: int) -> None:
        self.seq, self.at, self._emitted = seq, at, 0

    def emit(self, type_: str, **fields: Any) -> None:
        # The gateway's clock is too coarse to order records that come in one millisecond.
        at = moment(self.at) + timedelta(microseconds=self.seq % 1000)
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
        """OpenClaw keeps both a session's key and its id through a reset, so the time tells them apart."""
        return f"{short(key, 200)}#{self.session(key).since}"


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)


def short(key: str, limit: int = 200) -> str:
    return key if len(key) <= limit else digest(key)


def digest(text: str) -> str:
    """The same for two texts that differ only in spacing, which OpenClaw tidies between one hook and the next."""
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:16]
