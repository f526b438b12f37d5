"""The Celery app. Tasks are hints about rows in the database, so none has a result or a retry."""

import logging
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import close_old_connections

from openclaw_web import startup

# Threads start only when needed, and spend their time waiting for the network.
THREADS = 64
# How late the worker may see a message on `memory://`, or a delayed task's time.
POLL_SECONDS = 0.01

startup.load_settings()

_REDIS_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 5}

app = Celery("openclaw_web", fixups=[])  # Django's fixup would close the database connection around every task
app.conf.update(
    beat_scheduler="celery.beat:Scheduler",  # the default keeps a file in the working directory
    broker_url=settings.REDIS_URL or "memory://localhost",
    broker_transport_options=_REDIS_OPTIONS if settings.REDIS_URL else {"polling_interval": POLL_SECONDS},
    broker_connection_max_retries=None,
    imports=["openclaw_web.runtime"],
    result_expires=None,
    task_default_queue="openclaw-web",
    task_ignore_result=True,
    task_publish_retry=False,
    worker_concurrency=THREADS,
    worker_pool="threads",
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_timer_precision=POLL_SECONDS,
)
app.set_default()


@signals.import_modules.connect
def _load_django(**_: Any) -> None:
    startup.load_django()


@signals.task_postrun.connect
def _give_back_connection(**_: Any) -> None:
    close_old_connections()


@signals.setup_logging.connect
def _keep_our_logging(**_: Any) -> None:
    logging.getLogger("celery.app.trace").setLevel(logging.WARNING)
