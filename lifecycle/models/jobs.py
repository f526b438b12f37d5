"""Scheduled jobs and their runs. A job has no state of its own: it is in the state of its latest run."""

from collections.abc import Sequence
from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import OuterRef, Subquery, Value
from django.db.models.functions import Coalesce

from lifecycle.core.schedules import Schedule
from lifecycle.core.states import JobState
from lifecycle.models.common import UsageTotals, choices, where_set
from lifecycle.models.setup import Source

MOST_FAILURES_COUNTED = 100


class Job(models.Model):
    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    name = models.CharField(max_length=255)
    cron = models.CharField(max_length=255, blank=True)
    tz = models.CharField(max_length=255, default="UTC")
    every = models.FloatField(null=True, blank=True)
    anchor = models.DateTimeField(null=True, blank=True)
    grace = models.FloatField(default=300)
    enabled = models.BooleanField(default=True)
    removed = models.BooleanField(default=False)
    alert_after = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MOST_FAILURES_COUNTED)],
        help_text="Alert only once this many runs in a row have failed or been missed.",
    )
    defined_at = models.DateTimeField(null=True, blank=True)
    next_due = models.DateTimeField(null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)  # when a run next counts as missed or hung

    state: str  # only on rows from `with_state`

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_job_per_key"),)
        indexes = (where_set("due_at", "jobs_due"),)

    def __str__(self) -> str:
        return self.name

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron, self.tz, self.every, self.anchor)


class JobRun(UsageTotals):
    """`state` is how the work went, and `delivery` what became of its message."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="runs", db_index=False)
    state = models.CharField(max_length=10, choices=choices(JobState))
    delivery = models.CharField(max_length=10, blank=True)
    delivery_error = models.TextField(blank=True)
    summary = models.TextField(blank=True)
    tool_calls = models.PositiveIntegerField(default=0)
    failed_tool_calls = models.PositiveIntegerField(default=0)
    at = models.DateTimeField()  # its start; failing that, its end or the time it was due
    started_at = models.DateTimeField(null=True, blank=True)
    start_heard = models.DateTimeField(null=True, blank=True)  # on our clock, in case the sender's is ahead
    finished_at = models.DateTimeField(null=True, blank=True)  # null if it never reported its end
    deadline = models.DateTimeField(null=True, blank=True)  # while it is running, when we stop waiting for its end
    has_incident = models.BooleanField(default=False)  # its failure or miss is known, and opens no further incident

    class Meta:
        ordering = ("-at", "-pk")
        indexes = (
            models.Index(fields=["job", "at"], name="runs_by_job"),
            models.Index(fields=["job"], condition=models.Q(deadline__isnull=False), name="runs_open"),
        )

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @property
    def every_tool_failed(self) -> bool:
        return 0 < self.tool_calls == self.failed_tool_calls


class RunStep(models.Model):
    """A tool call or a sub-agent of a job's run."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="steps", db_index=False)
    run = models.ForeignKey(JobRun, models.CASCADE, null=True, related_name="steps")  # null until it is reported
    key = models.CharField(max_length=255)
    kind = models.CharField(max_length=10, blank=True)  # "tool" or "subagent"; empty until its start arrives
    line = models.TextField(blank=True)  # a call's summary, or a sub-agent's task
    subagent = models.CharField(max_length=255, blank=True)  # the key of the step that took this one
    at = models.DateTimeField()  # its start; failing that, its end
    ended_at = models.DateTimeField(null=True)
    ok = models.BooleanField(null=True)
    detail = models.TextField(blank=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["job", "key"], name="one_step_per_key"),)
        indexes = (models.Index(fields=["job", "at"], name="steps_by_job"),)

    def __str__(self) -> str:
        return self.line or self.key


def with_state(jobs: models.QuerySet[Job]) -> models.QuerySet[Any]:
    """The jobs, each with the `state` of its latest run. One that has no runs is `ok`."""
    return jobs.annotate(state=Coalesce(_of_run("state"), Value(JobState.OK.value)))  # type: ignore[no-redef]


def judged_runs(job: Job) -> models.QuerySet[JobRun]:
    """Those that say whether the job works, newest first."""
    return job.runs.exclude(state__in=(JobState.RUNNING, JobState.SKIPPED))


def latest_runs(jobs: Sequence[Job], most: int) -> dict[int, list[JobRun]]:
    """Up to `most` runs of each job, newest first, by the job's id. Older runs are not read."""
    found: dict[int, list[JobRun]] = {job.pk: [] for job in jobs}
    wanted = models.Q(pk__in=[])
    for pk, since in Job.objects.filter(pk__in=found).values_list("pk", _of_run("at", skip=most - 1)):
        wanted |= models.Q(job=pk, at__gte=since) if since else models.Q(job=pk)
    for run in JobRun.objects.filter(wanted):
        found[run.job_id].append(run)
    return {pk: runs[:most] for pk, runs in found.items()}


def past_runs() -> models.QuerySet[JobRun]:
    """The runs that can be deleted without changing a job's state or losing a deadline."""
    latest = Job.objects.annotate(run=_of_run("pk")).filter(run__isnull=False).values("run")
    return JobRun.objects.filter(deadline=None).exclude(pk__in=latest)


def _of_run(field: str, skip: int = 0) -> Subquery:
    """A field of the outer job's latest run, or of the one `skip` before it."""
    return Subquery(JobRun.objects.filter(job=OuterRef("pk")).values(field)[skip : skip + 1])
