"""The watchdog and retention."""

from datetime import datetime, timedelta

from celery import shared_task
from django.conf import settings

from lifecycle import clock, retention, storage, watchdog
from lifecycle.work.queue import enqueue
from lifecycle.work.schedule import periodic, schedule


@periodic(every=0.5, web_only=True)
def check_deadlines(now: datetime) -> None:
    """Only a process that receives events can tell an agent's silence from our own absence."""
    watchdog.patrol(now)


@shared_task
def prune_history() -> None:
    keep = timedelta(days=settings.RETENTION_DAYS)
    if (keep and retention.prune_some(clock.now(), keep)) or storage.shrink_some():
        enqueue(prune_history, after=0.2)


schedule(prune_history, every=3600)
