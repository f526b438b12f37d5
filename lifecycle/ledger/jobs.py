"""Records the runs of scheduled jobs. We work out the due times ourselves, so a run that never starts is noticed.

A due time that passes its grace with no run becomes a `missed` run. A run that passes its deadline with no end becomes
a `failed` one. Both are conclusions from silence, so a late report replaces them. While a job's latest run is going,
nothing is missed, because schedulers skip the runs that fall due meanwhile.

Callers hold the source's lock.
"""

from datetime import datetime, timedelta
from itertools import takewhile

from django.db.models import Min, Q, QuerySet

from lifecycle.core import events
from lifecycle.core.moments import INSTANT
from lifecycle.core.states import ActivityKind, JobState
from lifecycle.core.text import duration
from lifecycle.ledger import budgets, job_incidents, run_steps
from lifecycle.ledger.ledger import Ledger
from lifecycle.models import Job, JobRun
from lifecycle.models.jobs import judged_runs

# A run may take this long, or twice as long as the longest of its job's recent runs, and then the job's grace.
RUN_LIMIT = timedelta(hours=1)
RECENT_RUNS = 10
# Of the misses in a row, only the latest are kept, or a dead job that is due every second would fill the disk.
MISSES_KEPT = 1000
# Time for a source to reconnect and resend what we missed.
CATCH_UP = timedelta(seconds=15)
# After a restart, time for an end that was reported just before it to arrive.
AFTER_RESTART = timedelta(seconds=5)
# Without a time of its own, a start that arrives this soon after an end belongs to that end.
_LATE_START_REPORT = timedelta(seconds=2)
_KILLED = "Its agent restarted before it reported its end."
_FIELDS_OF_END = ("state", "summary", "finished_at", "deadline", "delivery", "delivery_error", "has_incident")


def record(ledger: Ledger, event: events.JobEvent) -> None:
    job = named(ledger, event.job)
    at = event.at or ledger.now
    if isinstance(event, events.JobStarted):
        _start(ledger, job, at, slack=timedelta(0) if event.at else _LATE_START_REPORT)
    elif isinstance(event, events.JobFinished):
        _finish(ledger, job, event, at)
    elif job.defined_at is None or at >= job.defined_at:
        _define(ledger, job, event, at)
    _save(job, ledger.now)
    job_incidents.review(ledger, job)


def review(ledger: Ledger, job: Job) -> None:
    """Act on deadlines that have passed: fail the runs that never ended, and record those that never began."""
    was_running = _is_running(job)
    for run in _open_runs(job).filter(deadline__lte=ledger.now):
        _give_up(ledger, job, run)
    if not was_running:
        _record_misses(ledger, job)
    elif job.next_due and job.next_due <= ledger.now:
        _expect_run(job, ledger.now)
    _save(job, ledger.now)
    job_incidents.review(ledger, job)


def interrupt(ledger: Ledger, booted_by: datetime | None) -> None:
    """The source has restarted, so the runs that began by `booted_by` fail unless their ends arrive at once."""
    deadline = ledger.now + AFTER_RESTART
    for job in Job.objects.filter(source=ledger.source, runs__deadline__gt=deadline).distinct():
        killed = _open_runs(job).filter(at__lte=booted_by) if booted_by else _open_runs(job)
        killed.update(deadline=deadline, summary=_KILLED)
        _save(job, ledger.now)


def suspend(ledger: Ledger) -> None:
    """The source is retired, so none of its jobs has a deadline."""
    Job.objects.filter(source=ledger.source).update(next_due=None, due_at=None)


def resume(ledger: Ledger) -> None:
    for job in Job.objects.filter(source=ledger.source):
        _expect_run(job, ledger.now)
        _save(job, ledger.now)


def excuse_silence(ledger: Ledger) -> None:
    """We could not be reached, so give the source time to resend before a deadline counts."""
    for job in Job.objects.filter(source=ledger.source, due_at__lt=ledger.now + CATCH_UP):
        job.due_at = max(job.due_at or ledger.now, ledger.now + min(CATCH_UP, _grace(job)))
        job.save()


def named(ledger: Ledger, key: str) -> Job:
    """The source's job with this key. It is created if this is its first event."""
    return Job.objects.get_or_create(source=ledger.source, key=key, defaults={"name": key})[0]


