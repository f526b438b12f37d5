"""Works through the rows that are due, a round at a time.

A round is one transaction. It records the calls that have come back, and leases each row whose next call may go.
Those calls then run on the network loop, so a slow platform ties up no thread, and the busier we are, the more
each round carries. A row's `due_at` is also its lease: if its holder dies, it simply falls due again.
"""

import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, TypeVar

from django.db import close_old_connections
from django.db.models import Value

from lifecycle import clock, db
from lifecycle.models import Delivery
from lifecycle.work import batches, network
from narration import platforms
from narration.core.calls import PlatformError, Posted
from narration.models import Draft

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=6)
RENEW_EVERY = timedelta(seconds=2)
AT_ONCE = 100

A = TypeVar("A")
# A new message's id, a chat's history, or nothing; or how the call failed.
Result = str | list[Posted] | PlatformError | None

stopping = threading.Event()


def hold(row: Draft | Delivery, now: datetime) -> None:
    row.holder, row.due_at = secrets.token_hex(8), now + LEASE


def is_held(row: Draft | Delivery, now: datetime) -> bool:
    return bool(row.holder and row.due_at and row.due_at > now)


@dataclass(slots=True)
class _Flight(Generic[A]):
    attempt: A
    holder: str
    group: Any
    result: "Future[Result]"
    renewed_at: datetime


class Rounds(ABC, Generic[A]):
    """One for each process and kind of row. Other processes run their own on the same rows."""

    model: ClassVar[type[Draft] | type[Delivery]]
    group_by: ClassVar[str | Value] = Value(0)  # rows that differ in this column cannot share a transaction
    rest: float  # after a round, for this many times as long as it took, so that events still get in

    def __init__(self) -> None:
        self._running = threading.Lock()
        self._news = threading.Event()
        self._flights: dict[int, _Flight[A]] = {}
        self._rested_at = 0.0

    @abstractmethod
    def play(self, group: Any, ids: list[int], finished: Mapping[int, tuple[A, Result]]) -> Mapping[Any, A]:
        """In one transaction, record what has finished and `hold` what goes next. Return those rows' attempts."""

    @abstractmethod
    async def make(self, attempt: A) -> Result: ...

    def prepare(self, now: datetime) -> None:
        """Called before each round."""

    def run(self) -> datetime | None:
        """Work until no call is in flight, and return when a row is next due. A second caller only wakes the first."""
        next_due = None
        self._news.set()
        while self._news.is_set() and self._running.acquire(blocking=False):
            try:
                next_due = self._work()
            finally:
                self._running.release()
        return next_due

    def _work(self) -> datetime | None:
        while True:
            time.sleep(max(0, self._rested_at - time.monotonic()))
            self._news.clear()
            began = time.thread_time()
            try:
                next_due = self._round()
            except db.OUTAGES as error:
                log.warning("The database is unreachable: %s", error)
                next_due = clock.now() + timedelta(seconds=1)
            self._rested_at = time.monotonic() + min((time.thread_time() - began) * self.rest, 0.5)
            close_old_connections()
            if not self._flights:
                return next_due
            wake_at = min(filter(None, [next_due, clock.now() + RENEW_EVERY]))
            self._news.wait(max(0, (wake_at - clock.now()).total_seconds()))

    def _round(self) -> datetime | None:
        now, groups = clock.now(), defaultdict(set)
        self._renew(now)
        for pk, flight in self._flights.items():
            if flight.result.done():
                groups[flight.group].add(pk)
        if not stopping.is_set():
            self.prepare(now)
            due = self.model.objects.filter(due_at__lte=now).order_by("due_at")
            for pk, group in due.values_list("pk", self.group_by)[:AT_ONCE]:
                groups[group].add(pk)
        for group, ids in groups.items():
            self._play_group(group, sorted(ids))
        upcoming = self.model.objects.filter(due_at__isnull=False).order_by("due_at").values_list("due_at", flat=True)
        return None if stopping.is_set() else upcoming.first()

    def _play_group(self, group: Any, ids: list[int]) -> None:
        def act(ids: list[int]) -> None:
            landed = {pk: flight for pk in ids if (flight := self._flights.get(pk)) and flight.result.done()}
            begun = self.play(group, ids, {pk: (f.attempt, f.result.result()) for pk, f in landed.items()})
            for pk in landed:
                del self._flights[pk]
            for row, attempt in begun.items():
                result = network.start(self._call(attempt))
                result.add_done_callback(lambda _: self._news.set())
                self._flights[row.pk] = _Flight(attempt, row.holder, group, result, clock.now())

        def put_off(pk: int) -> None:
            self._flights.pop(pk, None)
            with db.transaction():
                self.model.objects.filter(pk=pk).update(due_at=clock.now() + batches.PUT_OFF_FOR)

        batches.handle(ids, act, put_off)

    def _renew(self, now: datetime) -> None:
        for pk, flight in self._flights.items():
            if now - flight.renewed_at >= RENEW_EVERY:
                flight.renewed_at = now
                with db.transaction():
                    self.model.objects.filter(pk=pk, holder=flight.holder).update(due_at=now + LEASE)

    async def _call(self, attempt: A) -> Result:
        try:
            return await platforms.bounded(self.make(attempt))
        except PlatformError as error:
            return error
