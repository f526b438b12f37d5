"""Outgoing messages. `lifecycle.core.delivery` explains their phases."""

import secrets
from functools import cached_property

from django.db import models

from lifecycle.core.delivery import LOST, Outcome, Phase
from lifecycle.core.states import SPOKEN_BY_AGENT, DeliveryKind, DeliveryState
from lifecycle.models.common import InChat, Leased, choices, where_set
from lifecycle.models.setup import Source
from lifecycle.models.turns import Turn

# A reply for another chat than its turn's belongs to neither until we know that it will not be withheld.
BETWEEN_CHATS = models.Q(phase=Phase.UNROUTED, proactive=True)


def new_nonce() -> str:
    return secrets.token_hex(9)  # Discord takes 25 characters, and each part adds its number


class Delivery(InChat, Leased):
    """One outgoing message, and what became of it. It is written before anything is sent."""

    source = models.ForeignKey(Source, models.PROTECT, null=True, blank=True, db_index=False)
    turn = models.ForeignKey(Turn, models.SET_NULL, null=True, blank=True, related_name="deliveries", db_index=False)
    key = models.CharField(max_length=255, blank=True)  # the sender's own, if it reports on this more than once
    agent = models.CharField(max_length=255, null=True, blank=True)  # noqa: DJ001  # null until we know
    conversation = models.CharField(max_length=255, blank=True)
    kind = models.CharField(max_length=10, choices=choices(DeliveryKind))
    proactive = models.BooleanField(default=False)  # it answers nothing in its own chat
    digest = models.CharField(max_length=16)  # of its text; empty once that is erased
    said_at = models.DateTimeField()  # on the sender's clock
    written_at = models.DateTimeField()  # `said_at`, unless that is later than we heard of it
    created_at = models.DateTimeField(db_index=True)

    # Only `delivery.advance` changes these.
    phase = models.CharField(max_length=15, choices=choices(Phase), default=Phase.UNROUTED.value)
    reason = models.TextField(blank=True)
    message_ids = models.JSONField(default=list, blank=True)
    arrived = models.PositiveIntegerField(default=0)  # characters of the text
    unconfirmed_since = models.DateTimeField(null=True, blank=True)  # a send since then may have landed unseen
    report_deadline = models.DateTimeField(null=True, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)  # set once it is ours to send
    settled_at = models.DateTimeField(null=True, blank=True)

    late_at = models.DateTimeField(null=True, blank=True)  # when it will count as held up
    has_incidents = models.BooleanField(default=False)

    # What the agent is told: now, and over time.
    news = models.CharField(max_length=10, blank=True)
    marks = models.JSONField(default=list, blank=True)  # each a `transcript.Mark`

    # The latest report, if someone else sent it.
    reported = models.CharField(max_length=10, blank=True)
    reported_at = models.DateTimeField(null=True, blank=True)
    rescue = models.BooleanField(default=False)

    # For our own sends.
    nonce = models.CharField(max_length=25, default=new_nonce)
    reply_to = models.CharField(max_length=255, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = (
            models.Index(fields=["turn", "proactive", "kind", "phase", "said_at", "id"], name="deliveries_by_turn"),
            models.Index(fields=["channel", "created_at"], name="deliveries_by_channel"),
            models.Index(fields=["channel", "conversation", "id"], condition=~models.Q(news=""), name="news_in_use"),
            models.Index(fields=["key", "turn", "channel"], name="deliveries_by_key"),
            models.Index(fields=["digest", "channel", "turn"], name="deliveries_by_digest"),
            models.Index(
                fields=["phase", "kind", "written_at", "agent", "platform", "channel"], name="deliveries_over_time"
            ),
            where_set("due_at", "deliveries_due"),
            where_set("report_deadline", "deliveries_waiting"),
            where_set("late_at", "deliveries_late"),
        )

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @cached_property
    def text(self) -> str:
        """A list should `select_related("body")`."""
        return self.body.text

    @property
    def state(self) -> DeliveryState:
        return Phase(self.phase).state

    @property
    def received(self) -> str:
        """As much of the text as is known to have arrived."""
        return self.text if self.phase == Phase.DELIVERED else self.text[: self.arrived]

    @property
    def from_agent(self) -> bool:
        return self.kind in SPOKEN_BY_AGENT

    @property
    def in_progress(self) -> bool:
        return not Phase(self.phase).is_settled

    @property
    def can_retry(self) -> bool:
        return self.phase in LOST and bool(self.platform) and bool(self.digest)


class DeliveryText(models.Model):
    """Kept apart from its delivery, whose row is written again for each part that is sent."""

    delivery = models.OneToOneField(Delivery, models.CASCADE, primary_key=True, related_name="body")
    text = models.TextField()

    def __str__(self) -> str:
        return f"Text of delivery {self.pk}"


class DeliveryPart(models.Model):
    """One chat message that has yet to arrive. Parts are fixed before the first is sent, so a resend says the same."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="parts", db_index=False)
    text = models.TextField()
    end = models.PositiveIntegerField()  # where it ends in the delivery's text

    class Meta:
        indexes = (models.Index(fields=["delivery", "id"], name="parts_by_delivery"),)

    def __str__(self) -> str:
        return f"Part {self.pk}"


class DeliveryAttempt(models.Model):
    """One call to a platform. It is written before the call is made, and gets its outcome afterwards."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="attempts")
    at = models.DateTimeField()
    is_send = models.BooleanField()  # or else a read of the chat's history
    outcome = models.CharField(max_length=12, choices=choices(Outcome), blank=True)
    detail = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.outcome


def load_details(deliveries: list[Delivery]) -> None:
    """Fetch the texts of these deliveries, and their attempts in order."""
    attempts = models.Prefetch("attempts", DeliveryAttempt.objects.order_by("pk"))
    models.prefetch_related_objects(deliveries, "body", attempts)
