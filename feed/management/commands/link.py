from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError

from feed.sign_in import links
from lifecycle.management.base import migrate


class Command(BaseCommand):
    help = f"Print a sign-in link. It works once, within {links.MINUTES} minutes."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", nargs="?", help="Whom it signs in. The first admin, unless you name another.")
        parser.add_argument("--url", help="Where the dashboard is. By default, where `serve` last ran.")

    def handle(self, *args: Any, **options: Any) -> None:
        migrate()
        name = options["user"]
        user = User.objects.filter(username=name, is_active=True).first() if name else links.first_admin()
        if user is None:
            raise CommandError(f"There is no active user called {name}. Add one in the admin site.")
        if options["url"]:
            settings.PUBLIC_URL = options["url"].rstrip("/")
        self.stdout.write(links.link_for(user))
