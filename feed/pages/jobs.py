"""The Jobs page."""

from dataclasses import dataclass
from datetime import datetime

from django.core.paginator import Paginator
from django.db.models import Case, Q, QuerySet, When
from django.db.models.functions import Lower
from django.urls import reverse

from feed.access import Viewer
from feed.pages import marks, rows
from feed.pages.page import Context, Visit
from lifecycle.core.states import JobState
from lifecycle.models import Incident, Job, JobRun
from lifecycle.models.incidents import UNRESOLVED
from lifecycle.models.jobs import latest_runs, with_state

JOBS_SHOWN = 30
RUNS_SHOWN = 24


@dataclass(frozen=True, slots=True)
class JobRow:
    job: Job
    work: marks.Mark
    reply: marks.Mark | None
    last: JobRun | None
    runs: list[tuple[marks.Mark, datetime]]


def load(visit: Visit) -> Context:
    """One page of jobs, those in trouble first and then by name."""
    trouble_first = Case(When(pk__in=in_trouble(visit.viewer).values("pk"), then=0), default=1)
    ids = list(visit.viewer.jobs().order_by(trouble_first, Lower("name"), "pk").values_list("pk", flat=True))
    page = Paginator(ids, JOBS_SHOWN).get_page(rows.whole_number(visit.query, "page"))
    found = Job.objects.select_related("source").in_bulk(page.object_list)
    jobs = [found[pk] for pk in page if pk in found]
    runs = latest_runs(jobs, RUNS_SHOWN)
    return {"pages": page, "rows": [_row(job, runs[job.pk]) for job in jobs]}


def in_trouble(viewer: Viewer) -> QuerySet[Job]:
    """The jobs that have an unresolved incident, and those not paused whose latest run failed or was missed."""
    went_wrong = Q(enabled=True, state__in=(JobState.FAILED, JobState.MISSED))
    has_incident = Q(pk__in=Incident.objects.filter(UNRESOLVED, job__isnull=False).values("job"))
    return with_state(viewer.jobs()).filter(went_wrong | has_incident)


def link(job_id: int) -> str:
    return reverse("job", args=[job_id])


def _row(job: Job, runs: list[JobRun]) -> JobRow:
    last = runs[0] if runs else None
    reply = marks.DELIVERIES.get(last.delivery) if last else None
    strip = [(marks.of_run(run), run.at) for run in reversed(runs)]
    return JobRow(job, marks.of_job(job, last), reply, last, strip)
