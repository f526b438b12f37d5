from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from feed import forgetting
from lifecycle.management.base import agrees, migrate


class Command(BaseCommand):
    help = "Erase one person's requests, the replies to them and every quotation of either."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("platform", help=f"Such as discord, or {forgetting.NO_PLATFORM} for requests with no chat.")
        parser.add_argument("sender", help="The platform's id for the person.")
        parser.add_argument("--yes", action="store_true", help="Do not ask first.")

    def handle(self, *args: Any, platform: str, sender: str, yes: bool, **options: Any) -> None:
        try:
            person = forgetting.Person.named(platform, sender)
        except ValueError as error:
            raise CommandError(str(error)) from None
        migrate()
        self.stdout.write(f"{person.describe()} {forgetting.WHAT_STAYS}")
        if not (yes or agrees()):
            raise CommandError("Nothing was erased. Answer y, or add --yes.")
        self.stdout.write(forgetting.forget(person).describe())
