"""Backups. One is always a SQLite file, whichever database it came from, so it also moves data between the two."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

ARCHIVE = "archive"
ROWS_AT_ONCE = 2000


def write(path: Path) -> None:
    """Copy the database as it is at one instant. The service can keep running."""
    path.touch(mode=0o600, exist_ok=False)
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(path)])
        return
    with _opened(path), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        _copy(DEFAULT_DB_ALIAS, ARCHIVE)


def load(path: Path) -> None:
    """Replace the database's contents with this file's. The file is migrated in place, so pass a copy."""
    with _opened(path):
        _copy(ARCHIVE, DEFAULT_DB_ALIAS)


@contextmanager
def _opened(path: Path) -> Iterator[None]:
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": {}}
    connections.settings[ARCHIVE] = {**connection.settings_dict, **sqlite}
    try:
        call_command("migrate", database=ARCHIVE, verbosity=0, skip_checks=True)
        yield
    finally:
        connections[ARCHIVE].close()


def _copy(source: str, target: str) -> None:
    models, writer = list(apps.get_models(include_auto_created=True)), connections[target]
    with transaction.atomic(target), writer.cursor() as cursor:
        for statement in writer.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        for model in models:
            rows = model._base_manager.using(source).iterator(ROWS_AT_ONCE)
            while batch := list(itertools.islice(rows, ROWS_AT_ONCE)):
                model._base_manager.using(target).bulk_create(batch)
        for statement in writer.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
