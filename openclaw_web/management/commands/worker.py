import signal
import threading
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from openclaw_web.runtime import NEEDS_REDIS, Runtime


class Command(BaseCommand):
    help = "Run one more Celery worker. Any number may run."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError(NEEDS_REDIS)
        runtime = Runtime(web=False, worker=True)
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: runtime.exit())
        runtime.start()
        self.stdout.write("The worker is running.")
        self.stdout.flush()
        threading.Event().wait()
