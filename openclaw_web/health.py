"""Checks of the disk and the database, for `/healthz` and `doctor`."""

import shutil
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta

import psycopg
from django.conf import settings
from django.db import connection

from lifecycle import db
from lifecycle.models import Pulse

# With less than this, SQLite cannot be sure to commit one batch.
LEAST_FREE_BYTES = 256 << 10
HEARTBEAT_WITHIN = timedelta(seconds=10)
PROBE_SECONDS = 1
FROZEN_AFTER_SECONDS = 4


def free_bytes() -> int | None:
    """The room left for the database. None on Postgres, whose disk we cannot see."""
    return shutil.disk_usage(settings.HOME).free if connection.vendor == "sqlite" else None


def last_heartbeat(now: datetime) -> datetime | None:
    """When a web process last wrote to the database, if that was recently."""
    recent = Pulse.objects.filter(at__gte=now - HEARTBEAT_WITHIN)
    return recent.values_list("at", flat=True).first()


def storage_fault(now: datetime) -> str | None:
    """What keeps events from being stored, if anything does."""
    if (free := free_bytes()) is not None and free < LEAST_FREE_BYTES:
        return "the disk is full"
    try:
        if not last_heartbeat(now):
            return "the watchdog has not written to the database lately"
    except db.OUTAGES:
        return "the database is unreachable"
    return None


class DatabaseProbe:
    """Notices a Postgres that keeps its connections open and answers nothing. psycopg would wait for ever."""

    def __init__(self) -> None:
        self._asked_at: float | None = None

    def run_until(self, stop: threading.Event) -> None:
        """Ask once a second, on a connection outside the pool, which may be busy or slow to reconnect."""
        while not stop.wait(PROBE_SECONDS):
            self._asked_at = self._asked_at or time.monotonic()
            with suppress(psycopg.Error), psycopg.connect(**connection.get_connection_params(), autocommit=True) as own:
                while not stop.is_set():
                    self._asked_at = self._asked_at or time.monotonic()
                    own.execute("SELECT 1")
                    self._asked_at = None
                    stop.wait(PROBE_SECONDS)

    def is_unanswered(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > FROZEN_AFTER_SECONDS


probe = DatabaseProbe()
