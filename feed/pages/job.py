"""One job with its runs, and one run with its timeline."""

from datetime import datetime

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from feed.access import Viewer
from feed.pages import costs, marks, rows, waterfall
from feed.pages.page import Context, Visit
from feed.pages.waterfall import Step
from lifecycle.core.states import JobState
from lifecycle.models import Job, JobRun, RunStep

RUNS_SHOWN = 30
STEPS_SHOWN = 200


def load(visit: Visit, job_id: int) -> Context:
    job = get_object_or_404(_visible(visit.viewer).select_related("source"), pk=job_id)
    skipped = rows.whole_number(visit.query, "from") or 0
    runs = list(job.runs.all()[skipped : skipped + RUNS_SHOWN + 1])
    return {
        "job": job,
        "work": marks.of_job(job, job.runs.first()),
        "runs": [(run, marks.of_run(run), marks.DELIVERIES.get(run.delivery)) for run in runs[:RUNS_SHOWN]],
        "newer": f"?from={max(0, skipped - RUNS_SHOWN)}" if skipped else "",
        "older": f"?from={skipped + RUNS_SHOWN}" if len(runs) > RUNS_SHOWN else "",
    }


def load_run(visit: Visit, job_id: int, run_id: int) -> Context:
    runs = JobRun.objects.filter(job__in=_visible(visit.viewer)).select_related("job__source")
    run = get_object_or_404(runs, job=job_id, pk=run_id)
    total = run.steps.count()
    latest, asked = max(0, total - STEPS_SHOWN), rows.whole_number(visit.query, "from")
    first = latest if asked is None else min(asked, latest)
    steps = [_step(row, run, visit.now) for row in run.steps.order_by("at", "pk")[first : first + STEPS_SHOWN]]
    began = [Step("Started", "ring", "idle", run.at, run.at)] if steps and run.started_at and not first else []
    return {
        "job": run.job,
        "run": run,
        "work": marks.of_run(run),
        "reply": marks.DELIVERIES.get(run.delivery, marks.NO_MESSAGE),
        "waterfall": waterfall.draw([*began, *steps], run.at, visit.now),
        "window": {"first": first + 1, "last": first + len(steps), "total": total},
        "earlier": f"?from={max(0, first - STEPS_SHOWN)}" if first else "",
        "later": f"?from={first + STEPS_SHOWN}" if first < latest else "",
        "shares": costs.of_calls(
            run.model_calls.all(), lambda keys: dict(run.steps.filter(key__in=keys).values_list("key", "line"))
        ),
    }


def _visible(viewer: Viewer) -> QuerySet[Job]:
    """With those that were removed, since the feed still links to their runs."""
    return Job.objects.all() if viewer.sees_all else Job.objects.none()


def _step(row: RunStep, run: JobRun, now: datetime) -> Step:
    end = max(row.ended_at, row.at) if row.ended_at else None
    if row.kind == "subagent":
        step = Step(f"Sub-agent: {row.line}", "branch", "good" if end else "busy", row.at, end, row.subagent, row.key)
    else:
        step = Step(row.line, "tool", "busy", row.at, end, row.subagent)
    if row.ok is False:
        step.fail(row.detail)
    elif end is None and run.state == JobState.RUNNING:
        step.running_since = min(row.at, now)
    return step
