"""What the commands have in common."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from lifecycle import db, environment, sources


def migrate() -> None:
    """Bring the database up to date. Any number of processes may start at once."""
    try:
        with FileLock(environment.home() / "migrate.lock"):
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                with db.session_lock("migrate"):
                    call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        raise CommandError(f"The database cannot be opened: {error}") from None
    except OSError as error:
        raise CommandError(f"OPENCLAW_WEB_HOME: cannot use {environment.home()}: {error.strerror}.") from None


class PlanCommand(BaseCommand):
    """Shows what it would change in an agent's set-up, asks, and then does it."""

    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", choices=sorted(sources.packages()))
        parser.add_argument("--yes", action="store_true", help="Do not ask before making the changes.")

    def carry_out(self, make_plan: Callable[[sources.Connector], sources.Plan], options: dict[str, Any]) -> None:
        migrate()
        try:
            plan = make_plan(sources.connector(options["agent"]))
            self.stdout.write("This will:" if plan.changes else "Nothing needs to change.")
            for change in plan.changes:
                self.stdout.write(f"  - {change}")
            for note in plan.notes:
                self.stdout.write(f"\n{note}")
            if plan.changes:
                if not (options["yes"] or agrees()):
                    raise CommandError("Nothing was changed. Answer y, or add --yes.")
                plan.apply()
                self.stdout.write(self.style.SUCCESS("\nDone."))
        except sources.ConnectError as error:
            raise CommandError(str(error)) from None
        for step in plan.next_steps:
            self.stdout.write(step)


def agrees() -> bool:
    try:
        return input("\nGo ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
