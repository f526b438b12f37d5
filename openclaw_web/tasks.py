"""The heartbeat for an outside monitor."""

from celery import shared_task

from lifecycle.work.schedule import schedule
from openclaw_web import health


@shared_task
def ping_monitor() -> None:
    """As a task, this also stops when the scheduler, the queue or the last worker does."""
    health.ping_monitor()


schedule(ping_monitor, every=60)
