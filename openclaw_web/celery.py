"""The Celery app. Tasks are hints about rows in the database, so none has a result, a retry or an acknowledgement."""

import logging
import threading
from queue import Empty
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import close_old_connections
from kombu.transport import memory

# Threads start only when needed, and spend their time waiting for the network.
THREADS = 64

_put = threading.Event()


class _WakingChannel(memory.Channel):
    def _put(self, queue: str, message: object, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        _put.set()


class WakingTransport(memory.Transport):
    """`memory://`, but the worker sleeps until there is a message instead of polling for one."""

    Channel = _WakingChannel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        assert self.cycle
        while True:
            _put.clear()
            try:
                self.cycle.get(self._deliver)
            except Empty:
                if not _put.wait(timeout):
                    raise TimeoutError from None
            else:
                return


app = Celery("openclaw_web", fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost",
    broker_transport=None if settings.REDIS_URL else f"{__name__}:WakingTransport",
    broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5},
    broker_connection_max_retries=None,
    task_default_queue="openclaw-web",
    task_ignore_result=True,
    task_publish_retry=False,
    worker_concurrency=THREADS,
    worker_pool="threads",
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
)
app.set_default()


@signals.task_postrun.connect
def _give_back_connection(**_: Any) -> None:
    close_old_connections()


@signals.setup_logging.connect
def _keep_our_logging(**_: Any) -> None:
    logging.getLogger("celery.app.trace").setLevel(logging.WARNING)
