"""Transactions and locks that behave alike on SQLite and Postgres."""

import os
import sqlite3
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import psycopg
from django.db import InterfaceError, OperationalError, connection
from django.db.transaction import atomic

# The database is away or too busy, which is no fault of whatever was being done.
OUTAGES = (OperationalError, InterfaceError)

# SQLite has one writer, and its own wait is a poll with growing sleeps. Queueing here is many times quicker.
_sqlite_writer = threading.Lock()
_disk_faults: deque[float] = deque(maxlen=1)  # when the latest was


@contextmanager
def transaction(*locks: str) -> Iterator[None]:
    """A write transaction that no other holder of any of these named locks overlaps."""
    outermost_sqlite = connection.vendor == "sqlite" and not connection.in_atomic_block
    try:
        with _sqlite_writer if outermost_sqlite else nullcontext(), atomic(savepoint=False):
            for name in locks:
                lock(name)
            yield
    except OperationalError as error:
        if _is_disk_fault(error.__cause__):
            _disk_faults.append(time.monotonic())
        raise


def disk_failed_within(seconds: float) -> bool:
    """Whether the disk has lately refused a transaction. Small writes can go on working while events do not fit."""
    return bool(_disk_faults) and time.monotonic() - _disk_faults[-1] < seconds


def _is_disk_fault(cause: BaseException | None) -> bool:
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY"))
    return isinstance(cause, psycopg.errors.DiskFull | psycopg.errors.IoError)


def make_durable() -> None:
    """Make all commits so far survive a power cut. Any commit survives our own death, and Postgres's survive both."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        try:
            with Path(f"{connection.settings_dict['NAME']}-wal").open("r+b") as log:
                os.fsync(log.fileno())
        except OSError as error:
            raise OperationalError(f"The database could not be flushed to disk: {error}") from error


def lock(name: str) -> None:
    """Hold a named lock until the current transaction ends."""
    _advise("pg_advisory_xact_lock", name)


@contextmanager
def session_lock(name: str) -> Iterator[None]:
    """Hold a named lock across several transactions."""
    _advise("pg_advisory_lock", name)
    try:
        yield
    finally:
        _advise("pg_advisory_unlock", name)


def _advise(function: str, name: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {function}(%s)", [zlib.crc32(name.encode())])


def reconnect() -> None:
    """After an outage, every pooled connection is dead, and each would otherwise fail a request of its own."""
    connection.close()
    if pool := getattr(connection, "pool", None):
        pool.drain()
