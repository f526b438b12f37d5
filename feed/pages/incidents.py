"""Incidents as the dashboard shows them: one entry for each cause, with whom it concerns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Case, Count, F, Max, Min, Q, QuerySet, When, Window
from django.db.models.functions import RowNumber
from django.http import Http404
from django.urls import reverse

from feed.access import Viewer
from feed.incidents import CUT_OFF, ROOT_CAUSES, advice, urgency
from feed.pages import jobs, marks, rows, stalls
from feed.pages.names import Names
from feed.pages.page import Context, Visit
from feed.paging import newest
from lifecycle.core.delivery import LOST
from lifecycle.core.states import IncidentKind, JobState, Resolution
from lifecycle.core.text import one_line
from lifecycle.models import Incident, Job, JobRun, Turn
from lifecycle.models.incidents import UNRESOLVED
from lifecycle.models.jobs import latest_runs

CAUSES_SHOWN = 20
# How many of a cause's members an entry shows, folded and unfolded. The incident's own page lists them all.
MEMBERS_IN_VIEW, MEMBERS_LISTED = 3, 12
RESOLVED_SHOWN = 20

_URGENCY = Case(*(When(kind=kind, then=urgency(kind)) for kind in IncidentKind))
_ENDINGS: dict[str, marks.Mark] = {
    Resolution.RECOVERED: marks.Mark("Recovered", "good", "check"),
    Resolution.HANDLED: marks.Mark("Handled", "idle", "check"),
    Resolution.SUPERSEDED: marks.Mark("Got worse", "idle", "dash"),
}


@dataclass(frozen=True, slots=True)
class Member:
    """A request, a message or a job that an incident concerns."""

    title: str
    url: str
    detail: str = ""
    about: Sequence[str] = ()
    work: marks.Mark | None = None
    reply: marks.Mark | None = None
    silence: str = ""  # how long its turn has been quiet


@dataclass(frozen=True, slots=True)
class Cause:
    lead: Incident  # of its most urgent kind. The entry has its headline and its advice.
    newest: int  # buttons act on the incidents up to this one, and not on any that open after the page was made
    since: datetime
    total: int
    is_acknowledged: bool
    can_retry: bool
    detail: str
    members: list[Member]
    unlisted: int  # further incidents
    unlisted_turns: int  # further requests that a dead source has left open

    @property
    def advice(self) -> str:
        return advice(self.lead)

    @property
    def mark(self) -> marks.Mark:
        return marks.of_activity(self.lead.kind, warning=True)

    @property
    def can_retire(self) -> bool:
        return self.lead.kind == IncidentKind.SOURCE_DOWN

    @property
    def in_view(self) -> list[Member]:
        return self.members[:MEMBERS_IN_VIEW]

    @property
    def folded(self) -> list[Member]:
        return self.members[MEMBERS_IN_VIEW:]


def load(visit: Visit) -> Context:
    """The Incidents page: every unresolved cause, and below them what is over."""
    viewer = visit.viewer
    page = Paginator(tallies(viewer), CAUSES_SHOWN).get_page(rows.whole_number(visit.query, "page"))
    past = rows.page_of(viewer.incidents().exclude(UNRESOLVED), visit.query, RESOLVED_SHOWN)
    ended = [(incident, _ENDINGS[incident.resolution]) for incident in past.rows]
    return {"pages": page, "causes": causes(viewer, list(page)), "slice": past, "ended": ended}


def load_one(visit: Visit, incident_id: int) -> Context:
    """One incident's page, with every unresolved one that shares its cause."""
    viewer = visit.viewer
    if not (found := viewer.without_hidden_turns(_with_rows(viewer.incidents().filter(pk=incident_id)))):
        raise Http404
    incident = found[0]
    context: Context = {"incident": incident, "ending": _ENDINGS.get(incident.resolution)}
    if incident.resolved_at:
        context["own"] = list(_members(found, [])[0].values())
    if tally := list(tallies(viewer).filter(cause=incident.cause)):
        page = rows.page_of(_with_rows(viewer.incidents().filter(UNRESOLVED, cause=incident.cause)), visit.query)
        listed = _with_rows(Incident.objects.filter(pk__in=[row.pk for row in page.rows])).order_by("-pk")
        context |= {"causes": causes(viewer, tally, list(listed)), "slice": page}
    return context


def tallies(viewer: Viewer) -> QuerySet[Any]:
    """A row for each cause of unresolved incidents: the unacknowledged first, and then the most urgent."""
    grouped = viewer.incidents().filter(UNRESOLVED).values("cause")
    return grouped.annotate(
        newest=Max("pk"),
        since=Min("opened_at"),
        total=Count("pk"),
        acknowledged=Min(Case(When(acknowledged_at=None, then=0), default=1)),
        retriable=Count("pk", filter=Q(delivery__phase__in=LOST) & ~Q(delivery__platform="")),
        urgency=Min(_URGENCY),
    ).order_by("acknowledged", "urgency", "-newest")


