"""Acts on deadlines that have passed: a silent turn or source, a missed job, a report that never came."""

import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from lifecycle import db
from lifecycle.core import folding, verdict
from lifecycle.core.delivery import Phase
from lifecycle.core.states import WORKING, ActivityKind, Reason
from lifecycle.core.text import duration
from lifecycle.facts_store import facts_of
from lifecycle.ledger import Ledger, delivery_incidents, health, jobs, replies, routing, writing
from lifecycle.ledger.jobs import CATCH_UP
from lifecycle.models import Delivery, Job, ServiceHeartbeat, Source, Turn
from lifecycle.models.setup import DEAF_AFTER
from lifecycle.work import batches

AT_ONCE = 200
HEARTBEAT_EVERY = timedelta(seconds=1)
# In a process that has kept running, a shorter gap only means that it was busy.
AWAY_AFTER = timedelta(seconds=30)

_has_patrolled = threading.Event()


def patrol(now: datetime) -> None:
    _record_heartbeat(now)
    for pk in Source.objects.filter(due_at__lte=now).values_list("pk", flat=True):
        with writing(pk, now) as ledger:
            if ledger.source.due_at and ledger.source.due_at <= now:
                health.declare_down(ledger)
    _handle(Delivery.objects.all(), "report_deadline", _stop_waiting, now)
    _handle(Delivery.objects.all(), "late_at", _report_delay, now)
    _handle(Turn.objects.all(), "due_at", _review, now)
    _handle(Job.objects.all(), "due_at", _review_jobs, now)


def _handle(rows: QuerySet[Any], deadline: str, act: Callable[[Ledger, QuerySet[Any]], None], now: datetime) -> None:
    due, by_source = rows.filter(**{f"{deadline}__lte": now}), defaultdict(list)
    for pk, source in due.order_by(deadline).values_list("pk", "source")[:AT_ONCE]:
        by_source[source].append(pk)
    for source, ids in by_source.items():

        def act_on(ids: list[int], source: int = source) -> None:
            with writing(source, now) as ledger:
                act(ledger, due.filter(pk__in=ids))

        def put_off(pk: int, source: int = source) -> None:
            with writing(source, now):
                due.filter(pk=pk).update(**{deadline: now + batches.PUT_OFF_FOR})

        batches.handle(ids, act_on, put_off)


def _stop_waiting(ledger: Ledger, due: QuerySet[Delivery]) -> None:
    for delivery in ledger.deliveries.keep(due.order_by("pk")):
        if delivery.phase == Phase.AWAITING_REPORT:
            replies.conclude(ledger, delivery)
        elif delivery.phase == Phase.UNROUTED:
            routing.on_deadline(ledger, delivery)


def _report_delay(ledger: Ledger, due: QuerySet[Delivery]) -> None:
    for delivery in ledger.deliveries.keep(due.order_by("pk")):
        delivery_incidents.held_up(ledger, delivery)


def _review_jobs(ledger: Ledger, due: QuerySet[Job]) -> None:
    for job in due:
        jobs.review(ledger, job)


def _review(ledger: Ledger, due: QuerySet[Turn]) -> None:
    """Have these turns judged. One in a queue is as alive as the work ahead of it."""
    queued = [turn for turn in ledger.keep_turns(due) if turn.reason == Reason.QUEUE]
    if not queued:
        return
    ahead = list(Turn.objects.filter(source=ledger.source_id, state__in=WORKING).exclude(reason=Reason.QUEUE))
    facts = facts_of(ahead, with_steps=False)
    busy = {
        turn.agent
        for turn in ahead
        if verdict.judge(facts[turn.pk], ledger.settings(turn), ledger.now).state in WORKING
    }
    for turn in queued:
        if turn.agent in busy:
            folding.excuse_silence(turn.record, ledger.now)


def _record_heartbeat(now: datetime) -> None:
    last = ServiceHeartbeat.objects.values_list("at", flat=True).first()
    if last and now - last > DEAF_AFTER:
        _excuse_our_absence(now)
        if now - last >= AWAY_AFTER or not _has_patrolled.is_set():
            _announce_our_return(last, now)
    _has_patrolled.set()
    if last is None or abs(now - last) >= HEARTBEAT_EVERY:
        with db.transaction("heartbeat"):
            if not ServiceHeartbeat.objects.update(at=now):
                ServiceHeartbeat.objects.create(at=now)


def _announce_our_return(last_beat: datetime, now: datetime) -> None:
    with writing(None, now) as ledger:
        if ServiceHeartbeat.objects.filter(at=last_beat).update(at=now):  # or else another process has said it
            ledger.add_activity(
                ActivityKind.SERVICE_BACK, f"openclaw-web is back after {duration(now - last_beat)} away"
            )


def _excuse_our_absence(now: datetime) -> None:
    """Nobody could reach us, so their silence meanwhile says nothing about them."""
    soon = now + CATCH_UP
    for source in Source.objects.exclude(heard_at=None).values_list("pk", flat=True):
        with writing(source, now) as ledger:
            if ledger.source.due_at:
                health.expect_beat(ledger)
            for turn in ledger.open_turns():
                if turn.state in WORKING:
                    folding.excuse_silence(turn.record, now)
                if turn.record.resume_by:
                    turn.record.resume_by = max(turn.record.resume_by, soon)
            Delivery.objects.filter(source=source, report_deadline__lt=soon).update(report_deadline=soon)
            # A message that has met no obstacle has only been waiting for us.
            Delivery.objects.filter(source=source, late_at__lt=soon, reason="").update(late_at=soon)
            jobs.excuse_silence(ledger)
