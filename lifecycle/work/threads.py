"""Threads that are started again when they fail."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

log = logging.getLogger(__name__)

RESTART_SECONDS = 1
# A thread counts as healthy again once it has run for this long, so one that keeps failing never does.
SETTLE_SECONDS = 5


class SupervisedThread(threading.Thread):
    """Calls `work` again whenever it raises or returns, until `stop` is set."""

    def __init__(self, name: str, work: Callable[[], object], stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._stopping = work, stop
        self._failed_at: float | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            cause = None
            try:
                self._work()
            except BaseException as error:  # Celery and asyncio both let SystemExit through
                cause = error
            if not self._stopping.is_set():
                self._failed_at = time.monotonic()
                log.error("The %s thread stopped, and will start again", self.name, exc_info=cause)
                connection.close()
                self._stopping.wait(RESTART_SECONDS)

    def is_healthy(self) -> bool:
        settled = self._failed_at is None or time.monotonic() - self._failed_at > SETTLE_SECONDS
        return self.is_alive() and settled
