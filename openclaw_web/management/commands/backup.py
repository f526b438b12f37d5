import contextlib
import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from lifecycle.core.text import one_line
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
        except (sqlite3.Error, DatabaseError) as error:
            raise CommandError(f"Cannot copy the database into {file}: {one_line(str(error), 400)}.") from None
        finally:
            with contextlib.suppress(OSError):
                unfinished.unlink()
        self.stdout.write(f"Saved {file}.")
