from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from lifecycle.management.base import migrate
from lifecycle.models import Scope, Token


class Command(BaseCommand):
    help = "Print a new API token. Only its hash is kept, so it cannot be shown again."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="The source that its events belong to.")
        parser.add_argument("--scope", choices=Scope.values, required=True)

    def handle(self, *args: Any, **options: Any) -> None:
        name = options["name"].strip()
        if not 0 < len(name) <= 100:
            raise CommandError("The name must have 1 to 100 characters.")
        migrate()
        self.stdout.write(Token.issue(name, options["scope"])[1])
