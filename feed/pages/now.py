"""What needs attention, what is running, and what has just happened."""

from datetime import timedelta

from django.urls import reverse

from feed.pages import incidents, jobs, marks, rows
from feed.pages.page import Context, Visit
from feed.paging import newest
from lifecycle.core.states import WORKING, TurnState
from lifecycle.models import Activity

RECENT = timedelta(hours=24)
MOST_OPEN, MOST_ACTIVITY = 20, 14


def load(visit: Visit) -> Context:
    viewer, since = visit.viewer, visit.now - RECENT
    turns = viewer.turns()
    working, stuck = turns.filter(state__in=WORKING), turns.filter(state=TurnState.TIMEOUT)
    counts = {
        "working": working.count(),
        "stuck": stuck.count(),
        "failed": turns.filter(state=TurnState.ERROR, closed_at__gte=since).count(),
        "undelivered": turns.filter(state=TurnState.UNDELIVERED, closed_at__gte=since).count(),
        "answered": turns.filter(state=TurnState.RESPONDED, opened_at__gte=since).count(),
    }
    tallies = incidents.tallies(viewer)
    shown = list(tallies[: incidents.CAUSES_SHOWN])
    running = newest(working, MOST_OPEN)
    sources = list(viewer.sources().order_by("name"))
    activity = list(viewer.activity().order_by("-pk")[:MOST_ACTIVITY])
    return {
        "counts": counts,
        "causes": incidents.causes(viewer, shown),
        "more_causes": tallies.count() - len(shown) if len(shown) == incidents.CAUSES_SHOWN else 0,
        "running": rows.explained_rows(running),
        "more_running": counts["working"] - len(running),
        "sources": [(source, marks.HEALTH[source.health]) for source in sources],
        "activity": [(item, marks.of_activity(item.kind, warning=item.is_warning), _link(item)) for item in activity],
        "is_new": not (sources or activity or shown or any(counts.values())),
    }


def _link(item: Activity) -> str:
    if item.turn_id:
        return reverse("turn", args=[item.turn_id])
    return jobs.link(item.job_id) if item.job_id else ""
