"""The rows that one transaction has open. Whatever is changed in them is saved at its end."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from lifecycle import db, signals, sql
from lifecycle.core.facts import TurnRecord
from lifecycle.core.moments import INSTANT
from lifecycle.core.receipt import without_receipt
from lifecycle.core.settings import Settings
from lifecycle.core.states import OPEN, ActivityKind
from lifecycle.core.text import one_line
from lifecycle.counts import CountChanges
from lifecycle.facts_store import FactsStore
from lifecycle.ledger.indexing import Indexing
from lifecycle.levels import Levels
from lifecycle.models import Activity, Channel, Delivery, DeliveryText, Job, Source, Turn
from lifecycle.models.common import InChat
from lifecycle.tracking import Tracked

_ACTIVITY_COLUMNS = ("kind", "at", "headline", "detail", "source_id", "turn_id", "delivery_id", "job_id")


class Ledger:
    """Made by `ledger.writing`, which holds the source's lock for as long as this is in use."""

    def __init__(self, source_id: int | None, now: datetime) -> None:
        self.source_id = source_id
        self.now = now
        self.turns = Tracked[Turn]()
        self.deliveries = Tracked[Delivery]()
        self.channels = Tracked[Channel]()
        self.facts = FactsStore()
        self.indexing = Indexing()
        self.levels = Levels()
        self.change = signals.Change()
        self.wrote_deliveries = False
        self._counts = CountChanges()
        self._sources = Tracked[Source]()
        self._outlines: dict[int, tuple[object, ...]] = {}
        self._new_deliveries: list[Delivery] = []
        self._new_texts: list[Delivery] = []
        self._activity: list[tuple[Activity, Delivery | None]] = []

    @cached_property
    def source(self) -> Source:
        return self._sources.keep(sql.fetch(Source, id=self.source_id))[0]

    def tick(self) -> datetime:
        """Move on by a microsecond, so that undated events keep the order of their batch."""
        self.now += INSTANT
        return self.now

    def settings(self, row: InChat) -> Settings:
        return self.levels.of(row.platform, row.channel)

    def find_turns(self, **conditions: object) -> list[Turn]:
        """This source's turns that match, as in `sql.fetch`. Each will be judged and saved."""
        return self.keep_turns(sql.fetch(Turn, source_id=self.source_id, **conditions))

    def open_turns(self) -> list[Turn]:
        return self.keep_turns(Turn.objects.filter(state__in=OPEN, source=self.source_id))

    def turn(self, pk: int) -> Turn:
        return self.turns.get(pk) or self.find_turns(id=pk)[0]

    def turn_of(self, delivery: Delivery) -> Turn | None:
        return self.turn(delivery.turn_id) if delivery.turn_id else None

    def keep_turns(self, turns: Iterable[Turn]) -> list[Turn]:
        kept = self.turns.keep(turns)
        for turn in kept:
            if turn.pk not in self._outlines:
                self._outlines[turn.pk] = _outline(turn)
        return kept

    def add_turns(self, first_at: dict[str, datetime]) -> list[Turn]:
        """Store a new turn for each key, given the time of its first event."""
        turns = []
        for key, at in first_at.items():
            turn = Turn(source_id=self.source_id, key=key, opened_at=self.now)
            turn.record = TurnRecord.begin(at, self.now)
            turns.append(turn)
            self._counts.move(Turn, None, turn.state)
        sql.insert(turns)
        return self.keep_turns(turns)

    def find_deliveries(self, **conditions: object) -> list[Delivery]:
        """This source's deliveries that match as they now stand, as in `sql.fetch`, oldest first."""
        self.deliveries.keep(sql.fetch(Delivery, source_id=self.source_id, **conditions))
        stored = sorted(sql.matching(self.deliveries, **conditions), key=lambda delivery: delivery.pk)
        return stored + sql.matching(self._new_deliveries, **conditions)

    def add_delivery(self, text: str, **fields: Any) -> Delivery:
        delivery = Delivery(source_id=self.source_id, created_at=self.now, **fields)
        delivery.written_at = min(delivery.said_at, self.now)
        self._new_deliveries.append(delivery)
        self.set_text(delivery, text)
        return delivery

    def set_text(self, delivery: Delivery, text: str) -> None:
        before = delivery.digest
        delivery.text, delivery.digest = text, digest_of(text)
        if delivery.digest != before:
            self.indexing.add_reply(delivery)
        self._new_texts.append(delivery)

    def remove_delivery(self, delivery: Delivery) -> None:
        self._activity = [(item, about) for item, about in self._activity if about is not delivery]
        self._new_texts = [other for other in self._new_texts if other is not delivery]
        if delivery.pk is None:
            self._new_deliveries.remove(delivery)
            return
        self.save_deliveries()
        self._delivery_changed(delivery)
        self.deliveries.delete(delivery)

    def add_activity(
        self,
        kind: ActivityKind,
        headline: str,
        detail: str = "",
        *,
        turn: Turn | None = None,
        delivery: Delivery | None = None,
        job: Job | None = None,
    ) -> None:
        item = Activity(kind=kind, at=self.now, headline=headline, detail=one_line(detail, 300))
        item.source_id, item.turn_id, item.job_id = self.source_id, turn.pk if turn else None, job.pk if job else None
        self._activity.append((item, delivery))

    def has_just_said(self, headline: str, detail: str, turn: Turn | None) -> bool:
        same = {"headline": headline, "detail": one_line(detail, 300), "turn_id": turn.pk if turn else None}
        if any(all(getattr(item, name) == value for name, value in same.items()) for item, _ in self._activity):
            return True
        return Activity.objects.filter(source=self.source_id, at__gte=self.now - timedelta(seconds=5), **same).exists()

    def save_deliveries(self) -> None:
        new, self._new_deliveries = self._new_deliveries, []
        sql.insert(new)
        changed = self.deliveries.save() + [(delivery, {"phase": None}) for delivery in self.deliveries.keep(new)]
        for delivery, old in changed:
            self._counts.move(Delivery, old.get("phase", delivery.phase), delivery.phase)
            self._delivery_changed(delivery)
        texts, self._new_texts = {delivery.pk: delivery.text for delivery in self._new_texts}, []
        sql.insert_values(DeliveryText, ("delivery_id", "text"), list(texts.items()), replace_on=("delivery_id",))

    def save_facts(self) -> None:
        self.facts.save(self._counts)

    def save(self) -> None:
        """Write every change, and announce it once the transaction has committed."""
        self.save_deliveries()
        self.save_facts()
        self.indexing.save()
        for turn in self.turns:
            turn.store_record()
            turn.needs_reconcile = True
            self.change.turns.add(turn.pk)
            if _outline(turn) != self._outlines[turn.pk]:
                self.change.urgent.add(turn.pk)
        for turn, old in self.turns.save("needs_reconcile"):  # the reconciler may have cleared it since we read it
            self._counts.move(Turn, old.get("state", turn.state), turn.state)
        self._counts.save(self.source_id)
        self._sources.save()
        self.channels.save()
        if self._activity:
            db.lock("feed")  # taken last and held to the commit, so that ids commit in order
            for item, delivery in self._activity:
                item.delivery_id = delivery.pk if delivery else None
            rows = [[getattr(item, column) for column in _ACTIVITY_COLUMNS] for item, _ in self._activity]
            sql.insert_values(Activity, _ACTIVITY_COLUMNS, rows)
            self.change.activity = True
        signals.announce(self.change)

    def _delivery_changed(self, delivery: Delivery) -> None:
        self.wrote_deliveries = True
        if delivery.is_due(self.now):
            self.change.sendable = True
        if delivery.turn_id:
            self.change.urgent.add(self.turn(delivery.turn_id).pk)


def digest_of(text: str) -> str:
    """The same for the same words, whichever receipt is under them. Spaces within count, as code needs."""
    return hashlib.sha256(without_receipt(text).strip().encode(errors="replace")).hexdigest()[:16]


def _outline(turn: Turn) -> tuple[object, ...]:
    """What the chat should show at once when it changes. Further steps of work can wait a moment."""
    record = turn.record
    counts = record.work > 0, record.failures, record.subagents, record.subagents_ended
    return turn.state, turn.reason, record.asked_at, record.asked_again_at, *counts
