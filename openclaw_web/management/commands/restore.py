import sqlite3
import tempfile
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from lifecycle.core.text import count
from lifecycle.management.base import migrate
from lifecycle.models import Source, Turn
from openclaw_web import archive


class Command(BaseCommand):
    help = "Load a backup into a new database, SQLite or Postgres, before it is first served."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        migrate()
        if Source.objects.exists():
            raise CommandError("This database is in use. Point DATABASE_URL or OPENCLAW_WEB_HOME at a new one.")
        with tempfile.TemporaryDirectory(dir=settings.HOME) as scratch:
            copy = Path(scratch) / "backup.sqlite3"
            try:
                with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as backup:
                    backup.execute(f"SELECT 1 FROM {Source._meta.db_table} LIMIT 1")
                    backup.execute("VACUUM INTO ?", [str(copy)])
            except sqlite3.Error as error:
                raise CommandError(f"{file} is not a readable openclaw-web backup: {error}.") from None
            archive.load(copy)
        self.stdout.write(f"Restored {count(Turn.objects.count(), 'turn')}.")
