"""Backups. One is always a SQLite file, whichever database it came from, so it also moves data between the two."""

import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, router, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper as SQLiteConnection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from lifecycle.models import Source
from lifecycle.sql import SQLITE_INDEX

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
        _copy_from_postgres()


def problem_with(path: Path) -> str | None:
    """Why this file cannot be restored, as the rest of a sentence that begins with its name."""
    try:
        with closing(_read_only(path)) as backup:
            backup.execute(f"SELECT 1 FROM {Source._meta.db_table} LIMIT 1")
            applied = backup.execute("SELECT app, name FROM django_migrations").fetchall()
            (verdict,) = backup.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        return f"is not a readable openclaw-web backup: {error}"
    if verdict != "ok":
        return "is damaged"
    if set(applied) - set(MigrationLoader(None).disk_migrations):
        return "was made by a later release. Upgrade openclaw-web, and restore it then"
    return None


def load(path: Path, scratch: Path) -> None:
    """Replace the database's contents with this file's, all or nothing. A copy at `scratch` is migrated first."""
    with closing(_read_only(path)) as backup, closing(sqlite3.connect(scratch)) as copy:
        backup.backup(copy)
    with _opened(scratch), connections[ARCHIVE].cursor() as cursor:
        for table in _tables_left_out():
            cursor.execute(f'DELETE FROM "{table}"')
    with closing(sqlite3.connect(scratch)) as copy:
        if connection.vendor == "sqlite":
            connection.ensure_connection()
            copy.backup(connection.connection)
        else:
            _copy_into_postgres(copy)


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _models() -> list[type[Model]]:
    return [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]


def _tables_left_out() -> set[str]:
    return {model._meta.db_table for model in _models() if model._meta.app_label in APPS_LEFT_OUT}


@contextmanager
def _opened(path: Path) -> Iterator[None]:
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": {}}
    connections[ARCHIVE] = SQLiteConnection({**connection.settings_dict, **sqlite}, ARCHIVE)
    try:
        _migrate_archive()
        yield
    finally:
        connections[ARCHIVE].close()
        del connections[ARCHIVE]


class _ArchiveRouter:
    def db_for_read(self, model: type[Model], **hints: object) -> str:
        return ARCHIVE

    db_for_write = db_for_read


def _migrate_archive() -> None:
    """A data migration that names no database must act on the archive too, and not on the live one."""
    router.routers.insert(0, _ArchiveRouter())
    try:
        call_command("migrate", database=ARCHIVE, verbosity=0, skip_checks=True)
    finally:
        del router.routers[0]


def _copy_sqlite_file(source: Path, target: Path) -> None:
    """Copy table by table, since a row that was copied and then deleted could still be read from the file."""
    left_out = {*_tables_left_out(), SQLITE_INDEX}  # its triggers fill the copy's index
    with closing(sqlite3.connect(target, isolation_level=None)) as backup:
        backup.execute("PRAGMA journal_mode=OFF")  # a backup that fails is deleted, not rolled back
        backup.execute("ATTACH ? AS live", [str(source)])
        backup.execute("BEGIN")
        schema = backup.execute(
            "SELECT type, name, sql FROM live.sqlite_master WHERE name NOT GLOB 'sqlite_*' AND name NOT GLOB ? "
            "ORDER BY type != 'table'",
            [f"{SQLITE_INDEX}_*"],  # the index makes these tables itself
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


def _copy_from_postgres() -> None:
    with transaction.atomic(ARCHIVE):
        _empty(ARCHIVE)
        for model in _models():
            if model._meta.app_label not in APPS_LEFT_OUT:
                rows = model._base_manager.iterator(ROWS_AT_ONCE)
                while batch := list(itertools.islice(rows, ROWS_AT_ONCE)):
                    model._base_manager.using(ARCHIVE).bulk_create(batch)


def _copy_into_postgres(source: sqlite3.Connection) -> None:
    """Postgres reads each value as SQLite holds it: times as text in UTC, JSON as text, and booleans as 0 and 1."""
    with transaction.atomic(), connection.cursor() as cursor:
        _empty(DEFAULT_DB_ALIAS)
        for model in _models():
            table = model._meta.db_table
            columns = ", ".join(f'"{field.column}"' for field in model._meta.concrete_fields)
            with cursor.copy(f'COPY "{table}" ({columns}) FROM STDIN') as copy:
                for row in source.execute(f'SELECT {columns} FROM "{table}"'):
                    copy.write_row(row)
        for statement in connection.ops.sequence_reset_sql(no_style(), _models()):
            cursor.execute(statement)


def _empty(alias: str) -> None:
    """Delete the rows that migrating created, such as the permissions."""
    operations = connections[alias].ops
    operations.execute_sql_flush(operations.sql_flush(no_style(), [model._meta.db_table for model in _models()]))
