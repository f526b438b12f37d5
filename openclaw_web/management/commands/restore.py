import sqlite3
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import psycopg
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError, connection

from lifecycle.core.text import count, one_line
from lifecycle.management.base import migrate
from lifecycle.models import Source, Turn
from openclaw_web import archive


class Command(BaseCommand):
    help = "Load a backup into a new database, SQLite or Postgres, before it is first served."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if connection.vendor != "sqlite":  # on SQLite the backup's own tables are copied
            migrate()
        try:
            if Source._meta.db_table in connection.introspection.table_names() and Source.objects.exists():
                raise CommandError("This database is in use. Point DATABASE_URL or OPENCLAW_WEB_HOME at a new one.")
            if problem := archive.problem_with(file):
                raise CommandError(f"{file} {problem}.")
            with tempfile.TemporaryDirectory(dir=settings.HOME) as scratch:
                archive.load(file, scratch=Path(scratch) / "backup.sqlite3")
        except (OSError, sqlite3.Error, psycopg.Error, DatabaseError) as error:
            raise CommandError(f"Cannot restore {file}: {one_line(str(error), 400)}.") from None
        self.stdout.write(f"Restored {count(Turn.objects.count(), 'turn')}.")
