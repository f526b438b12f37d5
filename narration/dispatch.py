"""Turns news from the ledger into tasks, and sweeps up whatever a lost nudge left behind."""

from datetime import datetime, timedelta
from typing import Any

from celery import shared_task
from django.dispatch import receiver

from lifecycle import clock, db, signals
from lifecycle.background.nudges import nudge
from lifecycle.background.sweeps import sweep
from lifecycle.models import Delivery, Turn
from narration.channels import describe_channel
from narration.models import Draft
from narration.narrator import follow_up, narrate
from narration.reconciler import reconcile
from narration.sender import deliver
from narration.stage import staged

AT_ONCE = 200
# A few turns each get a task at once. More than that are cheaper to look at together.
FEW = 3
# A stream of tool calls is looked at this often, however fast it comes.
GATHER_SECONDS = 0.2
# By then, a nudge that has not been acted on was lost.
OVERLOOKED = timedelta(seconds=0.3)


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    for delivery_id in change.sendable:
        nudge(deliver, delivery_id)
    if len(change.moved) <= FEW and not change.sendable:
        for turn_id in change.moved:
            nudge(reconcile, turn_id)
    if change.turns:
        nudge(catch_up, after=GATHER_SECONDS / 4 if change.moved else GATHER_SECONDS)
    for channel_id in change.channels:
        nudge(describe_channel, channel_id, after=GATHER_SECONDS)


@shared_task
def catch_up() -> None:
    """Work out what each changed turn needs, and when."""
    with db.transaction():
        unseen = Turn.objects.filter(unseen=True).select_for_update(skip_locked=True, no_key=True)
        if not (ids := list(unseen.values_list("pk", flat=True)[:AT_ONCE])):
            return
        Turn.objects.filter(pk__in=ids).update(unseen=False)
        with staged(ids, clock.now()) as stages:
            pass
    for stage in stages:
        follow_up(stage)
    if len(ids) == AT_ONCE:
        nudge(catch_up, after=GATHER_SECONDS / 4)


@sweep(every=1)
def find_overlooked(now: datetime) -> None:
    if Turn.objects.filter(unseen=True).exists():
        nudge(catch_up, after=GATHER_SECONDS)
    for task, rows, deadline in (
        (deliver, Delivery.objects, "due_at"),
        (reconcile, Draft.objects, "due_at"),
        (narrate, Draft.objects, "narrate_at"),
    ):
        due = rows.filter(**{f"{deadline}__lte": now - OVERLOOKED}).order_by(deadline)
        for pk in due.values_list("pk", flat=True)[:AT_ONCE]:
            nudge(task, pk)
