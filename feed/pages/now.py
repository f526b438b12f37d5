"""What needs attention, what is running, and what has just happened."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q
from django.urls import reverse

from feed.access import Viewer
from feed.pages import jobs, marks, rows
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from feed.paging import newest
from lifecycle.core.delivery import LOST
from lifecycle.core.states import WORKING, DeliveryKind, JobState, TurnState
from lifecycle.core.text import one_line
from lifecycle.models import Activity, Source

RECENT = timedelta(hours=24)
MOST_OPEN, MOST_TROUBLED, MOST_OTHER, MOST_ACTIVITY = 20, 5, 5, 14


@dataclass(frozen=True, slots=True)
class Alert:
    """Trouble that is no turn's."""

    title: str
    detail: str
    url: str = ""
    work: marks.Mark | None = None
    reply: marks.Mark | None = None
    at: datetime | None = None


def load(visit: Visit) -> Context:
    viewer, since = visit.viewer, visit.now - RECENT
    turns = viewer.turns()
    working, stuck = turns.filter(state__in=WORKING), turns.filter(state=TurnState.TIMEOUT)
    failed = turns.filter(state__in=(TurnState.ERROR, TurnState.UNDELIVERED), opened_at__gte=since)
    counts = {
        "working": working.count(),
        "stuck": stuck.count(),
        "failed": turns.filter(state=TurnState.ERROR, opened_at__gte=since).count(),
        "undelivered": turns.filter(state=TurnState.UNDELIVERED, opened_at__gte=since).count(),
        "answered": turns.filter(state=TurnState.RESPONDED, opened_at__gte=since).count(),
    }
    troubled = [*newest(stuck, MOST_TROUBLED), *newest(failed, MOST_TROUBLED)]
    running = newest(working, MOST_OPEN)
    explained = rows.explained_rows([*troubled, *running])
    sources = list(viewer.sources().order_by("name"))
    activity = list(viewer.activity().order_by("-pk")[:MOST_ACTIVITY])
    return {
        "counts": counts,
        "outages": [_outage(source) for source in sources if source.down_since],
        "troubled": explained[: len(troubled)],
        "more_troubled": counts["stuck"] + counts["failed"] + counts["undelivered"] - len(troubled),
        "alerts": [*_job_alerts(viewer), *_lost_messages(viewer, since)],
        "running": explained[len(troubled) :],
        "more_running": counts["working"] - len(running),
        "sources": [(source, marks.HEALTH[source.health]) for source in sources],
        "activity": [(item, marks.of_activity(item.kind, warning=item.is_warning), _link(item)) for item in activity],
        "is_new": not (sources or activity or explained or any(counts.values())),
    }


def _outage(source: Source) -> Alert:
    detail = "It has stopped sending heartbeats. Nobody who asks it gets an answer."
    return Alert(f"{source.name} is down", detail, work=marks.HEALTH["down"], at=source.down_since)


def _job_alerts(viewer: Viewer) -> list[Alert]:
    details: dict[str, str] = {
        JobState.FAILED: "The last run of this job failed.",
        JobState.MISSED: "This job did not start when it was due.",
    }
    return [
        Alert(job.name, details[job.state], jobs.link(job.pk), marks.RUNS[job.state])
        for job in jobs.in_trouble(viewer).order_by("name")[:MOST_OTHER]
    ]


def _lost_messages(viewer: Viewer, since: datetime) -> list[Alert]:
    """Those sent unasked, and activity posts. No turn's state speaks for them."""
    unowned = viewer.deliveries().filter(Q(proactive=True) | Q(turn=None), phase__in=LOST, created_at__gte=since)
    lost = newest(unowned.filter(kind__in=DeliveryKind), MOST_OTHER)  # naming the kinds lets an index find them
    names = Names(lost)
    return [
        Alert(
            f"A message to {names.of(delivery)}: {one_line(delivery.text, 120)}",
            one_line(delivery.reason, 300),
            reverse("delivery", args=[delivery.pk]),
            reply=marks.DELIVERIES[delivery.state],
            at=delivery.created_at,
        )
        for delivery in lost
    ]


def _link(item: Activity) -> str:
    if item.turn_id:
        return reverse("turn", args=[item.turn_id])
    return jobs.link(item.job_id) if item.job_id else ""
