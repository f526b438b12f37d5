"""Periodic looks at the database for whatever is due. Any number of processes may sweep at once."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import close_old_connections

from lifecycle import clock, db
from lifecycle.core.facts import NEVER

log = logging.getLogger(__name__)

TICK = 0.5

Look = Callable[[datetime], None]


@dataclass(slots=True)
class Sweep:
    look: Look
    every: timedelta
    needs_ears: bool
    last: datetime = NEVER


registered: list[Sweep] = []


def sweep(*, every: float, needs_ears: bool = False) -> Callable[[Look], Look]:
    """Register a quick, database-only function. One that `needs_ears` runs only where events are received."""

    def register(look: Look) -> Look:
        registered.append(Sweep(look, timedelta(seconds=every), needs_ears))
        return look

    return register


def run_due(now: datetime, *, serving: bool) -> None:
    for entry in registered:
        if abs(now - entry.last) >= entry.every and (serving or not entry.needs_ears):
            entry.last = now
            try:
                entry.look(now)
            except db.OUTAGES:
                raise
            except Exception:
                log.exception("The sweep %s failed", entry.look.__name__)


def run_until(stop: threading.Event, *, serving: bool) -> None:
    while not stop.is_set():
        try:
            run_due(clock.now(), serving=serving)
        except db.OUTAGES as error:
            log.warning("The database is unreachable: %s", error)
            db.reconnect()
        close_old_connections()
        stop.wait(TICK)
