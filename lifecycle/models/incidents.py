"""The one record of trouble. Only `lifecycle.ledger.incidents` opens and resolves these rows."""

from django.db import models

from lifecycle.core.states import IncidentKind, IncidentState, Resolution
from lifecycle.models.common import choices
from lifecycle.models.deliveries import Delivery
from lifecycle.models.jobs import Job
from lifecycle.models.setup import Source
from lifecycle.models.turns import Turn

UNRESOLVED = models.Q(resolved_at__isnull=True)


class Incident(models.Model):
    """One thing that is wrong with one subject. Those that share a `cause` are shown and alerted on together."""

    kind = models.CharField(max_length=20, choices=choices(IncidentKind))
    subject = models.CharField(max_length=600)  # such as "turn 12"
    cause = models.CharField(max_length=700)
    reason = models.CharField(max_length=20, blank=True)  # a turn's `Reason`, or a delivery's kind
    headline = models.TextField()  # safe to show outside the chat
    detail = models.TextField(blank=True)  # may quote the chat of its turn or its delivery
    advice = models.TextField(blank=True)  # what to do, where its kind does not say enough
    occurrences = models.PositiveIntegerField(default=1)  # for a job, the runs in a row that went wrong
    source = models.ForeignKey(Source, models.PROTECT, null=True, blank=True, db_index=False)
    turn = models.ForeignKey(Turn, models.CASCADE, null=True, blank=True, related_name="incidents")
    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True, blank=True, related_name="incidents")
    job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="incidents")
    opened_at = models.DateTimeField(db_index=True)
    recurred_at = models.DateTimeField(null=True, blank=True)  # when a further run of its job last went wrong
    acknowledged_at = models.DateTimeField(null=True, blank=True)
    resolved_at = models.DateTimeField(null=True, blank=True)
    resolution = models.CharField(max_length=10, choices=choices(Resolution), blank=True)
    needs_alerting = models.BooleanField(default=True)  # opened or changed since alerts were last planned

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["subject", "kind"], condition=UNRESOLVED, name="one_incident_at_a_time"),
        )
        indexes = (
            models.Index(fields=["cause", "id"], name="incidents_by_cause"),
            models.Index(fields=["cause", "id"], condition=UNRESOLVED, name="incidents_unresolved"),
            models.Index(fields=["id"], condition=models.Q(needs_alerting=True), name="incidents_to_alert_on"),
        )

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        text = f"{self.headline.removesuffix('.')}: {self.detail}" if self.detail else self.headline
        return f"{text.removesuffix('.')}. {self.advice}" if self.advice else text

    @property
    def state(self) -> IncidentState:
        if self.resolved_at:
            return IncidentState.RESOLVED
        return IncidentState.ACKNOWLEDGED if self.acknowledged_at else IncidentState.OPEN


class ApprovalWait(models.Model):
    """A wait for approval that has not ended. A turn's agent and sub-agents can have several at once."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+")
    subagent = models.CharField(max_length=255, blank=True)
    call = models.CharField(max_length=255, blank=True)
    asked_at = models.DateTimeField()  # on the sender's clock
    heard_at = models.DateTimeField()
    has_incident = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.subject

    @property
    def subject(self) -> str:
        return f"turn {self.turn_id} {self.subagent} {self.call}".strip()


def in_state(state: IncidentState) -> models.Q:
    if state == IncidentState.RESOLVED:
        return ~UNRESOLVED
    return UNRESOLVED & models.Q(acknowledged_at__isnull=state == IncidentState.OPEN)
