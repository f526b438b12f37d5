"""The one way in which background work is claimed, done and recorded.

Work is a `Leased` row that is due. A worker takes the due rows in batches. In one transaction it records the results
of the calls that have come back, and claims each row whose next call may go. Those calls then run on the network
loop, so a slow server ties up no thread. The worker renews its leases for as long as their calls last.
"""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

from django.db import close_old_connections
from django.db.models import QuerySet, Value

from lifecycle import clock, db
from lifecycle.models.common import LEASE, Leased
from lifecycle.work import batches, network

log = logging.getLogger(__name__)

RENEW_EVERY = timedelta(seconds=2)
AT_ONCE = 100

Row = TypeVar("Row", bound=Leased)
Request = TypeVar("Request")
Result = TypeVar("Result")

stopping = threading.Event()  # once it is set, no more rows are claimed


class Batch(ABC, Generic[Row, Request, Result]):
    """One kind of work. An instance is one transaction over some of its rows."""

    model: ClassVar[type[Leased]]
    group_by: ClassVar[str | Value] = Value(0)  # rows that differ in this column cannot share a transaction
    rest: ClassVar[float] = 0  # after a batch, for this many times as long as it took, so that events still get in

    now: datetime
    rows: Sequence[Row]

    @classmethod
    def prepare(cls, now: datetime) -> None:
        """Make rows due, before the worker looks for them."""

    @classmethod
    def claimable(cls, now: datetime) -> QuerySet[Any]:
        return cls.model._default_manager.all()

    @classmethod
    @abstractmethod
    def open(cls, group: Any, ids: list[int]) -> AbstractContextManager[Self]:
        """Lock and load these rows, and save them at the end."""

    @abstractmethod
    def claim_due(self, rows: list[Row]) -> Mapping[Row, Request]:
        """Return a request for each row whose call should go now, and `release` the others to a later time.

        A row that still has a `holder` was left by a worker that died during its call.
        """

    @staticmethod
    @abstractmethod
    async def call(request: Request) -> Result:
        """Make one call. It must not raise, or use the database."""

    @abstractmethod
    def record_result(self, row: Row, request: Request, result: Result) -> None:
        """The row has been released and is due. Unless this changes that, it goes to `claim_due` next."""


@dataclass(slots=True)
class _Call:
    request: Any
    holder: str
    group: Any
    result: "Future[Any]"
    renewed_at: datetime


class Worker:
    """There is one in each process for each kind of work. Other processes run their own on the same rows."""

    def __init__(self, kind: type[Batch[Any, Any, Any]]) -> None:
        self.kind = kind
        self._running = threading.Lock()
        self._woken = threading.Event()
        self._calls: dict[int, _Call] = {}
        self._rested_at = 0.0

    def run(self) -> datetime | None:
        """Work until no call is in flight, and return when a row is next due. A second caller only wakes the first."""
        next_due = None
        self._woken.set()
        while self._woken.is_set() and self._running.acquire(blocking=False):
            try:
                next_due = self._work()
            finally:
                self._running.release()
        return next_due

    def has_overdue(self, cutoff: datetime) -> bool:
        return self.kind.claimable(cutoff).filter(due_at__lte=cutoff).exists()

    def _work(self) -> datetime | None:
        while True:
            time.sleep(max(0, self._rested_at - time.monotonic()))
            self._woken.clear()
            began = time.thread_time()
            try:
                next_due = self.step()
            except db.OUTAGES as error:
                log.warning("The database is unreachable: %s", error)
                next_due = clock.now() + timedelta(seconds=1)
            self._rested_at = time.monotonic() + min((time.thread_time() - began) * self.kind.rest, 0.5)
            close_old_connections()
            if not self._calls:
                return next_due
            wake_at = min(filter(None, [next_due, clock.now() + RENEW_EVERY]))
            self._woken.wait(max(0, (wake_at - clock.now()).total_seconds()))

    def step(self) -> datetime | None:
        """Renew leases, record results and claim due rows, without waiting. Return when a row is next due."""
        now, groups = clock.now(), defaultdict(set)
        self._renew(now)
        for pk, call in self._calls.items():
            if call.result.done():
                groups[call.group].add(pk)
        if not stopping.is_set():
            self.kind.prepare(now)
            due = self.kind.claimable(now).filter(due_at__lte=now).order_by("due_at")
            for pk, group in due.values_list("pk", self.kind.group_by)[:AT_ONCE]:
                groups[group].add(pk)
        for group, ids in groups.items():
            batches.handle(sorted(ids), partial(self._run_batch, group), self._put_off)
        if stopping.is_set():
            return None
        upcoming = self.kind.claimable(now).filter(due_at__isnull=False).order_by("due_at")
        next_due: datetime | None = upcoming.values_list("due_at", flat=True).first()
        return next_due

    def _run_batch(self, group: Any, ids: list[int]) -> None:
        finished = {pk: call for pk in ids if (call := self._calls.get(pk)) and call.result.done()}
        with self.kind.open(group, ids) as batch:
            for row in batch.rows:
                call = finished.get(row.pk)
                # If another worker has taken the lease, it finds out for itself what this call did.
                if call and call.holder == row.holder:
                    row.release(batch.now)
                    batch.record_result(row, call.request, call.result.result())
            due = [row for row in batch.rows if row.is_due(batch.now)]
            claimed = {} if stopping.is_set() else batch.claim_due(due)
            for row in claimed:
                row.claim(batch.now)
        for pk in finished:
            del self._calls[pk]
        for row, request in claimed.items():
            result = network.start(self.kind.call(request))
            result.add_done_callback(lambda _: self._woken.set())
            self._calls[row.pk] = _Call(request, row.holder, group, result, batch.now)

    def _put_off(self, pk: int) -> None:
        self._calls.pop(pk, None)
        with db.transaction():
            self.kind.model._default_manager.filter(pk=pk).update(due_at=clock.now() + batches.PUT_OFF_FOR)

    def _renew(self, now: datetime) -> None:
        ageing = {pk: call for pk, call in self._calls.items() if abs(now - call.renewed_at) >= RENEW_EVERY}
        if ageing:
            with db.transaction():
                held = self.kind.model._default_manager.filter(holder__in=[call.holder for call in ageing.values()])
                held.filter(pk__in=ageing).update(due_at=now + LEASE)
            for call in ageing.values():
                call.renewed_at = now
