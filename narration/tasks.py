"""The tasks that act in the chats, what enqueues them, and the checks that make up for a lost one."""

from datetime import datetime, timedelta
from typing import Any

from celery import shared_task
from django.dispatch import receiver

from lifecycle import clock, signals
from lifecycle.core.events import Chat
from lifecycle.models import Turn
from lifecycle.work import network
from lifecycle.work.queue import enqueue
from lifecycle.work.schedule import periodic, schedule
from narration import channels, clock_steps, incidents, listener, offline
from narration.delivery.chat_checks import checker
from narration.delivery.sender import sender
from narration.models import PendingMention
from narration.narrator.asking import narrator
from narration.platforms import rate_limits
from narration.platforms.base import Mention
from narration.progress.reconciler import reconciler
from narration.progress.tidying import tidy_now

# A stream of tool calls is looked at this often, however fast it comes.
GATHER_SECONDS = 0.2
# A row that has been due for this long has lost its task.
OVERDUE = timedelta(seconds=0.3)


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
    if next_due := narrator.run():
        enqueue(narrate, at=next_due)


@shared_task
def look_up_channels() -> None:
    if next_due := channels.lookups.run():
        enqueue(look_up_channels, at=next_due)


@shared_task
def check_chats() -> None:
    if next_due := checker.run():
        enqueue(check_chats, at=next_due)


@shared_task
def answer_mentions() -> None:
    if next_due := offline.answer_due():
        enqueue(answer_mentions, at=next_due)


@shared_task
def check_refused_tokens() -> None:
    incidents.check_refused_tokens()


@shared_task
def prune_rate_limits() -> None:
    rate_limits.prune(clock.now())


schedule(prune_rate_limits, every=3600)


@receiver(signals.changed)
def on_change(change: signals.Change, **_: Any) -> None:
    if change.sendable:
        enqueue(deliver)
    if change.narrated or (change.urgent and not change.sendable):
        enqueue(reconcile)
    elif change.turns:
        enqueue(reconcile, after=GATHER_SECONDS)
    if change.lookups:
        enqueue(look_up_channels)
    if change.chat_checks:
        enqueue(check_chats)
    if change.narrate_at:
        enqueue(narrate, at=change.narrate_at)


@receiver(signals.lookup_wanted)
def on_lookup_wanted(chats: list[Chat], **_: Any) -> None:
    channels.look_up_now(chats)


@receiver(signals.tidy_wanted)
def on_tidy_wanted(turn_ids: list[int], **_: Any) -> None:
    tidy_now(turn_ids)


@periodic(every=1)
def enqueue_overdue(now: datetime) -> None:
    workers = {
        deliver: sender,
        reconcile: reconciler,
        narrate: narrator,
        look_up_channels: channels.lookups,
        check_chats: checker,
    }
    for task, worker in workers.items():
        if worker.has_overdue(now - OVERDUE):
            enqueue(task)
    if Turn.objects.filter(needs_reconcile=True).exists():
        enqueue(reconcile, after=GATHER_SECONDS)
    if PendingMention.objects.filter(due_at__lte=now - OVERDUE).exists():
        enqueue(answer_mentions)


@periodic(every=1)
def report_refused_tokens(now: datetime) -> None:
    incidents.report_refused_tokens()


@periodic(every=5)
def enqueue_token_check(now: datetime) -> None:
    if incidents.has_refused_tokens():
        enqueue(check_refused_tokens)


@periodic(every=2)
def recover_from_clock_step(now: datetime) -> None:
    clock_steps.recover(now)


@periodic(every=2, web_only=True)
def listen_for_mentions(now: datetime) -> None:
    listener.keep_listening(now, on_mention=_on_mention)


def _on_mention(platform: str, token_variable: str, mention: Mention) -> None:
    network.in_thread(lambda: enqueue(answer_mentions, at=offline.store(platform, token_variable, mention)))
