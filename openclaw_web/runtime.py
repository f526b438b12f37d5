"""The threads that a process runs beside its main job. Each is started again if it fails."""

import contextlib
import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from celery import beat, signals
from celery.worker import state
from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from lifecycle import storage
from lifecycle.management.base import migrate
from lifecycle.work import leases, network, queue, schedule
from lifecycle.work.threads import SupervisedThread
from narration import listener, platforms
from narration.narrator.client import UtilityModel
from openclaw_web import health
from openclaw_web.celery import app
from openclaw_web.demo import isolation

DRAIN_SECONDS = 3
WORKER_STOP_SECONDS = 6
NEEDS_REDIS = "A separate worker needs REDIS_URL. Without it, `serve` has a worker of its own."


class Runtime:
    """One for each process. A `web` process receives events, and one with a `worker` runs Celery's in a thread."""

    def __init__(self, *, web: bool, worker: bool) -> None:
        self.web, self.worker = web, worker
        self.started = False
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self._threads: dict[str, SupervisedThread] = {}

    def start(self) -> None:
        """Bring the database up to date and start the threads. A second call does nothing."""
        with self._starting:
            if self.started:
                return
            migrate()
            if self.web:
                storage.allow_shrinking()
            connection.close()
            _tune_interpreter()
            network.start_thread()
            self._supervise("publisher", lambda: queue.publish_until(self._stopping))
            self._supervise("periodic", lambda: schedule.run_until(self._stopping, web=self.web))
            if self.web:
                self._supervise("beat", _run_beat)
            if self.web and connection.vendor == "postgresql":
                self._supervise("probe", lambda: health.probe.run_until(self._stopping))
            if self.worker:
                self._supervise("worker", _run_worker)
                _warm_up_in_background()
            health.checks.append(self.fault)
            self.started = True

    def fault(self) -> str | None:
        """Which thread or periodic check is failing, if any is."""
        for thread in (network.thread, *self._threads.values()):
            if not thread.is_healthy():
                return f"the {thread.name} thread is failing"
        for entry in schedule.registered:
            if not entry.is_healthy():
                return f"the periodic check {entry.check.__name__} is failing"
        return None

    def stop(self) -> None:
        """Drain, and then end the threads."""
        _drain()
        self._stopping.set()
        if self.worker:
            # The exit code. Celery's own signal handlers stop a worker this way.
            state.should_stop = 0  # type: ignore[assignment]
            self._threads["worker"].join(WORKER_STOP_SECONDS)

    def exit(self) -> NoReturn:
        """Drain, and then end the process at once."""
        _drain()
        isolation.leave()
        logging.shutdown()
        sys.stdout.flush()
        os._exit(0)  # the interpreter would wait for every worker thread, however stuck

    def _supervise(self, name: str, work: Callable[[], None]) -> None:
        self._threads[name] = SupervisedThread(name, work, self._stopping)
        self._threads[name].start()


@signals.celeryd_init.connect
def _run_beside_celery_command(**_: Any) -> None:
    """Start a runtime in `celery -A openclaw_web worker`, whose main thread is the worker."""
    if not settings.REDIS_URL:
        sys.exit(f"openclaw-web: {NEEDS_REDIS}")
    runtime = Runtime(web=False, worker=False)
    try:
        runtime.start()
    except CommandError as error:  # Celery would log it and carry on
        sys.exit(f"openclaw-web: {error}")
    _warm_up_in_background()
    signals.worker_shutting_down.connect(lambda **_: runtime.stop(), weak=False)


def _drain() -> None:
    """Give calls in flight a moment to land and be recorded. The rest waits in the database."""
    leases.stopping.set()
    listener.stop_listening()
    deadline = time.monotonic() + DRAIN_SECONDS
    while state.reserved_requests and time.monotonic() < deadline:
        time.sleep(0.05)


def _tune_interpreter() -> None:
    gc.freeze()  # what is loaded by now stays for good, and need not be looked at in every collection
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.001)  # every query gives up the GIL, and by default waits up to 5 ms to get it back


def _run_worker() -> None:
    app.WorkController(without_gossip=True, without_mingle=True, without_heartbeat=True, use_eventloop=False).start()


def _run_beat() -> None:
    beat.Service(app, scheduler_cls=app.conf.beat_scheduler).start()


def _warm_up() -> None:
    """Load the client libraries, so that the first turn need not wait for that."""
    platforms.log_in_all()
    with contextlib.suppress(LookupError, ValueError):
        UtilityModel("").client()


def _warm_up_in_background() -> None:
    threading.Thread(target=_warm_up, name="warm-up", daemon=True).start()
