from django.db import models

from lifecycle.core.states import WARNINGS, ActivityKind
from lifecycle.models.common import choices
from lifecycle.models.deliveries import Delivery
from lifecycle.models.jobs import Job
from lifecycle.models.setup import Source
from lifecycle.models.turns import Turn


class Activity(models.Model):
    """One item of the feed. Items commit in the order of their ids, so the last id read is a safe cursor."""

    kind = models.CharField(max_length=20, choices=choices(ActivityKind))
    at = models.DateTimeField(db_index=True)
    headline = models.TextField()  # safe to show in any activity channel
    detail = models.TextField(blank=True)  # quotes the chat of its turn or its delivery
    source = models.ForeignKey(Source, models.PROTECT, null=True, blank=True, db_index=False)
    turn = models.ForeignKey(Turn, models.CASCADE, null=True, blank=True, related_name="activity")
    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True, blank=True, related_name="activity")
    job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="activity")

    class Meta:
        verbose_name_plural = "activity"

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return f"{self.headline.removesuffix('.')}: {self.detail}" if self.detail else self.headline

    @property
    def is_warning(self) -> bool:
        return self.kind in WARNINGS
