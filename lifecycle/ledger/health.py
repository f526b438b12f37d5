"""Whether a source is alive, and what its death or restart means for its open turns."""

from collections.abc import Sequence
from datetime import timedelta

from lifecycle import db
from lifecycle.core import events, facts
from lifecycle.core.states import OPEN, ActivityKind
from lifecycle.ledger.book import Book

BEATS_MISSED = 3
# OpenClaw resumes interrupted work within a minute of starting.
RESUME_WITHIN = timedelta(minutes=3)
# While it holds a connection, a busy source may be silent for a minute. Without it, three seconds are enough.
HELD_BEAT_SECONDS, LOST_BEAT_SECONDS = 20, 1


def hear(book: Book, heartbeats: Sequence[events.Heartbeat] = ()) -> None:
    """Any event is a sign of life."""
    for beat in heartbeats:
        if not book.source.connection:
            book.source.beat_seconds = beat.every
    _alive(book, heartbeats[-1].boot if heartbeats else "")


def connected(book: Book, connection: str, boot: str) -> None:
    book.source.connection, book.source.beat_seconds = connection, HELD_BEAT_SECONDS
    _alive(book, boot)


def disconnected(book: Book, connection: str) -> None:
    source = book.source
    if source.connection == connection:
        source.connection, source.beat_seconds = "", LOST_BEAT_SECONDS
        if not source.down_since:
            expect_beat(book)
        source.save()


def expect_beat(book: Book) -> None:
    if seconds := book.source.beat_seconds:
        book.source.due_at = book.now + timedelta(seconds=seconds * BEATS_MISSED)


def declare_down(book: Book) -> None:
    source = book.source
    source.down_since, source.due_at = book.now, None
    source.save()
    book.note(ActivityKind.SOURCE_DOWN, f"{source.name} is down")
    for turn in book.open_turns(state__in=OPEN):
        facts.interrupt(turn.facts, resume_by=None)


def _alive(book: Book, boot: str) -> None:
    source = book.source
    restarted = bool(boot and source.boot) and boot != source.boot
    if restarted or source.down_since:
        for turn in book.open_turns(state__in=OPEN):
            if boot and boot == source.boot:
                facts.carry_on(turn.facts, book.now)  # the same process: it was only cut off from us
            elif turn.facts.interrupted or not source.down_since:
                facts.interrupt(turn.facts, book.now + RESUME_WITHIN)
    if source.down_since:
        book.note(ActivityKind.SOURCE_UP, f"{source.name} is back")
    source.boot, source.heard_at, source.down_since = boot or source.boot, book.now, None
    expect_beat(book)
    db.update_rows([source])
