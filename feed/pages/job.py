"""One job with its runs, and one run with its timeline."""

from datetime import datetime

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from feed.access import Viewer
from feed.pages import clocks, costs, marks, parts, rows, waterfall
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
        "runs": [(run, marks.of_run(run), marks.DELIVERIES.get(run.delivery), _took(run)) for run in runs[:RUNS_SHOWN]],
        "newer": f"?from={max(0, skipped - RUNS_SHOWN)}" if skipped else "",
        "older": f"?from={skipped + RUNS_SHOWN}" if len(runs) > RUNS_SHOWN else "",
    }


def load_run(visit: Visit, job_id: int, run_id: int) -> Context:
    runs = JobRun.objects.filter(job__in=_visible(visit.viewer)).select_related("job__source")
    run = get_object_or_404(runs, job=job_id, pk=run_id)
    window = rows.window_of(run.steps.count(), visit.query, STEPS_SHOWN)
    steps = [_step(row, run, visit.now) for row in run.steps.order_by("at", "pk")[window.start : window.end]]
    began = [Step("Started", "ring", "idle", run.at, run.at)] if steps and run.started_at and not window.start else []
    return {
        "job": run.job,
        "run": run,
        "work": marks.of_run(run),
        "reply": marks.DELIVERIES.get(run.delivery, marks.NO_MESSAGE),
        "waterfall": waterfall.draw([*began, *steps], run.at, visit.now),
        "window": window,
        "took": _took(run),
        "shares": costs.of_calls(
            run.model_calls.all(), lambda keys: dict(run.steps.filter(key__in=keys).values_list("key", "line"))
        ),
    }


def _visible(viewer: Viewer) -> QuerySet[Job]:
    """Removed jobs are included, since the feed still links to their runs."""
    return Job.objects.all() if viewer.sees_all else Job.objects.none()


def _took(run: JobRun) -> str:
    """Its length, or a running clock. Empty if its start or its end was never reported."""
    if run.state == JobState.RUNNING:
        return parts.when(min(run.at, run.start_heard or run.at), "elapsed")
    return parts.took(run.started_at, run.finished_at) if run.started_at and run.finished_at else ""


def _step(row: RunStep, run: JobRun, now: datetime) -> Step:
    end = max(row.ended_at, row.at) if row.ended_at else None
    if row.kind == "subagent":
        step = Step(f"Sub-agent: {row.line}", "branch", "good" if end else "busy", row.at, end, row.subagent, row.key)
    else:
        step = Step(row.line, "tool", "busy", row.at, end, row.subagent)
    if row.ok is False:
        step.fail(row.detail)
    elif end is None and run.state == JobState.RUNNING:
        step.running_since = clocks.in_run(run, row.at, now)
    return step
