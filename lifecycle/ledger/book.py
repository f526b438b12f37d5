"""The rows that one transaction has open, saved together at its end."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from lifecycle import db, signals
from lifecycle.channel_settings import Levels
from lifecycle.core.settings import Settings
from lifecycle.core.states import ActivityKind
from lifecycle.core.text import one_line
from lifecycle.models import Activity, Job, Source, Turn
from lifecycle.models.common import InChat

_EVERY_CHANGE = ("record", "thoughts", "tool_calls", "due_at", "unseen")
_WHEN_MOVED = ("state", "reason", "opened_at", "closed_at", "request", "agent", "conversation", *InChat.CHAT_FIELDS)


class Book:
    def __init__(self, source_id: int, now: datetime) -> None:
        self.source_id = source_id
        self.now = now
        self.turns: dict[str, Turn] = {}
        self.levels = Levels()
        self.change = signals.Change()
        self._activity: list[Activity] = []

    @cached_property
    def source(self) -> Source:
        """Read under the lock, and so current."""
        return db.select(Source, "id", [self.source_id])[0]

    def tick(self) -> datetime:
        """Move on by a microsecond, so that undated events keep the order of their batch."""
        self.now += timedelta(microseconds=1)
        return self.now

    def open_turns(self, **conditions: Any) -> list[Turn]:
        """This source's turns that match, as the copies that will be judged and saved."""
        return self.keep(Turn.objects.filter(source=self.source_id, **conditions))

    def turn(self, pk: int) -> Turn:
        return next((turn for turn in self.turns.values() if turn.pk == pk), None) or self.open_turns(pk=pk)[0]

    def keep(self, turns: Iterable[Turn]) -> list[Turn]:
        return [self.turns.setdefault(turn.key, turn) for turn in turns]

    def settings(self, row: InChat) -> Settings:
        return self.levels.of(row.platform, row.channel)

    def moved(self, turn: Turn) -> None:
        self.change.moved.add(turn.pk)

    def note(
        self, kind: ActivityKind, headline: str, detail: str = "", *, turn: Turn | None = None, job: Job | None = None
    ) -> None:
        item = Activity(kind=kind, at=self.now, headline=headline, detail=one_line(detail, 300), turn=turn, job=job)
        item.source_id = self.source_id
        self._activity.append(item)

    def note_once(self, kind: ActivityKind, headline: str, detail: str, *, turn: Turn | None) -> None:
        """A hundred messages that are lost for one reason are one piece of news."""
        same = {"kind": kind, "headline": headline, "detail": one_line(detail, 300), "turn_id": turn and turn.pk}
        just_now = any(all(getattr(item, name) == value for name, value in same.items()) for item in self._activity)
        recent = Activity.objects.filter(source=self.source_id, at__gte=self.now - timedelta(seconds=5))
        if not (just_now or recent.filter(**same).exists()):
            self.note(kind, headline, detail, turn=turn)

    def save(self) -> None:
        turns = list(self.turns.values())
        for turn in turns:
            turn.store_facts()
            turn.unseen = True
        moved = self.change.moved
        db.update_rows([turn for turn in turns if turn.pk not in moved], _EVERY_CHANGE)
        db.update_rows([turn for turn in turns if turn.pk in moved], _EVERY_CHANGE + _WHEN_MOVED)
        if self._activity:
            db.lock("feed")  # taken last and held to the commit, so that ids commit in order
            Activity.objects.bulk_create(self._activity)
        self.change.turns = {turn.pk for turn in turns}
        self.change.activity = bool(self._activity)
        signals.announce(self.change)
