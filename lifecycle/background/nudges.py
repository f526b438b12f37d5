"""Hands tasks to Celery from one thread, so that a slow or dead broker never holds up a request."""

import heapq
import itertools
import logging
import threading
from datetime import datetime, timedelta
from typing import Any

from celery import Task

from lifecycle import clock

log = logging.getLogger(__name__)

# Anything further off is left to the sweep, and takes no memory here.
HORIZON = timedelta(seconds=15)

Nudge = tuple["Task[..., Any]", tuple[Any, ...]]


class Timetable:
    """Nudges in order of time. Asking again for one that is still waiting only ever brings it forward."""

    def __init__(self) -> None:
        self._due: dict[Nudge, datetime] = {}
        self._queue: list[tuple[datetime, int, Nudge]] = []
        self._order = itertools.count()

    def add(self, nudge: Nudge, at: datetime) -> None:
        if nudge not in self._due or at < self._due[nudge]:
            self._due[nudge] = at
            heapq.heappush(self._queue, (at, next(self._order), nudge))

    def next_time(self) -> datetime | None:
        return self._queue[0][0] if self._queue else None

    def take(self, now: datetime) -> Nudge | None:
        while self._queue and self._queue[0][0] <= now:
            at, _, nudge = heapq.heappop(self._queue)
            if self._due.get(nudge) == at:
                del self._due[nudge]
                return nudge
        return None


timetable = Timetable()
_added = threading.Condition()


def nudge(task: "Task[..., Any]", *args: Any, at: datetime | None = None, after: float = 0) -> None:
    """Have a worker run `task(*args)`: now, `at` a time or `after` some seconds. It may be lost or run twice."""
    now = clock.now()
    due = at or now + timedelta(seconds=after)
    if due <= now + HORIZON:
        with _added:
            timetable.add((task, args), due)
            _added.notify()


def dispatch_forever() -> None:
    failing = False
    while True:
        with _added:
            while (ready := timetable.take(clock.now())) is None:
                upcoming = timetable.next_time()
                _added.wait((upcoming - clock.now()).total_seconds() if upcoming else None)
        task, args = ready
        try:
            task.apply_async(args)
            failing = False
        except Exception as error:
            if not failing:
                log.warning("The queue is unreachable, so work waits in the database: %s", error)
            failing = True