def causes(viewer: Viewer, tallied: Sequence[dict[str, Any]], listed: Sequence[Incident] = ()) -> list[Cause]:
    """Make an entry of each row of `tallies`. Its members are those in `listed`, or by default its first few."""
    if not tallied:
        return []
    first = _first_of_each(viewer, [tally["cause"] for tally in tallied])
    listed = viewer.without_hidden_turns(listed) or first
    dead = [incident.source_id for incident in first if incident.kind == IncidentKind.SOURCE_DOWN]
    waiting = viewer.turns().filter(CUT_OFF)
    waiting = waiting.exclude(
        pk__in=Incident.objects.filter(UNRESOLVED, kind=IncidentKind.TURN_TIMEOUT, turn__isnull=False).values("turn")
    )
    cut_off = [turn for source in dead for turn in newest(waiting.filter(source=source), MEMBERS_LISTED)]
    of_incidents, of_sources = _members(listed, cut_off)
    found = []
    for tally in tallied:
        if not (own := [incident for incident in first if incident.cause == tally["cause"]]):
            continue  # it was resolved just now
        lead = min(own, key=lambda incident: (urgency(incident.kind), incident.pk))
        shown = [incident for incident in listed if incident.cause == tally["cause"]]
        members, unlisted_turns = [of_incidents[each.pk] for each in shown if each.pk in of_incidents], 0
        if lead.kind == IncidentKind.SOURCE_DOWN:
            members += of_sources[lead.source_id]
            unlisted_turns = waiting.filter(source=lead.source_id).count() - len(of_sources[lead.source_id])
        found.append(
            Cause(
                lead=lead,
                newest=tally["newest"],
                since=lead.opened_at if lead.kind in ROOT_CAUSES else tally["since"],
                total=tally["total"],
                is_acknowledged=bool(tally["acknowledged"]),
                can_retry=tally["retriable"] > 0,
                detail="" if lead.pk in of_incidents else lead.detail,
                members=members,
                unlisted=tally["total"] - len(shown),
                unlisted_turns=unlisted_turns,
            )
        )
    return found


def _first_of_each(viewer: Viewer, names: list[str]) -> list[Incident]:
    place = Window(RowNumber(), partition_by="cause", order_by=[_URGENCY.asc(), F("pk").desc()])
    ranked = viewer.incidents().filter(UNRESOLVED, cause__in=names).annotate(place=place)
    ids = list(ranked.filter(place__lte=MEMBERS_LISTED).values_list("pk", flat=True))
    return viewer.without_hidden_turns(_with_rows(Incident.objects.filter(pk__in=ids)).order_by("-pk"))


def _with_rows(incidents: QuerySet[Incident]) -> QuerySet[Incident]:
    return incidents.select_related("turn", "delivery", "job")


def _members(
    incidents: Sequence[Incident], cut_off: Sequence[Turn]
) -> tuple[dict[int, Member], defaultdict[int | None, list[Member]]]:
    """What each incident concerns, by its id, and the turns that are `cut_off`, by their source's."""
    turns = {turn.pk: turn for turn in [*(each.turn for each in incidents if each.turn), *cut_off]}
    turn_rows = {row.turn.pk: row for row in rows.turn_rows(list(turns.values()))}
    silences = stalls.describe(turns.values())
    names = Names(incident.delivery for incident in incidents if incident.delivery)
    runs = latest_runs([incident.job for incident in incidents if incident.job], 2)

    def of_turn(turn_id: int, detail: str = "", reply: marks.Mark | None = None) -> Member:
        row = turn_rows[turn_id]
        about = [part for part in (row.turn.sender_name, row.where, row.turn.agent) if part]
        url = reverse("turn", args=[turn_id])
        return Member(row.title, url, detail, about, row.work, reply or row.reply, silences.get(turn_id, ""))

    of_incidents, of_sources = {}, defaultdict[int | None, list[Member]](list)
    for incident in incidents:
        delivery, job = incident.delivery, incident.job
        reply = marks.DELIVERIES[delivery.state] if delivery else None
        if delivery and (delivery.proactive or not incident.turn_id):
            title = f"A message to {names.of(delivery)}: {one_line(delivery.text, 120)}"
            url = reverse("delivery", args=[delivery.pk])
            of_incidents[incident.pk] = Member(title, url, incident.detail, reply=reply)
        elif incident.turn_id:
            of_incidents[incident.pk] = of_turn(incident.turn_id, incident.detail, reply)
        elif job:
            about = [job.name]
            if incident.occurrences > 1:
                about.append(f"{incident.occurrences:,} runs went wrong")
            title, url = _job_link(incident, job, runs[job.pk])
            of_incidents[incident.pk] = Member(title, url, incident.detail, about)
    for turn in cut_off:
        of_sources[turn.source_id].append(of_turn(turn.pk))
    return of_incidents, of_sources


def _job_link(incident: Incident, job: Job, latest: list[JobRun]) -> tuple[str, str]:
    """The title and the address of the run that failed, or else of its job."""
    failed = next((run for run in latest if run.state == JobState.FAILED), None)
    if failed and incident.kind == IncidentKind.JOB_FAILED and not incident.resolved_at:
        return "Open the run", reverse("run", args=[job.pk, failed.pk])
    return "Open the job", jobs.link(job.pk)
