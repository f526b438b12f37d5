"""Forgets old history, a little at a time, and never anything that is still in use."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from lifecycle import db, ledger
from lifecycle.core.delivery import SETTLED
from lifecycle.core.note import MOST_ITEMS
from lifecycle.core.states import OPEN
from lifecycle.models import (
    Activity,
    Channel,
    DailyUsage,
    Delivery,
    Event,
    Incident,
    Job,
    ModelCall,
    RunStep,
    TranslatorState,
    Turn,
)
from lifecycle.models.jobs import past_runs

ROWS_AT_ONCE = 500
TURNS_AT_ONCE = 25

_IN_PROGRESS = ~Q(phase__in=SETTLED)


def prune_some(now: datetime, keep: timedelta) -> int:
    """Delete one small batch, and return its size. It is 0 once nothing old is left."""
    cutoff = now - keep
    busy = Delivery.objects.filter(_IN_PROGRESS, turn=OuterRef("pk"))
    turns = Turn.objects.filter(opened_at__lt=cutoff, closed_at__lt=cutoff, due_at=None).exclude(state__in=OPEN)
    turns = turns.exclude(Exists(busy)).exclude(Exists(Activity.objects.filter(turn=OuterRef("pk"), at__gte=cutoff)))
    oldest = list(turns.order_by("opened_at").values_list("pk", flat=True)[:TURNS_AT_ONCE])
    deliveries, jobs = _spent_deliveries(cutoff), Job.objects.filter(removed=True, defined_at__lt=cutoff)
    _detach_incidents(turns.filter(pk__in=oldest), deliveries, jobs)
    old_rows: list[tuple[QuerySet[Any], str]] = [
        (Event.objects.filter(turn__in=turns.filter(pk__in=oldest)), "source"),
        (turns.filter(pk__in=oldest), "source"),
        (Event.objects.filter(turn=None, at__lt=cutoff), "source"),
        (deliveries, "source"),
        (Activity.objects.filter(turn=None, at__lt=cutoff), "source"),
        (past_runs().filter(at__lt=cutoff), "job__source"),
        (Incident.objects.filter(resolved_at__lt=cutoff, opened_at__lt=cutoff), "source"),
        (RunStep.objects.filter(run=None, at__lt=cutoff), "job__source"),
        (ModelCall.objects.filter(job__isnull=False, run=None, at__lt=cutoff), "job__source"),
        (DailyUsage.objects.filter(day__lt=cutoff.date()), "source"),
        (jobs, "source"),
        (TranslatorState.objects.filter(updated_at__lt=cutoff), "source"),
    ]
    for rows, source in old_rows:
        if deleted := _delete(rows, source, now):
            return deleted
    return _delete_unused_chats()


def unused_chats(chats: QuerySet[Channel]) -> QuerySet[Channel]:
    """Those that have no turns or messages, and that no admin has named, set up or granted."""
    unused = chats.filter(overrides={}, name_is_typed=False).exclude(key="")
    for model in (Turn, Delivery):
        unused = unused.exclude(Exists(model.objects.filter(platform=OuterRef("platform"), channel=OuterRef("key"))))
    for relation in Channel._meta.related_objects:
        unused = unused.filter(**{relation.name: None})
    return unused


def _delete_unused_chats() -> int:
    """A thread's name often quotes its first message, and a direct chat's names a person. A channel is kept."""
    named_but_unplaced = Q(parent=None) & ~Q(name="")
    chats = Channel.objects.filter(Q(parent__gt="") | Q(direct=True) | named_but_unplaced)
    unused = unused_chats(chats.filter(due_at=None)).exclude(key__in=DailyUsage.objects.values("channel"))
    if ids := list(unused.values_list("pk", flat=True)[:ROWS_AT_ONCE]):
        with db.transaction():
            unused.filter(pk__in=ids).delete()
    return len(ids)


def _detach_incidents(turns: QuerySet[Turn], deliveries: QuerySet[Delivery], jobs: QuerySet[Job]) -> None:
    """An incident that nobody has handled outlives its turn, message or job, without what it quoted."""
    is_spent = Exists(deliveries.filter(pk=OuterRef("delivery")))
    unhandled = Incident.objects.filter(Q(turn__in=turns) | Q(is_spent) | Q(job__in=jobs), resolved_at=None)
    if unhandled.exists():
        with db.transaction():
            unhandled.update(turn=None, delivery=None, job=None, detail="")


def _spent_deliveries(cutoff: datetime) -> QuerySet[Delivery]:
    """A delivery outlives its turn for as long as its agent would be told of it: until ten newer ones push it out."""
    same = {name: OuterRef(name) for name in ("source", "agent", "platform", "channel", "thread", "conversation")}
    newest = Delivery.objects.filter(**same).exclude(news="").order_by("-pk").values("pk")
    last_told = Subquery(newest[MOST_ITEMS - 1 : MOST_ITEMS])
    old = Delivery.objects.filter(turn=None, created_at__lt=cutoff).exclude(_IN_PROGRESS)
    return old.filter(Q(news="") | Q(pk__lt=last_told))


def _delete(rows: QuerySet[Any], source_field: str, now: datetime) -> int:
    by_source = defaultdict(list)
    for pk, source in rows.values_list("pk", source_field)[:ROWS_AT_ONCE]:
        by_source[source].append(pk)
    for source, ids in by_source.items():
        with ledger.writing(source, now):
            rows.filter(pk__in=ids).delete()  # filtered again, since a turn may have reopened
    return sum(map(len, by_source.values()))
