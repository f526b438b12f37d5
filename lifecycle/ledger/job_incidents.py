"""Keeps a job's incidents in step with its runs."""

from itertools import takewhile

from lifecycle.core.states import IncidentKind, JobState, Resolution
from lifecycle.ledger import incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Job, JobRun
from lifecycle.models.jobs import MOST_FAILURES_COUNTED

_KINDS: dict[str, IncidentKind] = {JobState.FAILED: IncidentKind.JOB_FAILED, JobState.MISSED: IncidentKind.JOB_MISSED}


def review(ledger: Ledger, job: Job, *, went_wrong: bool) -> None:
    """Open and resolve the job's incidents.

    `went_wrong` says that its latest run has just failed or been missed. That opens an incident even if the last was
    handled.
    """
    known = set(incidents.unresolved(subject=_subject(job), kind__in=_KINDS.values()).values_list("kind", flat=True))
    if not (went_wrong or known):
        return
    if job.removed or (not job.enabled and not went_wrong):
        incidents.resolve(ledger, Resolution.HANDLED, subject=_subject(job), kind__in=known)
        return
    runs = list(job.runs.all()[: MOST_FAILURES_COUNTED + 1])
    ended = [run for run in runs if run.state != JobState.RUNNING]
    bad = list(takewhile(lambda run: run.state != JobState.OK, ended))
    kind = _KINDS[bad[0].state] if bad else None
    if kind == IncidentKind.JOB_MISSED and runs[0].state == JobState.RUNNING:
        kind = None  # it has started after all
    if over := known - {kind}:
        resolution = Resolution.SUPERSEDED if kind else Resolution.RECOVERED
        incidents.resolve(ledger, resolution, subject=_subject(job), kind__in=over)
    if kind and (went_wrong or kind not in known):
        _open(ledger, job, kind, bad)
    elif kind:  # a late report can change the count, or give the cause of a run that we gave up on
        current = {"occurrences": len(bad), "detail": incidents.shorten(bad[0].summary)}
        incidents.amend(ledger, incidents.unresolved(subject=_subject(job), kind=kind).exclude(**current), **current)


def message_lost(ledger: Ledger, job: Job, run: JobRun, previous: JobRun | None) -> None:
    """Open an incident for a run's lost message. No later run brings it, so it stays until it is handled."""
    kind = IncidentKind.DELIVERY_FAILED
    headline = f"{job.name} ran, but its message was not delivered."
    incidents.open_incident(ledger, kind, _subject(job), headline, run.delivery_error, job=job)
    if previous and previous.delivery != run.delivery:  # an acknowledgement covers only the losses in a row
        incidents.amend(ledger, incidents.unresolved(kind=kind, subject=_subject(job)), acknowledged_at=None)


def _open(ledger: Ledger, job: Job, kind: IncidentKind, bad: list[JobRun]) -> None:
    has_failed = kind == IncidentKind.JOB_FAILED
    incidents.open_incident(
        ledger,
        kind,
        _subject(job),
        f"{job.name} failed." if has_failed else f"{job.name} did not start when it was due.",
        bad[0].summary,
        cause=incidents.outage(ledger) if ledger.source.down_since else _subject(job),
        occurrences=len(bad),
        job=job,
    )


def _subject(job: Job) -> str:
    return f"job {job.pk}"
