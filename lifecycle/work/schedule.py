"""Work that repeats. Any number of processes may do it at once.

`schedule` puts a task on Celery beat's schedule. `periodic` is for quick checks of the database, which each process
makes itself: they are what recovers from a lost task, so they cannot go through the queue.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from celery import Task, current_app, schedules
from django.db import close_old_connections

from lifecycle import clock, db

log = logging.getLogger(__name__)

TICK = 0.5
STUCK_AFTER_SECONDS = 30

Check = Callable[[datetime], None]


def schedule(task: "Task[..., Any]", *, every: float) -> None:
    """Have Celery beat send `task` at start-up, and then every so many seconds."""
    current_app.conf.beat_schedule[task.name] = {
        "task": task.name,
        "schedule": schedules.schedule(every, nowfun=_steady_now),
        "last_run_at": _steady_now() - timedelta(seconds=every),
    }


def _steady_now() -> datetime:
    """A time for beat to measure intervals by. On the wall clock, a step back would pause it for as long."""
    return datetime(2000, 1, 1, tzinfo=UTC) + timedelta(seconds=time.monotonic())


@dataclass(slots=True)
class Periodic:
    check: Check
    every: timedelta
    web_only: bool
    last_run: datetime | None = None
    failing: bool = False
    running_since: float | None = None  # by time.monotonic

    def is_due(self, now: datetime) -> bool:
        """A last run in the future means that the clock was set back."""
        return self.last_run is None or not self.last_run <= now < self.last_run + self.every

    def is_healthy(self) -> bool:
        since = self.running_since
        return not self.failing and (since is None or time.monotonic() - since < STUCK_AFTER_SECONDS)

    def run(self, now: datetime) -> None:
        self.last_run, self.running_since = now, time.monotonic()
        try:
            self.check(now)
            self.failing = False
        except db.OUTAGES:
            raise
        except Exception:
            self.failing = True
            log.exception("The periodic check %s failed", self.check.__name__)
        finally:
            self.running_since = None


registered: list[Periodic] = []


def periodic(*, every: float, web_only: bool = False) -> Callable[[Check], Check]:
    """Call a quick, database-only function with the time, every so many seconds.

    One that is `web_only` runs only in processes that receive events.
    """

    def register(check: Check) -> Check:
        registered.append(Periodic(check, timedelta(seconds=every), web_only))
        return check

    return register


def run_due(now: datetime, *, web: bool) -> None:
    for entry in registered:
        if entry.is_due(now) and (web or not entry.web_only):
            entry.run(now)


def run_until(stop: threading.Event, *, web: bool) -> None:
    while not stop.is_set():
        try:
            run_due(clock.now(), web=web)
        except db.OUTAGES as error:
            log.warning("The database is unreachable: %s", error)
            db.reconnect()
        close_old_connections()
        stop.wait(TICK)
