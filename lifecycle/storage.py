"""Gives the space of deleted rows back to the disk. SQLite keeps it unless asked, and Postgres vacuums by itself."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection

from lifecycle import db, sql

log = logging.getLogger(__name__)

INCREMENTAL = 2
PAGES_AT_ONCE = 1000
# New rows will soon fill this many free pages anyway.
SPARE_PAGES = 256


def allow_shrinking() -> None:
    """Turn on incremental vacuuming. That rewrites the file once, so call it before events are taken."""
    if connection.vendor == "sqlite" and _pragma("auto_vacuum") != INCREMENTAL:
        try:
            _pragma(f"auto_vacuum={INCREMENTAL}")
            connection.cursor().execute("VACUUM")
            _truncate_log()
        except OperationalError as error:
            log.warning("The database file cannot shrink until it has been rewritten, which failed: %s", error)


def shrink_some() -> bool:
    """Cut a few free pages off the file, and return whether there are more to cut."""
    if connection.vendor != "sqlite" or _pragma("auto_vacuum") != INCREMENTAL:
        return False
    if (free := _pragma("freelist_count")) <= SPARE_PAGES:
        return False
    with db.transaction(), connection.cursor() as cursor:
        # Each step of this statement frees one page, and Python takes only the first.
        for _ in range(min(free, PAGES_AT_ONCE)):
            cursor.execute("PRAGMA incremental_vacuum(1)")
    if _pragma("freelist_count") > SPARE_PAGES:
        return True
    _truncate_log()
    return False


@contextmanager
def overwriting_deleted_rows() -> Iterator[None]:
    """Leave nothing of what is deleted meanwhile in SQLite's files, where it would linger. Postgres has its vacuum."""
    if connection.vendor != "sqlite":
        yield
        return
    _pragma("secure_delete=ON")
    yield
    with db.transaction():
        sql.compact_search_index()
    _truncate_log()


def _truncate_log() -> None:
    """Apply the write-ahead log, which is when the file shrinks. Writers wait meanwhile, so do not wait for readers."""
    patience = _pragma("busy_timeout")
    _pragma("wal_checkpoint(PASSIVE)")
    _pragma("busy_timeout=100")
    try:
        _pragma("wal_checkpoint(TRUNCATE)")
    finally:
        _pragma(f"busy_timeout={patience}")


def _pragma(text: str) -> Any:
    with connection.cursor() as cursor:
        row = cursor.execute(f"PRAGMA {text}").fetchone()
    return row and row[0]
