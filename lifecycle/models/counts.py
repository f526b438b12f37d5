from django.db import models


class StateCount(models.Model):
    """One part of a total. `lifecycle.counts` keeps these, and only their sum over all shards means anything."""

    shard = models.BigIntegerField()
    model = models.CharField(max_length=20)
    state = models.CharField(max_length=15)
    count = models.BigIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["shard", "model", "state"], name="one_count_per_state"),)

    def __str__(self) -> str:
        return f"{self.model} {self.state}"
