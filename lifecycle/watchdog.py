"""Acts on deadlines that have passed: a silent turn or source, a missed job, a report that never came."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from lifecycle import db, ledger
from lifecycle.core import facts, verdict
from lifecycle.core.states import OPEN, WORKING, TurnState
from lifecycle.ledger import Ledger, deliveries, health, jobs
from lifecycle.models import Delivery, Job, Pulse, Source, Turn
from lifecycle.models.setup import DEAF_AFTER
from lifecycle.work import batches

AT_ONCE = 200
PULSE_EVERY = timedelta(seconds=1)
# Time for a source to reconnect and resend what we missed.
CATCH_UP = timedelta(seconds=15)


def patrol(now: datetime) -> None:
    _take_pulse(now)
    for pk in Source.objects.filter(due_at__lte=now).values_list("pk", flat=True):
        with ledger.writing(pk, now) as book:
            if book.source.due_at and book.source.due_at <= now:
                health.declare_down(book)
    _handle(Delivery.objects.all(), "presume_at", _presume, now)
    _handle(Turn.objects.all(), "due_at", _review, now)
    _handle(Job.objects.all(), "due_at", _miss, now)


def _handle(rows: QuerySet[Any], deadline: str, act: Callable[[Ledger, QuerySet[Any]], None], now: datetime) -> None:
    due, by_source = rows.filter(**{f"{deadline}__lte": now}), defaultdict(list)
    for pk, source in due.order_by(deadline).values_list("pk", "source")[:AT_ONCE]:
        by_source[source].append(pk)
    for source, ids in by_source.items():

        def act_on(ids: list[int], source: int = source) -> None:
            with ledger.writing(source, now) as book:
                act(book, due.filter(pk__in=ids))

        def put_off(pk: int, source: int = source) -> None:
            with ledger.writing(source, now):
                due.filter(pk=pk).update(**{deadline: now + batches.PUT_OFF_FOR})

        batches.handle(ids, act_on, put_off)


def _presume(book: Ledger, due: QuerySet[Delivery]) -> None:
    for delivery in due:
        deliveries.presume(book, delivery)


def _miss(book: Ledger, due: QuerySet[Job]) -> None:
    for job in due:
        jobs.miss(book, job)


def _review(book: Ledger, due: QuerySet[Turn]) -> None:
    """Opening a turn has it judged. One in a queue is as alive as the work ahead of it."""
    queued = [turn for turn in book.keep(due) if turn.state == TurnState.WAITING and turn.reason == "queue"]
    if queued:
        ahead = Turn.objects.filter(source=book.source_id, state__in=WORKING).exclude(reason="queue")
        busy = {
            turn.agent for turn in ahead if verdict.judge(turn.facts, book.settings(turn), book.now).state in WORKING
        }
        for turn in queued:
            if turn.agent in busy:
                facts.excuse_silence(turn.facts, book.now)


def _take_pulse(now: datetime) -> None:
    last = Pulse.objects.values_list("at", flat=True).first()
    if last and now - last > DEAF_AFTER:
        _excuse_our_absence(now)
    if last is None or abs(now - last) >= PULSE_EVERY:
        with db.transaction("pulse"):
            if not Pulse.objects.update(at=now):
                Pulse.objects.create(at=now)


def _excuse_our_absence(now: datetime) -> None:
    """Nobody could reach us, so their silence meanwhile says nothing about them."""
    soon = now + CATCH_UP
    for source in Source.objects.exclude(heard_at=None).values_list("pk", flat=True):
        with ledger.writing(source, now) as book:
            if book.source.due_at:
                health.expect_beat(book)
                book.source.save()
            for turn in book.open_turns(state__in=OPEN):
                if turn.state in WORKING:
                    facts.excuse_silence(turn.facts, now)
                turn.facts.resume_by = turn.facts.resume_by and max(turn.facts.resume_by, soon)
            Delivery.objects.filter(source=source, presume_at__lt=soon).update(presume_at=soon)
            for job in Job.objects.filter(source=source, due_at__lt=soon):
                job.due_at = max(job.due_at or now, min(soon, now + timedelta(seconds=job.grace)))
                job.save()
