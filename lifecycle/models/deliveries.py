import secrets
from datetime import datetime, timedelta

from django.db import models

from lifecycle.core.states import SPOKEN_BY_AGENT, DeliveryKind, DeliveryState
from lifecycle.models.common import InChat, choices, where_set
from lifecycle.models.setup import Source
from lifecycle.models.turns import Turn

RETRY_FOR = timedelta(hours=1)


def new_nonce() -> str:
    return secrets.token_hex(9)  # Discord takes 25 characters, and each part adds its number


class Delivery(InChat):
    """One outgoing message, and what became of it. It is written before anything is sent."""

    source = models.ForeignKey(Source, models.PROTECT, null=True, blank=True, db_index=False)
    turn = models.ForeignKey(Turn, models.SET_NULL, null=True, blank=True, related_name="deliveries")
    key = models.CharField(max_length=255, blank=True)  # the source's own, if it reports on this more than once
    agent = models.CharField(max_length=255, blank=True)
    conversation = models.CharField(max_length=255, blank=True)
    kind = models.CharField(max_length=10, choices=choices(DeliveryKind))
    proactive = models.BooleanField(default=False)
    text = models.TextField()
    state = models.CharField(max_length=10, choices=choices(DeliveryState), default=DeliveryState.PENDING.value)
    reason = models.TextField(blank=True)
    message_ids = models.JSONField(default=list, blank=True)
    attempts = models.JSONField(default=list, blank=True)  # each {"at", "outcome", "detail"}
    said_at = models.DateTimeField()  # on the sender's clock
    created_at = models.DateTimeField(db_index=True)
    settled_at = models.DateTimeField(null=True, blank=True)

    # What the agent is told.
    fact = models.CharField(max_length=10, blank=True)
    marks = models.JSONField(default=list, blank=True)  # each [time, kind]

    # Someone else's send.
    reported = models.CharField(max_length=10, blank=True)
    reported_at = models.DateTimeField(null=True, blank=True)
    rescue = models.BooleanField(default=False)
    presume_at = models.DateTimeField(null=True, blank=True)

    # Our own.
    nonce = models.CharField(max_length=25, default=new_nonce)
    reply_to = models.CharField(max_length=255, blank=True)
    parts = models.JSONField(default=list, blank=True)  # those still to send, each [text, where it ends in `text`]
    arrived = models.PositiveIntegerField(default=0)  # characters of `text`
    doubt_since = models.DateTimeField(null=True, blank=True)  # a send since then may have landed unseen
    due_at = models.DateTimeField(null=True, blank=True)  # while held, when the lease runs out
    expires_at = models.DateTimeField(null=True, blank=True)
    holder = models.CharField(max_length=25, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = (
            models.Index(fields=["channel", "created_at"], name="deliveries_by_channel"),
            models.Index(fields=["channel", "conversation", "id"], condition=~models.Q(fact=""), name="facts_in_use"),
            models.Index(fields=["key", "source"], name="deliveries_by_key"),
            models.Index(
                fields=["state", "kind", "created_at", "agent", "platform", "channel"], name="deliveries_over_time"
            ),
            where_set("due_at", "deliveries_due"),
            where_set("presume_at", "deliveries_presumed"),
        )

    def __str__(self) -> str:
        return f"Delivery {self.pk}"

    @property
    def from_agent(self) -> bool:
        return self.kind in SPOKEN_BY_AGENT

    @property
    def in_progress(self) -> bool:
        return self.state == DeliveryState.PENDING or self.due_at is not None

    @property
    def can_retry(self) -> bool:
        missing = self.state in (DeliveryState.FAILED, DeliveryState.PARTIAL, DeliveryState.UNKNOWN)
        return missing and not self.in_progress and bool(self.platform)

    def queue(self, now: datetime) -> None:
        self.state, self.settled_at, self.presume_at, self.holder = DeliveryState.PENDING, None, None, ""
        self.due_at, self.expires_at = now, now + RETRY_FOR

    def settle(self, state: DeliveryState, now: datetime, reason: str = "") -> None:
        self.state, self.reason, self.settled_at = state, reason, now
        self.due_at, self.presume_at, self.holder = None, None, ""

    def log_attempt(self, now: datetime, outcome: str, detail: str = "") -> None:
        self.attempts.append({"at": now.isoformat(), "outcome": outcome, "detail": detail})
