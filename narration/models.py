from functools import cached_property

from django.db import models
from pydantic import TypeAdapter

from lifecycle.models import Turn
from lifecycle.models.common import where_set
from lifecycle.models.deliveries import new_nonce
from narration.core.narrating import Narrator
from narration.core.reconciling import Shown

_RECORD = TypeAdapter(tuple[Shown, Narrator])


class Draft(models.Model):
    """What we have put in the chat for one turn, besides its answers, and what the utility model says of it."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="draft")
    narration = models.TextField(blank=True)
    problem = models.TextField(blank=True)  # the platform's last refusal
    record = models.TextField(default="[{}, {}]")
    nonce = models.CharField(max_length=25, default=new_nonce)
    due_at = models.DateTimeField(null=True, blank=True)  # while held, when the lease runs out
    holder = models.CharField(max_length=25, blank=True)
    narrate_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = (where_set("due_at", "drafts_due"), where_set("narrate_at", "narrations_due"))

    def __str__(self) -> str:
        return f"Draft of turn {self.pk}"

    @cached_property
    def _record(self) -> tuple[Shown, Narrator]:
        return _RECORD.validate_json(self.record)

    @property
    def shown(self) -> Shown:
        return self._record[0]

    @property
    def narrator(self) -> Narrator:
        return self._record[1]

    @property
    def current_narration(self) -> str:
        return "" if self.narrator.has_stopped else self.narration

    def store_record(self) -> None:
        self.record = _RECORD.dump_json(self._record, exclude_defaults=True).decode()


class Pace(models.Model):
    """How fast one bot may go, in one chat or in all of them. Every worker reads the same rows."""

    key = models.CharField(max_length=600, primary_key=True)
    paused_until = models.DateTimeField(null=True, blank=True)
    line_ends_at = models.DateTimeField(null=True, blank=True)  # the latest time that a waiting call was given
    calls = models.JSONField(default=dict)  # for each budget, the Unix times of the latest calls

    def __str__(self) -> str:
        return self.key
