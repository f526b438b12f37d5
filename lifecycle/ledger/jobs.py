"""Scheduled jobs. We work out the due times ourselves, so a run that never starts is noticed."""

from datetime import datetime, timedelta

from lifecycle.core import events
from lifecycle.core.states import ActivityKind, JobState
from lifecycle.ledger.book import Book
from lifecycle.models import Job, JobRun

# A scheduler skips the runs that fall due while one is still going.
LONG_RUN = timedelta(minutes=30)
_EARLY_START = timedelta(seconds=30)
_LATE_START_REPORT = timedelta(seconds=2)


def record(book: Book, event: events.JobEvent) -> None:
    job, _ = Job.objects.get_or_create(source_id=book.source_id, key=event.job, defaults={"name": event.job})
    at = event.at or book.now
    if isinstance(event, events.JobStarted):
        _start(book, job, at, slack=timedelta(0) if event.at else _LATE_START_REPORT)
    elif isinstance(event, events.JobFinished):
        _finish(book, job, event, at)
    elif job.defined_at is None or at >= job.defined_at:
        job.defined_at = at
        _define(book, job, event)
    job.save()


def miss(book: Book, job: Job) -> None:
    """One incident, however many runs go by."""
    if job.state != JobState.MISSED:
        JobRun.objects.create(job=job, state=JobState.MISSED, at=job.next_due or book.now)
        book.note(ActivityKind.JOB_MISSED, f"{job.name} did not start when it was due", job=job)
    job.state, job.recovering = JobState.MISSED, True
    _expect_run(job, book.now)
    job.save()


def _define(book: Book, job: Job, event: events.JobEvent) -> None:
    before = job.schedule, job.enabled, job.removed
    job.removed = not isinstance(event, events.JobScheduled)
    if isinstance(event, events.JobScheduled):
        job.name, job.grace, job.enabled = event.name or job.key, event.grace, event.enabled
        job.cron, job.tz, job.every, job.anchor = event.cron, event.schedule.tz, event.every, event.anchor
    # Agents announce their jobs again at every start, which must not hide a run that they missed.
    if (job.schedule, job.enabled, job.removed) != before:
        _expect_run(job, book.now)
        if job.state == JobState.MISSED and job.next_due is None:
            job.state = JobState.OK
    elif job.next_due and job.state != JobState.RUNNING:
        job.due_at = job.next_due + timedelta(seconds=job.grace)


def _start(book: Book, job: Job, at: datetime, slack: timedelta) -> None:
    ended = job.runs.filter(started_at=None, finished_at__gte=at - slack).order_by("at").first()
    if ended and ended.finished_at:
        ended.at = ended.started_at = min(at, ended.finished_at)
        ended.save()
        return
    job.runs.filter(state=JobState.RUNNING, at__lt=at - LONG_RUN).update(
        state=JobState.FAILED, summary="It never reported its end."
    )
    is_newest = not job.runs.filter(at__gt=at).exclude(state=JobState.MISSED).exists()
    JobRun.objects.create(job=job, state=JobState.RUNNING, at=at, started_at=at)
    book.note(ActivityKind.JOB_STARTED, f"{job.name} started", job=job)
    if is_newest:
        job.state = JobState.RUNNING
        _count_as_run(job, at, book.now)
        job.due_at = job.due_at and max(job.due_at, book.now + LONG_RUN)


def _finish(book: Book, job: Job, event: events.JobFinished, at: datetime) -> None:
    run = job.runs.filter(state=JobState.RUNNING, at__lte=at).order_by("at").last() or JobRun(job=job, at=at)
    run.state, run.finished_at, run.summary = JobState.OK if event.ok else JobState.FAILED, at, event.summary
    run.delivery = "unknown" if event.delivery == "delivered" and not event.message else event.delivery
    run.save()
    if not event.ok:
        book.note(ActivityKind.JOB_FAILED, f"{job.name} failed", event.summary, job=job)
    else:
        how = "recovered" if job.recovering else "finished"
        lost = ", but its message was not delivered" if run.delivery == "failed" else ""
        book.note(ActivityKind.JOB_FINISHED, f"{job.name} {how}{lost}", event.summary, job=job)
    if not job.runs.filter(at__gt=at).exclude(state=JobState.MISSED).exists():
        job.state, job.recovering = run.state, not event.ok
        if run.started_at is None or (job.next_due and job.next_due <= book.now):
            _count_as_run(job, at, book.now)
        job.due_at = job.next_due and job.next_due + timedelta(seconds=job.grace)


def _count_as_run(job: Job, at: datetime, now: datetime) -> None:
    """The sender's clock may be ahead of ours, so a start just before the due time is that run."""
    follows_the_clock = job.cron or job.anchor
    early = min(_EARLY_START, timedelta(seconds=job.every / 2)) if job.every else _EARLY_START
    if follows_the_clock and job.next_due and now < job.next_due <= at + early:
        now = job.next_due
    _expect_run(job, now)


def _expect_run(job: Job, after: datetime) -> None:
    job.next_due = job.schedule.next_after(after) if job.enabled and not job.removed else None
    job.due_at = job.next_due and job.next_due + timedelta(seconds=job.grace)
