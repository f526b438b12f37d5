from django.db import models

from lifecycle.models.jobs import JobRun
from lifecycle.models.turns import Turn


class ModelCall(models.Model):
    """What one call to a model used, for a turn or for a job's run."""

    turn = models.ForeignKey(Turn, models.CASCADE, null=True, related_name="model_calls")
    run = models.ForeignKey(JobRun, models.CASCADE, null=True, related_name="model_calls")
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

    def __str__(self) -> str:
        return f"Call to {self.model}"
