"""Opens and resolves incidents.

A subject has at most one unresolved incident of each kind. Callers open one at the moment when they find a fault, and
not again for as long as it lasts, so one that a person has marked as handled stays resolved.
"""

from datetime import datetime

from django.db.models import F, QuerySet, Value
from django.db.models.functions import Concat

from lifecycle import db, signals
from lifecycle.core.states import ActivityKind, IncidentKind, Resolution
from lifecycle.core.text import one_line
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Delivery, Incident, Job, Turn
from lifecycle.models.incidents import UNRESOLVED

# What goes before a cause once it has ended, for the incidents that remain.
AFTER = "after "

# For the other kinds, the code that finds the fault adds a more detailed item to the feed.
_ANNOUNCED_HERE = {
    IncidentKind.TURN_APPROVAL,
    IncidentKind.DELIVERY_DELAYED,
    IncidentKind.BOT_REFUSED,
    IncidentKind.NARRATION_FAILING,
    IncidentKind.SPEND_HIGH,
}


def open_incident(
    ledger: Ledger,
    kind: IncidentKind,
    subject: str,
    headline: str,
    detail: str = "",
    *,
    advice: str = "",
    cause: str = "",
    reason: str = "",
    occurrences: int | None = None,
    since: datetime | None = None,
    turn: Turn | None = None,
    delivery: Delivery | None = None,
    job: Job | None = None,
    once: bool = False,
) -> None:
    """Open an incident, or bring the subject's unresolved one of this kind up to date.

    `headline` must quote no chat. Without a `cause`, it is grouped with no other. With `once`, nothing happens if the
    subject has ever had one of this kind, as for a budget that stays passed.
    """
    cause = cause or f"{kind} {subject}"
    if once and Incident.objects.filter(cause=cause, kind=kind, subject=subject).exists():
        return
    if delivery:
        delivery.has_incidents = True
    values = {"headline": headline, "detail": one_line(detail, 300), "advice": advice, "cause": cause, "reason": reason}
    rows = {"turn": turn, "delivery": delivery, "job": job}
    first = {"source_id": ledger.source_id, "opened_at": since or ledger.now, "occurrences": occurrences or 1}
    incident, is_new = Incident.objects.get_or_create(
        kind=kind, subject=subject, resolved_at=None, defaults=values | rows | first
    )
    ledger.change.incidents = True
    if not is_new:
        again = {"occurrences": occurrences or F("occurrences") + 1, "recurred_at": ledger.now} if job else {}
        amend(ledger, Incident.objects.filter(pk=incident.pk), **values, **rows, **again)
    elif kind in _ANNOUNCED_HERE and not unresolved(kind=kind, cause=cause).exclude(pk=incident.pk).exists():
        ledger.add_activity(ActivityKind(kind), headline, detail, turn=turn, delivery=delivery, job=job)


def resolve(ledger: Ledger, resolution: Resolution = Resolution.RECOVERED, **conditions: object) -> None:
    """Resolve the incidents that match, such as those of one `kind` and `subject`."""
    amend(ledger, unresolved(**conditions), resolved_at=ledger.now, resolution=resolution)


def amend(ledger: Ledger, incidents: QuerySet[Incident], **values: object) -> None:
    """Set these columns, and have the incidents' alerts planned again."""
    if incidents.update(**values, needs_alerting=True):
        ledger.change.incidents = True


def outage(ledger: Ledger) -> str:
    """The cause of whatever goes wrong because the ledger's source is down."""
    return f"source {ledger.source_id}"


def end_cause(ledger: Ledger, kind: IncidentKind, cause: str, resolution: Resolution = Resolution.RECOVERED) -> None:
    """Resolve a dead source or a refused token. The incidents that it caused stay open, under a new cause."""
    resolve(ledger, resolution, kind=kind, cause=cause)
    amend(ledger, unresolved(cause=cause), cause=Concat(Value(AFTER), F("cause")))


def unresolved(**conditions: object) -> QuerySet[Incident]:
    return Incident.objects.filter(UNRESOLVED, **conditions)


def acknowledge(incidents: QuerySet[Incident], now: datetime) -> None:
    """Record that a person knows of these, which stops their reminders."""
    _update_by_hand(incidents.filter(acknowledged_at=None), acknowledged_at=now)


def mark_handled(incidents: QuerySet[Incident], now: datetime) -> None:
    _update_by_hand(incidents, resolved_at=now, resolution=Resolution.HANDLED)


def _update_by_hand(incidents: QuerySet[Incident], **values: object) -> None:
    incidents = incidents.filter(UNRESOLVED)
    for source_id in set(incidents.values_list("source", flat=True)):
        with db.transaction(f"source {source_id}"):
            incidents.filter(source=source_id).update(**values, needs_alerting=True)
            signals.announce(signals.Change(incidents=True))