def _define(ledger: Ledger, job: Job, event: events.JobEvent, at: datetime) -> None:
    before = job.schedule, job.enabled, job.removed
    job.defined_at, job.removed = at, not isinstance(event, events.JobScheduled)
    if isinstance(event, events.JobScheduled):
        job.name, job.grace, job.enabled = event.name or job.key, event.grace, event.enabled
        job.cron, job.tz, job.every, job.anchor = event.cron, event.schedule.tz, event.every, event.anchor
    # Agents announce their jobs again at every start, which must not hide a run that they missed.
    if (job.schedule, job.enabled, job.removed) != before:
        # If the change was reported late, some of the runs marked as missed since then were no longer due.
        misses = job.runs.filter(state=JobState.MISSED, at__gt=at)
        misses.filter(pk__in=[run.pk for run in misses if _next_due(job, run.at - INSTANT) != run.at]).delete()
        _expect_run(job, ledger.now)


def _start(ledger: Ledger, job: Job, at: datetime, slack: timedelta) -> None:
    if spanning := _reported_runs(job).filter(started_at__lt=at, finished_at__gte=at + slack).first():
        # This run's end came first and went to an earlier start. Swap the starts, and leave the earlier one running.
        at, spanning.at, spanning.started_at = spanning.at, at, at
        spanning.save()
    following = _reported_runs(job).filter(Q(at__gte=at) | Q(at__gte=at - slack, started_at=None)).last()
    if following and following.started_at is None:  # its end arrived first
        following.at = following.started_at = min(at, following.at)
        following.save()
        run_steps.adopt(job, following)
        _withdraw_misses(job, following)
        return
    deadline = ledger.now + _run_limit(job)
    run = job.runs.create(state=JobState.RUNNING, at=at, started_at=at, start_heard=ledger.now, deadline=deadline)
    run_steps.adopt(job, run)
    was_missed = _withdraw_misses(job, run)
    headline = f"{job.name} did start on time, and reported it late" if was_missed else f"{job.name} started"
    ledger.add_activity(ActivityKind.JOB_STARTED, headline, job=job)
    _count_run(job, run, ledger.now, was_missed=was_missed)


def _finish(ledger: Ledger, job: Job, event: events.JobFinished, at: datetime) -> None:
    state = _state_after(event)
    run = _run_ending(job, at, state)
    run.state, run.summary = state, event.summary
    run.finished_at, run.deadline, run.has_incident = at, None, False
    run.delivery = "unknown" if event.delivery == "delivered" and not event.message else event.delivery
    run.delivery_error = event.delivery_error
    run.save()
    if run.started_at is None:
        run_steps.adopt(job, run)
    budgets.check_run(ledger, run)
    was_missed = _withdraw_misses(job, run)
    _announce_end(ledger, job, run)
    if run.started_at is None:
        _count_run(job, run, ledger.now, was_missed=was_missed)
    elif job.next_due and job.next_due <= ledger.now and (job.next_due <= at or not job.schedule.is_fixed):
        _expect_run(job, ledger.now)  # it fell due during this run


def _state_after(event: events.JobFinished) -> JobState:
    if not event.ok:
        return JobState.FAILED
    return JobState.SKIPPED if event.skipped else JobState.OK


def _announce_end(ledger: Ledger, job: Job, run: JobRun) -> None:
    if run.state == JobState.FAILED:
        ledger.add_activity(ActivityKind.JOB_FAILED, f"{job.name} failed", run.summary, job=job)
        return
    others = judged_runs(job).exclude(pk=run.pk)
    previous = others.filter(at__lte=run.at).first()
    if run.state == JobState.SKIPPED:
        how = "skipped its run"
    elif run.every_tool_failed:
        how = "finished with every tool call failing"
    elif previous and previous.state != JobState.OK and not others.filter(at__gt=run.at).exists():
        how = "recovered"
    else:
        how = "finished"
    lost = ", but its message was not delivered" if run.delivery == "failed" else ""
    ledger.add_activity(ActivityKind.JOB_FINISHED, f"{job.name} {how}{lost}", run.summary, job=job)
    if lost:
        job_incidents.message_lost(ledger, job, run, previous)


def _run_ending(job: Job, end: datetime, state: JobState) -> JobRun:
    """The run that an end belongs to: the last to start, even if we gave up on it, or else one that it overlapped."""
    earlier = _reported_runs(job).filter(at__lte=end)
    latest = earlier.first()
    if latest and latest.state == JobState.FAILED and state == JobState.SKIPPED:
        return JobRun(job=job, at=end)  # a skip takes no time, so it is not the end of a run that we gave up on
    if latest and latest.finished_at is None:
        return latest
    if overlapped := _open_runs(job).filter(at__lte=end).first():
        return overlapped
    if latest and latest.finished_at and latest.finished_at > end:
        _pass_end_on(job, latest, latest.finished_at)
        return latest
    # This could be the end of a slow run that we gave up on, or of a new one whose start was lost. We take a success
    # for the first and a failure for the second, so that neither hides a failure.
    previous = earlier[1:2].first()
    if state == JobState.OK and previous and previous.finished_at is None and previous.summary != _KILLED:
        return previous
    return JobRun(job=job, at=end)


