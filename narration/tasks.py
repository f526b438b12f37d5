"""The tasks that act in the chats, what enqueues them, and the checks that make up for a lost one."""

from dataclasses import astuple
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from celery import shared_task
from django.dispatch import receiver

from lifecycle import signals
from lifecycle.models import Channel, Delivery, Turn
from lifecycle.work.queue import enqueue
from lifecycle.work.schedule import periodic
from narration import channels, listener, narrator
from narration.models import Draft
from narration.platforms.base import Mention
from narration.reconciler import reconciler
from narration.sender import sender

# A stream of tool calls is looked at this often, however fast it comes.
GATHER_SECONDS = 0.2
# A row that has been due for this long has lost its task.
OVERDUE = timedelta(seconds=0.3)
# An agent that has only just died is not yet known to be down.
RECHECK_MENTION_SECONDS = 6


@shared_task
def deliver() -> None:
    if next_due := sender.run():
        enqueue(deliver, at=next_due)


@shared_task
def reconcile() -> None:
    if next_due := reconciler.run():
        enqueue(reconcile, at=next_due)


@shared_task
def narrate() -> None:
    if next_due := narrator.ask_due(on_answer=partial(enqueue, record_narration)):
        enqueue(narrate, at=next_due)


@shared_task
def record_narration(turn_id: int, number: int, text: str) -> None:
    narrator.record_answer(turn_id, number, text)


@shared_task
def describe_channels() -> None:
    if next_due := channels.describe_due():
        enqueue(describe_channels, at=next_due)


@shared_task
def answer_mention(platform: str, variable: str, mention: list[Any], recheck: bool) -> None:
    if listener.answer_if_down(platform, variable, Mention(*mention)) and recheck:
        enqueue(answer_mention, platform, variable, tuple(mention), False, after=RECHECK_MENTION_SECONDS)


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    if change.sendable:
        enqueue(deliver)
    if change.narrated or (change.moved and not change.sendable):
        enqueue(reconcile)
    elif change.turns:
        enqueue(reconcile, after=GATHER_SECONDS)
    if change.undescribed:
        enqueue(describe_channels, after=GATHER_SECONDS)
    if change.narrated:
        enqueue(narrate)
    elif change.narrate_at:
        enqueue(narrate, at=change.narrate_at)


@periodic(every=1)
def enqueue_overdue(now: datetime) -> None:
    overdue = now - OVERDUE
    if Delivery.objects.filter(due_at__lte=overdue).exists():
        enqueue(deliver)
    if Draft.objects.filter(due_at__lte=overdue).exists():
        enqueue(reconcile)
    elif Turn.objects.filter(unseen=True).exists():
        enqueue(reconcile, after=GATHER_SECONDS)
    if Draft.objects.filter(narrate_at__lte=overdue).exists():
        enqueue(narrate)


@periodic(every=5)
def enqueue_undescribed(now: datetime) -> None:
    if Channel.objects.filter(ask_at__lte=now - OVERDUE).exists():
        enqueue(describe_channels)


@periodic(every=2, web_only=True)
def listen_for_mentions(now: datetime) -> None:
    listener.keep_listening(now, on_mention=_on_mention)


def _on_mention(platform: str, variable: str, mention: Mention) -> None:
    enqueue(answer_mention, platform, variable, astuple(mention), True, after=GATHER_SECONDS)
