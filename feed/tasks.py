"""The tasks of the activity channel, webhooks and alerts, what enqueues them, and the checks for a lost one."""

from datetime import datetime
from typing import Any

from celery import shared_task
from django.dispatch import receiver

from feed import forgetting
from feed.activity_channel import posting
from feed.alerts import planning
from feed.alerts.sender import sender
from feed.models import Webhook
from feed.webhooks import calls
from feed.webhooks.caller import caller
from lifecycle import signals
from lifecycle.work.queue import enqueue
from lifecycle.work.schedule import periodic, schedule

# Feed items that come within this long of each other are handled in one run.
GATHER_CALLS_SECONDS = 0.1


@shared_task
def post_activity() -> None:
    if seconds := posting.post_waiting():
        enqueue(post_activity, after=seconds)


@shared_task
def create_webhook_calls() -> None:
    for webhook_id in calls.webhooks_behind():
        if calls.create(webhook_id):
            enqueue(create_webhook_calls, after=GATHER_CALLS_SECONDS)
        enqueue(make_webhook_calls)


@shared_task
def make_webhook_calls() -> None:
    if next_due := caller.run():
        enqueue(make_webhook_calls, at=next_due)


@shared_task
def prune_webhook_calls() -> None:
    if calls.prune_some():
        enqueue(prune_webhook_calls, after=0.2)


@shared_task
def plan_alerts() -> None:
    if next_due := planning.plan():
        enqueue(plan_alerts, at=next_due)
    enqueue(send_alerts)


@shared_task
def send_alerts() -> None:
    if next_due := sender.run():
        enqueue(send_alerts, at=next_due)


@shared_task
def prune_alerts() -> None:
    planning.prune()


schedule(prune_webhook_calls, every=3600)
schedule(prune_alerts, every=3600)


@shared_task
def finish_forgetting() -> None:
    forgetting.finish_pending()


schedule(finish_forgetting, every=60)


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    if change.incidents:
        enqueue(plan_alerts, after=GATHER_CALLS_SECONDS)
    if change.activity:
        enqueue(post_activity, after=posting.GATHER_SECONDS)
        enqueue(create_webhook_calls, after=GATHER_CALLS_SECONDS)


@periodic(every=1)
def enqueue_unposted(now: datetime) -> None:
    if posting.has_waiting():
        enqueue(post_activity, after=posting.GATHER_SECONDS)


@periodic(every=1)
def enqueue_overdue_calls(now: datetime) -> None:
    if Webhook.objects.exists():
        enqueue(create_webhook_calls)
        if caller.has_overdue(now):
            enqueue(make_webhook_calls)


@periodic(every=2)
def enqueue_overdue_alerts(now: datetime) -> None:
    if planning.has_work(now):
        enqueue(plan_alerts)
    elif sender.has_overdue(now):
        enqueue(send_alerts)
