"""Keeps a job's incidents in step with its runs."""

from datetime import datetime
from itertools import takewhile

from django.db.models import Q

from lifecycle.core.states import IncidentKind, JobState, Resolution
from lifecycle.ledger import incidents
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Incident, Job, JobRun
from lifecycle.models.jobs import MOST_FAILURES_COUNTED, judged_runs

_KINDS: dict[str, IncidentKind] = {JobState.FAILED: IncidentKind.JOB_FAILED, JobState.MISSED: IncidentKind.JOB_MISSED}


def review(ledger: Ledger, job: Job) -> None:
    """Open and resolve the job's incidents. Once one has been handled, only a later run opens another."""
    known = set(incidents.unresolved(subject=_subject(job), kind__in=_KINDS.values()).values_list("kind", flat=True))
    bad = _bad_runs(job)
    is_news = _take_news(job, bad)
    if job.removed or not (job.enabled or is_news):
        incidents.resolve(ledger, Resolution.HANDLED, subject=_subject(job), kind__in=known)
        return
    kind = _trouble(job, bad, known, is_news=is_news)
    if over := known - {kind}:
        resolution = Resolution.SUPERSEDED if kind else Resolution.RECOVERED
        incidents.resolve(ledger, resolution, subject=_subject(job), kind__in=over)
    if kind and (is_news or kind not in known):
        _open(ledger, job, kind, bad)
    elif kind and bad:  # a late report can change the count
        miscounted = incidents.unresolved(subject=_subject(job), kind=kind).exclude(occurrences=len(bad))
        incidents.amend(ledger, miscounted, occurrences=len(bad))


def message_lost(ledger: Ledger, job: Job, run: JobRun, previous: JobRun | None) -> None:
    """Open an incident for a run's lost message. No later run brings it, so it stays until it is handled."""
    kind = IncidentKind.DELIVERY_FAILED
    headline = f"{job.name} ran, but its message was not delivered."
    incidents.open_incident(ledger, kind, _subject(job), headline, run.delivery_error, job=job)
    if previous and previous.delivery != run.delivery:  # an acknowledgement covers only the losses in a row
        incidents.amend(ledger, incidents.unresolved(kind=kind, subject=_subject(job)), acknowledged_at=None)


def _bad_runs(job: Job) -> list[JobRun]:
    """The failures since the last success, and the misses since that or the last skipped run. The newest first."""
    latest = judged_runs(job).first()
    if latest is None or latest.state == JobState.OK:
        return []
    bad = list(takewhile(lambda run: run.state != JobState.OK, judged_runs(job)[:MOST_FAILURES_COUNTED]))
    skipped = job.runs.filter(state=JobState.SKIPPED, at__gte=bad[-1].at).first()
    return [run for run in bad if run.state == JobState.FAILED or skipped is None or run.at > skipped.at]


def _take_news(job: Job, bad: list[JobRun]) -> bool:
    """Whether a run has just gone wrong. The late report of one that ended before the latest is no news."""
    unseen = [run for run in bad if not run.has_incident]
    if not any(_end_of(run) >= _end_of(bad[0]) for run in unseen):
        return False
    job.runs.filter(pk__in=[run.pk for run in unseen]).update(has_incident=True)
    return True


def _trouble(job: Job, bad: list[JobRun], known: set[str], *, is_news: bool) -> IncidentKind | None:
    """The kind of incident that the job should have now."""
    if not bad:
        # Retention can delete a failed run that only skipped ones have followed, which is no recovery.
        is_unproven = IncidentKind.JOB_FAILED in known and not judged_runs(job).exists()
        return IncidentKind.JOB_FAILED if is_unproven else None
    kind = _KINDS[bad[0].state]
    if kind == IncidentKind.JOB_MISSED and job.runs.first() != bad[0]:
        return None  # it has started after all
    if is_news or kind in known:
        return kind
    # A miss supersedes the failure before it, which comes back if the miss is withdrawn or a run is skipped.
    if kind == IncidentKind.JOB_FAILED and _failure_was_superseded(job):
        return kind
    return None  # a person has handled it


def _end_of(run: JobRun) -> datetime:
    return run.finished_at or run.at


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


def _failure_was_superseded(job: Job) -> bool:
    """Whether a miss took the place of the job's last failure, and nobody has handled a miss since."""
    relevant = Q(kind=IncidentKind.JOB_FAILED) | Q(kind=IncidentKind.JOB_MISSED, resolution=Resolution.HANDLED)
    last = Incident.objects.filter(relevant, job=job).order_by("pk").last()
    return last is not None and last.resolution == Resolution.SUPERSEDED


def _subject(job: Job) -> str:
    return f"job {job.pk}"
