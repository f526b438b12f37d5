import signal
import threading
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from lifecycle.management.base import migrate
from openclaw_web import runtime


class Command(BaseCommand):
    help = "Run one more Celery worker. Any number may run."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError("A separate worker needs REDIS_URL. Without it, `serve` has a worker of its own.")
        migrate()
        connection.close()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: runtime.stop())
        runtime.start(serving=False, working=True)
        self.stdout.write("The worker is running.")
        self.stdout.flush()
        threading.Event().wait()
