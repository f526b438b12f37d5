"""Work that repeats. Any number of processes may do it at once.

`schedule` puts a task on Celery beat's schedule. `periodic` is for quick checks of the database, which each process
makes itself: they are what recovers from a lost task, so they cannot go through the queue.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from celery import Task, current_app
from django.db import close_old_connections

from lifecycle import clock, db

log = logging.getLogger(__name__)

TICK = 0.5

Check = Callable[[datetime], None]


def schedule(task: "Task[..., Any]", *, every: float) -> None:
    """Have Celery beat send `task` at start-up, and then every so many seconds."""
    long_ago = datetime(2000, 1, 1, tzinfo=UTC)
    current_app.conf.beat_schedule[task.name] = {"task": task.name, "schedule": every, "last_run_at": long_ago}


@dataclass(slots=True)
class Periodic:
    check: Check
    every: timedelta
    web_only: bool
    last_run: datetime | None = None

    def is_due(self, now: datetime) -> bool:
        """A last run in the future means that the clock was set back."""
        return self.last_run is None or not self.last_run <= now < self.last_run + self.every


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
            entry.last_run = now
            try:
                entry.check(now)
            except db.OUTAGES:
                raise
            except Exception:
                log.exception("The periodic check %s failed", entry.check.__name__)


def run_until(stop: threading.Event, *, web: bool) -> None:
    while not stop.is_set():
        try:
            run_due(clock.now(), web=web)
        except db.OUTAGES as error:
            log.warning("The database is unreachable: %s", error)
            db.reconnect()
        close_old_connections()
        stop.wait(TICK)
