import base64
import secrets
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from feed.alerts import models as _alerts  # noqa: F401  # Django finds an app's models by importing this module
from feed.webhooks.addresses import MAX_URL, validate_url
from lifecycle import clock
from lifecycle.core.states import ActivityKind
from lifecycle.models import Activity, Agent, Channel
from lifecycle.models.common import Leased, where_set


def newest_item() -> int:
    """Where a reader of the feed starts if it wants only what happens from now on."""
    return Activity.objects.order_by("pk").values_list("pk", flat=True).last() or 0


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"


def new_call_key() -> str:
    return f"msg_{secrets.token_hex(12)}"


def validate_kinds(kinds: object) -> None:
    if not (isinstance(kinds, list) and all(kind in list(ActivityKind) for kind in kinds)):
        raise ValidationError(f"This must be a list with any of: {', '.join(ActivityKind)}.")


class Grant(models.Model):
    """Lets a user see an agent, a channel with its threads, or that agent in that channel."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="grants")
    agent = models.ForeignKey(Agent, models.CASCADE, null=True, blank=True, help_text="Empty for any agent.")
    channel = models.ForeignKey(
        Channel,
        models.CASCADE,
        null=True,
        blank=True,
        limit_choices_to=~models.Q(platform=""),
        help_text="A channel, or a whole platform. Empty for anywhere.",
    )

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(agent__isnull=False) | models.Q(channel__isnull=False),
                name="grant_names_something",
                violation_error_message="Choose an agent, a channel or both.",
            ),
        )

    def __str__(self) -> str:
        return f"{self.agent or 'Any agent'} in {self.channel or 'any channel'}"


class Webhook(models.Model):
    url = models.CharField("URL", max_length=MAX_URL, validators=[validate_url])
    kinds = models.JSONField(default=list, blank=True, validators=[validate_kinds], help_text="Empty for all.")
    enabled = models.BooleanField(default=True)
    private_text = models.BooleanField(
        default=False,
        help_text="Also quote direct chats, turns with no chat, and channels whose text is not shared.",
    )
    secret = models.CharField(max_length=100, default=new_secret, editable=False)
    disabled_reason = models.TextField(blank=True, editable=False)  # if we turned it off ourselves
    failing_since = models.DateTimeField(null=True, editable=False)
    paused_until = models.DateTimeField(null=True, editable=False)  # by the endpoint's Retry-After
    cursor = models.BigIntegerField(default=0, editable=False)  # the last activity item looked at
    created_at = models.DateTimeField(editable=False)

    def __str__(self) -> str:
        return f"Webhook {self.pk}"  # a URL often holds a credential

    def save(self, *args: Any, **kwargs: Any) -> None:
        """One that is new, or turned on again, starts afresh with the next item."""
        self.created_at = self.created_at or clock.now()
        if self.enabled and not Webhook.objects.filter(pk=self.pk, enabled=True).exists():
            self.cursor, self.failing_since, self.disabled_reason = newest_item(), None, ""
            self.paused_until = None
        super().save(*args, **kwargs)


class CallState(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class WebhookCall(Leased):
    """One activity item on its way to one webhook. Every attempt has the same `key` and `body`."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="calls", db_index=False)
    item = models.BigIntegerField()  # the activity item's id
    key = models.CharField(max_length=40, default=new_call_key)
    kind = models.CharField(max_length=20)
    body = models.TextField()
    state = models.CharField(max_length=10, choices=CallState, default=CallState.PENDING)
    tries = models.PositiveSmallIntegerField(default=0)
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["webhook", "item"], name="one_call_per_item"),)
        indexes = (
            where_set("due_at", "webhook_calls_due"),
            models.Index(fields=["webhook"], condition=~models.Q(holder=""), name="webhook_calls_in_flight"),
        )

    def __str__(self) -> str:
        return self.key


class WebhookAttempt(models.Model):
    call = models.ForeignKey(WebhookCall, models.CASCADE, related_name="attempts")
    at = models.DateTimeField()
    status = models.PositiveSmallIntegerField(null=True, blank=True)  # None if there was no response
    detail = models.TextField(blank=True)  # the start of a refusal's body, or why there was no response
    milliseconds = models.PositiveIntegerField()

    def __str__(self) -> str:
        return str(self.status or self.detail)

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class Bookmark(models.Model):
    """One row: the last activity item that was sorted into activity channels."""

    item = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.item)


class Bulletin(models.Model):
    """An activity item that waits for the next post in its activity channel."""

    chat = models.TextField(db_index=True)  # a `Chat`, as JSON
    kind = models.CharField(max_length=20)
    at = models.DateTimeField()
    headline = models.TextField()
    detail = models.TextField(blank=True)  # empty unless it may be shared
    origin = models.TextField(blank=True)
    is_repeat = models.BooleanField(default=False)  # a warning that does not notify, because its source is flapping
    mention = models.TextField(blank=True)  # whom to mention, if this is a warning
    turn = models.BigIntegerField(null=True, blank=True)

    def __str__(self) -> str:
        return self.headline


class PendingErasure(models.Model):
    """A turn in which a forgotten person wrote. It is erased once more when it has ended."""

    turn = models.OneToOneField("lifecycle.Turn", models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField(null=True)  # when they joined, if someone else began it

    def __str__(self) -> str:
        return f"Erasure of turn {self.pk}"


class PendingChatErasure(models.Model):
    """A forgotten person's direct chat. Its id is erased once the work that was under way there has ended."""

    platform = models.CharField(max_length=40)
    channel = models.CharField(max_length=255)
    forgotten_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Erasure of a chat on {self.platform}"
