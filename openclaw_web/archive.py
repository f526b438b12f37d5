"""Backups. One is always a SQLite file, whichever database it came from, so it also moves data between the two."""

import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper as SQLiteConnection

ARCHIVE = "archive"
ROWS_AT_ONCE = 2000
# The rows of these apps are neither saved nor restored. Sessions and sign-in links give access, and the record of a
# failed sign-in holds the name that was tried, which is often a password.
APPS_LEFT_OUT = ("sessions", "axes")


def write(path: Path) -> None:
    """Copy the database as it is at one instant. The service can keep running."""
    path.touch(mode=0o600, exist_ok=False)
    if connection.vendor == "sqlite":
        _copy_sqlite_file(Path(connection.settings_dict["NAME"]), path)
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
    connections[ARCHIVE] = SQLiteConnection({**connection.settings_dict, **sqlite}, ARCHIVE)
    try:
        call_command("migrate", database=ARCHIVE, verbosity=0, skip_checks=True)
        yield
    finally:
        connections[ARCHIVE].close()
        del connections[ARCHIVE]


def _copy_sqlite_file(source: Path, target: Path) -> None:
    """Copy table by table, since a row that was copied and then deleted could still be read from the file."""
    left_out = {model._meta.db_table for model in apps.get_models() if model._meta.app_label in APPS_LEFT_OUT}
    with closing(sqlite3.connect(target, isolation_level=None)) as backup:
        backup.execute("ATTACH ? AS live", [str(source)])
        backup.execute("BEGIN")
        schema = backup.execute(
            "SELECT type, name, sql FROM live.sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY type != 'table'"
        ).fetchall()
        for _, _, statement in schema:
            backup.execute(statement)
        for kind, name, _ in schema:
            if kind == "table" and name not in left_out:
                backup.execute(f'INSERT INTO main."{name}" SELECT * FROM live."{name}"')
        # The counters too, so that the ids of deleted rows are not given out again.
        backup.execute("DELETE FROM main.sqlite_sequence")
        backup.execute("INSERT INTO main.sqlite_sequence SELECT * FROM live.sqlite_sequence")
        backup.execute("COMMIT")


def _copy(source: str, target: str) -> None:
    models, writer = list(apps.get_models(include_auto_created=True)), connections[target]
    with transaction.atomic(target), writer.cursor() as cursor:
        for statement in writer.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        for model in models:
            if model._meta.app_label in APPS_LEFT_OUT:
                continue
            rows = model._base_manager.using(source).iterator(ROWS_AT_ONCE)
            while batch := list(itertools.islice(rows, ROWS_AT_ONCE)):
                model._base_manager.using(target).bulk_create(batch)
        for statement in writer.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
