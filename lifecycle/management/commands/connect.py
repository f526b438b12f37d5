from argparse import ArgumentParser
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import CommandError

from lifecycle.management.base import PlanCommand


class Command(PlanCommand):
    help = "Wire an agent to this service, showing each change to its config first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--url", help="Where the agent reaches this service. By default, where `serve` last ran.")

    def handle(self, *args: Any, **options: Any) -> None:
        url = (options["url"] or settings.PUBLIC_URL).rstrip("/")
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise CommandError(f"--url must look like {settings.PUBLIC_URL}, not {url!r}.")
        self.carry_out(lambda connector: connector.plan_connect(url), options)
