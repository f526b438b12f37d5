"""What the models were asked for, call by call and day by day."""

from django.db import models

from lifecycle.models.common import UsageTotals
from lifecycle.models.jobs import Job, JobRun
from lifecycle.models.setup import Source
from lifecycle.models.turns import Turn


class ModelCall(models.Model):
    """What one call to a model used, for a turn or for a job."""

    turn = models.ForeignKey(Turn, models.CASCADE, null=True, related_name="model_calls")
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="model_calls", db_index=False)
    run = models.ForeignKey(JobRun, models.CASCADE, null=True, related_name="model_calls")  # null until it is reported
    subagent = models.CharField(max_length=255, blank=True)
    is_narration = models.BooleanField(default=False)  # we made it, and the agent did not
    at = models.DateTimeField()
    provider = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    input_tokens = models.BigIntegerField()  # with the cached ones
    output_tokens = models.BigIntegerField()
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True)  # in dollars; null if the model has no known price

    class Meta:
        indexes = (models.Index(fields=["job", "at"], condition=models.Q(job__isnull=False), name="calls_by_job"),)

    def __str__(self) -> str:
        return f"Call to {self.model}"


class DailyUsage(UsageTotals):
    """The sum of one UTC day's calls that agree in all of these fields. Charts, metrics and budgets read only this.

    Several rows may agree in them all, as after a person is forgotten.
    """

    day = models.DateField()
    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    agent = models.CharField(max_length=255, null=True)  # noqa: DJ001
    platform = models.CharField(max_length=40, blank=True)
    channel = models.CharField(max_length=255, blank=True)
    sender = models.CharField(max_length=255, blank=True)  # whoever began the turn
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="daily_usage")
    model = models.CharField(max_length=255)
    is_narration = models.BooleanField(default=False)

    class Meta:
        indexes = (models.Index(fields=["day", "channel", "sender"], name="usage_by_day"),)

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"
