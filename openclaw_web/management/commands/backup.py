import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from lifecycle.management.base import migrate
from openclaw_web import archive


class Command(BaseCommand):
    help = "Copy the database into a new file. The service can keep running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if file.exists():
            raise CommandError(f"{file} exists already. Name a new file.")
        migrate()
        # A backup that was cut short must not look like a whole one.
        unfinished = file.with_name(f"{file.name}.unfinished")
        try:
            unfinished.unlink(missing_ok=True)
            archive.write(unfinished)
            unfinished.rename(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        except sqlite3.Error as error:
            unfinished.unlink()
            raise CommandError(f"Cannot copy the database into {file}: {error}.") from None
        self.stdout.write(f"Saved {file}.")
