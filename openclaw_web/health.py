"""Whether the service is well, for `/healthz`, `doctor` and an outside monitor."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

import aiohttp
import psycopg
from django.conf import settings
from django.db import connection

from lifecycle import clock, db
from lifecycle.models import ServiceHeartbeat
from lifecycle.work import network, proxies

log = logging.getLogger(__name__)

# With less than this, SQLite cannot be sure to commit one batch.
LEAST_FREE_BYTES = 256 << 10
HEARTBEAT_WITHIN = timedelta(seconds=10)
DISK_FAULT_SECONDS = 5
PROBE_SECONDS = 1
FROZEN_AFTER_SECONDS = 4
PING_SECONDS = 10

# Each returns a fault, or None. `Runtime` adds the checks of its threads.
checks: list[Callable[[], str | None]] = []


def fault() -> str | None:
    """What is wrong with this process, if anything is."""
    return next(filter(None, (check() for check in (_storage_fault, *checks))), None)


def ping_monitor() -> None:
    """Fetch OPENCLAW_WEB_HEARTBEAT_URL if we are well. The address is a credential, so it is not logged."""
    if not settings.HEARTBEAT_URL or fault():
        return
    if (proxy := proxies.choose(settings.HEARTBEAT_URL)).problem:
        log.warning("OPENCLAW_WEB_HEARTBEAT_URL cannot be fetched: %s", proxy.problem)
        return
    try:
        status = network.wait(_fetch(settings.HEARTBEAT_URL, proxy))
    except (aiohttp.ClientError, OSError, UnicodeError, *proxies.ERRORS) as error:
        log.warning("OPENCLAW_WEB_HEARTBEAT_URL cannot be fetched: %s", type(error).__name__)
        return
    if status >= 400:
        log.warning("OPENCLAW_WEB_HEARTBEAT_URL answered with status %s", status)


async def _fetch(url: str, proxy: proxies.Proxy) -> int:
    timeout = aiohttp.ClientTimeout(PING_SECONDS)
    async with (
        aiohttp.ClientSession(connector=proxy.connector(), timeout=timeout) as session,
        session.get(url, proxy=proxy.http_url) as response,
    ):
        return response.status


def free_bytes() -> int | None:
    """The room left for the database. None on Postgres, whose disk we cannot see."""
    return shutil.disk_usage(settings.HOME).free if connection.vendor == "sqlite" else None


def last_heartbeat(now: datetime) -> datetime | None:
    """When a web process last wrote to the database, if that was recently."""
    recent = ServiceHeartbeat.objects.filter(at__gte=now - HEARTBEAT_WITHIN)
    return recent.values_list("at", flat=True).first()


def _storage_fault() -> str | None:
    """What keeps events from being stored, if anything does."""
    if (free := free_bytes()) is not None and free < LEAST_FREE_BYTES:
        return "the disk is full"
    if db.disk_failed_within(DISK_FAULT_SECONDS):
        return "the database's disk is refusing writes"
    try:
        if not last_heartbeat(clock.now()):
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