def _pass_end_on(job: Job, run: JobRun, end: datetime) -> None:
    """A later run's end came first and went to this run. Give it to the run that started next, or to a new one."""
    later = _open_runs(job).filter(at__gt=run.at, at__lte=end).first() or JobRun(job=job, at=end)
    for field in _FIELDS_OF_END:
        setattr(later, field, getattr(run, field))
    later.save()


def _run_limit(job: Job) -> timedelta:
    recent = job.runs.values_list("started_at", "finished_at")[:RECENT_RUNS]
    lengths = [end - start for start, end in recent if start and end]
    return max(RUN_LIMIT, 2 * max(lengths, default=timedelta(0))) + _grace(job)


def _give_up(ledger: Ledger, job: Job, run: JobRun) -> None:
    run.state, run.deadline = JobState.FAILED, None
    run.summary = run.summary or f"It had not reported its end after {duration(ledger.now - run.at)}."
    run.save()
    if not job.removed:
        ledger.add_activity(ActivityKind.JOB_FAILED, f"{job.name} did not finish", run.summary, job=job)


def _record_misses(ledger: Ledger, job: Job) -> None:
    """Add a missed run for each due time whose grace is over. Only the first in a row is announced."""
    missed, cutoff = [], ledger.now - _grace(job)
    while job.next_due and job.next_due <= cutoff:
        missed.append(JobRun(job=job, state=JobState.MISSED, at=job.next_due))
        _expect_run(job, job.next_due if len(missed) < MISSES_KEPT else cutoff)
    if not missed:
        return
    latest = job.runs.values_list("pk", "state")[:MISSES_KEPT]
    earlier = [pk for pk, _ in takewhile(lambda run: run[1] == JobState.MISSED, latest)]
    if not earlier:
        ledger.add_activity(ActivityKind.JOB_MISSED, f"{job.name} did not start when it was due", job=job)
    job.runs.filter(pk__in=earlier[MISSES_KEPT - len(missed) :]).delete()
    JobRun.objects.bulk_create(missed)


def _withdraw_misses(job: Job, run: JobRun) -> bool:
    """Delete the misses that would not have been recorded if this run had been reported at once. True if any were."""
    until = max(job.schedule.on_time_until(run.at), run.finished_at or run.at)
    deleted, _ = job.runs.filter(state=JobState.MISSED, at__gte=run.at - _grace(job), at__lte=until).delete()
    return deleted > 0


def _count_run(job: Job, run: JobRun, now: datetime, *, was_missed: bool) -> None:
    """Move `next_due` past a new run, unless the run is the late report of an earlier one."""
    if job.next_due is None or _reported_runs(job).filter(at__gt=run.at).exists():
        return
    if not job.schedule.is_fixed:
        _expect_run(job, now)
    elif job.next_due <= job.schedule.on_time_until(run.at):
        _expect_run(job, max(now, job.next_due))
    elif job.next_due <= now and not was_missed:
        _expect_run(job, now)  # the sender's clock may be behind ours


def _expect_run(job: Job, after: datetime) -> None:
    job.next_due = _next_due(job, after)


def _next_due(job: Job, after: datetime) -> datetime | None:
    return job.schedule.next_after(after) if job.enabled and not job.removed else None


def _save(job: Job, now: datetime) -> None:
    """Save the job, with the earliest of its deadlines."""
    deadlines = [_open_runs(job).aggregate(first=Min("deadline"))["first"]]
    if job.next_due and not _is_running(job):
        deadlines.append(job.next_due + _grace(job))
    due_at = min(filter(None, deadlines), default=None)
    if due_at and job.due_at and due_at < now:
        # The source may be resending a backlog, so a deadline that has already passed is not brought forward.
        due_at = max(due_at, min(job.due_at, now + CATCH_UP))
    job.due_at = due_at
    job.save()


def _is_running(job: Job) -> bool:
    return job.runs.values_list("state", flat=True).first() == JobState.RUNNING


def _open_runs(job: Job) -> QuerySet[JobRun]:
    return job.runs.filter(deadline__isnull=False)


def _reported_runs(job: Job) -> QuerySet[JobRun]:
    return job.runs.exclude(state=JobState.MISSED)


def _grace(job: Job) -> timedelta:
    return timedelta(seconds=job.grace)
