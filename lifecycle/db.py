"""Transactions that behave alike on SQLite and Postgres, and plain SQL for the ingest path."""

import json
import threading
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection, models
from django.db.transaction import atomic

M = TypeVar("M", bound=models.Model)

# The database is away or too busy, which is no fault of whatever was being done.
OUTAGES = (OperationalError, InterfaceError)

_ADAPTERS: dict[type, Callable[[Any], str]] = {list: json.dumps, dict: json.dumps}
# Django keeps a time in SQLite as text, in UTC and without the offset.
_SQLITE_ADAPTERS = _ADAPTERS | {datetime: lambda moment: moment.isoformat(" ")[:-6]}

# SQLite has one writer, and its own wait is a poll with growing sleeps. Queueing here is many times quicker.
_sqlite_writer = threading.Lock()


@contextmanager
def transaction(*locks: str, durable: bool = False) -> Iterator[None]:
    """A write transaction that no other holder of any of these named locks overlaps.

    Any commit survives our death. A `durable` one survives a power cut too, as all of Postgres's do.
    """
    outermost_sqlite = connection.vendor == "sqlite" and not connection.in_atomic_block
    with _sqlite_writing(durable=durable) if outermost_sqlite else nullcontext(), atomic(savepoint=False):
        for name in locks:
            lock(name)
        yield


@contextmanager
def _sqlite_writing(*, durable: bool) -> Iterator[None]:
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
    with _sqlite_writer:
        yield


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


def select(model: type[M], column: str, values: Collection[str | int], where: str = "TRUE", *params: object) -> list[M]:
    """`filter(column__in=values)` and an SQL condition. Building a small query costs more than running it."""
    if not values:
        return []
    among = f"{connection.ops.quote_name(column)} IN ({', '.join(['%s'] * len(values))})"
    sql = f"SELECT * FROM {model._meta.db_table} WHERE {among} AND {where}"
    return list(model._default_manager.raw(sql, [*values, *params]))


def insert_rows(model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """`bulk_create` for plain values, at a fifth of the cost."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    _execute_many(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({', '.join(['%s'] * len(columns))})", rows)


def update_rows(instances: Sequence[models.Model], columns: Sequence[str] = ()) -> None:
    """`bulk_update` for plain values, at a twentieth of the cost. By default, of every column."""
    if instances:
        meta = instances[0]._meta
        columns = columns or [field.attname for field in meta.fields if not field.primary_key]
        changes = ", ".join(f"{connection.ops.quote_name(column)} = %s" for column in columns)
        rows = [[*(getattr(instance, column) for column in columns), instance.pk] for instance in instances]
        _execute_many(f"UPDATE {meta.db_table} SET {changes} WHERE {meta.pk.column} = %s", rows)


def _execute_many(sql: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        adapters = _SQLITE_ADAPTERS if connection.vendor == "sqlite" else _ADAPTERS
        adapted = [[adapters[type(v)](v) if type(v) in adapters else v for v in row] for row in rows]
        with connection.cursor() as cursor:
            cursor.executemany(sql, adapted)
