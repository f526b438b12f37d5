"""Where alerts go, what each of those places has been told, and the queue. `feed.models` registers them."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models
from django.db.models import F, Q

from feed.alerts.pacing import Message
from lifecycle import clock
from lifecycle.core.redaction import MASK
from lifecycle.core.schedules import Schedule
from lifecycle.core.states import DeliveryKind, IncidentKind, Reason
from lifecycle.models import Incident
from lifecycle.models.common import Leased, choices, where_set

# What needs a person now.
_BY_DEFAULT = Q(
    Q(kind__in=(IncidentKind.SOURCE_DOWN, IncidentKind.BOT_REFUSED, IncidentKind.TURN_APPROVAL)),
    Q(kind__in=(IncidentKind.TURN_UNDELIVERED, IncidentKind.JOB_FAILED, IncidentKind.JOB_MISSED)),
    Q(kind=IncidentKind.DELIVERY_FAILED) & ~Q(reason__in=(DeliveryKind.NOTICE, DeliveryKind.ACTIVITY)),
    Q(kind=IncidentKind.TURN_TIMEOUT, reason=Reason.LOOPING),
    _connector=Q.OR,
)
_TOO_FEW_FAILURES = Q(
    kind__in=(IncidentKind.JOB_FAILED, IncidentKind.JOB_MISSED), occurrences__lt=F("job__alert_after")
)
DEFAULT_KINDS = "a dead source, lost messages, approvals, failed or missed jobs, loops and a refused token"


def validate_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValidationError("This must be a time zone, such as Europe/Berlin.") from None


class Quotes(models.TextChoices):
    NONE = "none", "Nothing"
    SHARED = "shared", "Channels whose text is shared"
    ALL = "all", "Every chat, even direct ones"


class Digest(models.TextChoices):
    NEVER = "never"
    DAILY = "daily"
    WEEKLY = "weekly", "Weekly, on Monday"


class AlertTarget(models.Model):
    """A phone, a mailbox or a pager, as an Apprise URL."""

    name = models.CharField(max_length=100, blank=True, help_text="The URL is never shown again, so say whose it is.")
    url = models.TextField(editable=False)
    kinds = models.JSONField(default=list, blank=True)  # empty for `_BY_DEFAULT`
    quotes = models.CharField(
        max_length=10, choices=Quotes, default=Quotes.NONE, help_text="Whose requests, names and errors it may quote."
    )
    enabled = models.BooleanField(default=True)
    digest = models.CharField(
        max_length=10,
        choices=Digest,
        default=Digest.NEVER,
        help_text="What ran, what it cost, what went wrong, and who is still owed an answer.",
    )
    digest_hour = models.PositiveSmallIntegerField(default=8, validators=[MaxValueValidator(23)])
    time_zone = models.CharField(
        max_length=64, default="UTC", validators=[validate_zone], help_text="For the digest's hour and all times."
    )
    digest_due_at = models.DateTimeField(null=True, editable=False)
    cursor = models.BigIntegerField(default=0, editable=False)  # it is alerted only on incidents with a higher id
    enabled_at = models.DateTimeField(null=True, editable=False)  # or on older ones whose job has failed since this
    # Those that it was alerted on, and what they turned into. It hears of their end, whatever their kind is by then.
    followed = models.ManyToManyField(Incident, related_name="+", editable=False)
    last_error = models.TextField(blank=True, editable=False)  # empty if the last send worked
    created_at = models.DateTimeField(editable=False)

    def __str__(self) -> str:
        return self.name or self.masked_url

    def save(self, *args: Any, **kwargs: Any) -> None:
        """One that is new, or turned on again, starts with the next incident. The caller holds `planning.LOCK`."""
        now, stored = clock.now(), AlertTarget.objects.filter(pk=self.pk, enabled=True).first()
        self.created_at = self.created_at or now
        if stored is None:
            self.cursor = Incident.objects.order_by("pk").values_list("pk", flat=True).last() or 0
            self.enabled_at = now
        if stored is None or stored.digest_schedule != self.digest_schedule:
            self.digest_due_at = self.next_digest(now)
        super().save(*args, **kwargs)
        if stored is None or stored.kinds != self.kinds:
            self.followed.clear()
        if not self.enabled:
            self.groups.all().delete()
            self.alerts.exclude(due_at=None).delete()
        elif stored and stored.quotes != Quotes.NONE and self.quotes not in (stored.quotes, Quotes.ALL):
            self.unquote_unsent()

    def unquote_unsent(self) -> None:
        """Cut each waiting alert down to its title and its link, which is its last line."""
        for alert in self.alerts.exclude(due_at=None):
            self.alerts.filter(pk=alert.pk).update(body=alert.body.rpartition("\n")[2])

    @property
    def masked_url(self) -> str:
        """The URL with only its scheme. Any other part can be the secret, such as ntfy's topic."""
        return f"{self.url.partition('://')[0]}://{MASK}"

    @property
    def digest_schedule(self) -> Schedule | None:
        if self.digest == Digest.NEVER:
            return None
        days = "1" if self.digest == Digest.WEEKLY else "*"
        return Schedule(f"0 {self.digest_hour} * * {days}", self.time_zone, None, None)

    def next_digest(self, now: datetime) -> datetime | None:
        return self.digest_schedule.next_after(now) if self.digest_schedule else None

    def incidents(self) -> models.QuerySet[Incident]:
        """The incidents that it is alerted on."""
        wanted = Q(kind__in=self.kinds) if self.kinds else _BY_DEFAULT
        is_news = Q(pk__gt=self.cursor) | Q(recurred_at__gt=self.enabled_at or self.created_at)
        followed = Q(pk__in=self.followed.values("pk"))
        return Incident.objects.filter((wanted & is_news & ~_TOO_FEW_FAILURES) | followed)


class AlertGroup(models.Model):
    """What one target has been told of the incidents that share one cause. `pacing.Told` explains the fields."""

    target = models.ForeignKey(AlertTarget, models.CASCADE, related_name="groups", db_index=False)
    cause = models.CharField(max_length=700)
    cursor = models.BigIntegerField()  # the newest incident that was looked at
    firing_since = models.DateTimeField(null=True)
    active_at = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    reminders = models.PositiveIntegerField(default=0)
    is_flapping = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["target", "cause"], name="one_group_per_cause"),)
        indexes = (where_set("due_at", "alert_groups_due"),)

    def __str__(self) -> str:
        return self.cause


class Alert(Leased):
    """One message to one target. It is due until it has been sent or given up."""

    target = models.ForeignKey(AlertTarget, models.CASCADE, related_name="alerts")
    cause = models.CharField(max_length=700)  # alerts on one cause are sent in order
    message = models.CharField(max_length=10, choices=choices(Message))
    title = models.TextField()
    body = models.TextField(blank=True)  # it may quote a chat, so it is kept only while it is due
    tries = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(db_index=True)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        indexes = (where_set("due_at", "alerts_due"),)

    def __str__(self) -> str:
        return self.title
