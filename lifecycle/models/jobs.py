from django.db import models

from lifecycle.core.schedules import Schedule
from lifecycle.core.states import JobState
from lifecycle.models.common import choices, where_set
from lifecycle.models.setup import Source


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
    defined_at = models.DateTimeField(null=True, blank=True)
    state = models.CharField(max_length=10, choices=choices(JobState), default=JobState.OK.value)
    recovering = models.BooleanField(default=False)  # missed or failed, with no good run since
    next_due = models.DateTimeField(null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)  # when that run counts as missed

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_job_per_key"),)
        indexes = (where_set("due_at", "jobs_due"),)

    def __str__(self) -> str:
        return self.name

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron, self.tz, self.every, self.anchor)


class JobRun(models.Model):
    """`state` is how the work went, and `delivery` what became of its message."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="runs", db_index=False)
    state = models.CharField(max_length=10, choices=choices(JobState))
    delivery = models.CharField(max_length=10, blank=True)
    summary = models.TextField(blank=True)
    at = models.DateTimeField()  # its start; failing that, its end or the time it was due
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = (models.Index(fields=["job", "at"], name="runs_by_job"),)

    def __str__(self) -> str:
        return f"Run {self.pk}"
