"""Who talks to us, and how each agent and channel is set up."""

import hashlib
import secrets
from datetime import datetime, timedelta

from django.db import models

from lifecycle import clock, sql
from lifecycle.models.common import Leased, where_set

DEAF_AFTER = timedelta(seconds=3)


class Source(models.Model):
    """One sender of events, such as a gateway. Its keys for events, turns and jobs are its own."""

    name = models.CharField(max_length=100, unique=True)
    heard_at = models.DateTimeField(null=True, blank=True)
    beat_seconds = models.FloatField(null=True, blank=True)
    beat_at = models.DateTimeField(null=True, blank=True)  # the latest heartbeat, on the sender's clock
    boot = models.CharField(max_length=255, blank=True)
    is_boot_in_doubt = models.BooleanField(default=False)  # it has been down, and has named no `boot` since
    connection = models.CharField(max_length=32, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)
    down_since = models.DateTimeField(null=True, blank=True)
    retired_at = models.DateTimeField(null=True, blank=True)  # we expect nothing of it, until it is heard again

    def __str__(self) -> str:
        return self.name

    @property
    def health(self) -> str:
        """`unknown` for a source that has never sent a heartbeat: its silence tells us nothing."""
        if self.down_since:
            return "down"
        return "up" if self.beat_seconds else "unknown"


class Scope(models.TextChoices):
    INGEST = "ingest"
    READ = "read"
    ADMIN = "admin"


class Token(models.Model):
    source = models.ForeignKey(Source, models.CASCADE, related_name="tokens")
    scope = models.CharField(max_length=10, choices=Scope)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=12, editable=False)
    accounts = models.JSONField(default=list, blank=True, help_text="Bot accounts it may use. Empty for all.")
    channels = models.JSONField(default=list, blank=True, help_text="Channel ids it may use. Empty for all.")
    created_at = models.DateTimeField(editable=False)
    revoked_at = models.DateTimeField(null=True, blank=True, editable=False)

    def __str__(self) -> str:
        return f"{self.source} ({self.scope}, {self.hint}…)"

    @classmethod
    def issue(cls, source: str, scope: str) -> tuple["Token", str]:
        """Return the new token and its secret, which cannot be had again."""
        token = cls(source=Source.objects.get_or_create(name=source)[0], scope=scope)
        secret = token.generate()
        token.save()
        return token, secret

    @classmethod
    def find(cls, secret: str) -> "Token | None":
        return next(iter(sql.fetch(cls, digest=_digest(secret), revoked_at=None)), None)

    def generate(self) -> str:
        secret = f"ocw_{secrets.token_hex(24)}"
        self.digest, self.hint, self.created_at = _digest(secret), secret[:10], clock.now()
        return secret

    @property
    def is_limited(self) -> bool:
        return bool(self.accounts or self.channels)

    def grants(self, scope: str) -> bool:
        return self.scope in (scope, Scope.ADMIN)


def _digest(secret: str) -> str:
    # A secret of 192 random bits needs no salt or stretching.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Agent(models.Model):
    name = models.CharField(max_length=255, unique=True)
    utility_model = models.CharField(max_length=200, blank=True, help_text="Narrates for this agent.")
    utility_provider = models.CharField(
        max_length=100,
        blank=True,
        help_text="Uses UTILITY_MODEL_URL_<PROVIDER> and UTILITY_MODEL_KEY_<PROVIDER>. Empty for the plain pair.",
    )

    def __str__(self) -> str:
        return self.name


class Channel(Leased):
    """One level of settings. A row with no key stands for its platform, and one with neither for the defaults.

    A channel is due while we want to look it up on its platform, which tells us its name and its parent.
    """

    platform = models.CharField(max_length=40, blank=True)
    key = models.CharField("channel id", max_length=255, blank=True)
    name = models.CharField(max_length=255, blank=True)
    name_is_typed = models.BooleanField(default=False, editable=False)  # by an admin, so events do not change it
    overrides = models.JSONField(default=dict, blank=True)
    # For a thread, its channel's id. Empty for any other chat, and null until we know.
    parent = models.CharField(max_length=255, null=True, editable=False)  # noqa: DJ001
    direct = models.BooleanField(default=False, editable=False)
    account = models.CharField(max_length=255, blank=True, editable=False)  # a bot that can see it
    lookup_since = models.DateTimeField(null=True, editable=False)
    lookup_error = models.TextField(blank=True, editable=False)  # why we gave up

    class Meta:
        constraints = (models.UniqueConstraint(fields=["key", "platform"], name="one_row_per_channel"),)
        indexes = (where_set("due_at", "channels_due"),)

    def __str__(self) -> str:
        """A name that no other level has."""
        if not self.key:
            return self.level_name
        place = f"{self.platform.capitalize()} {self.key}" if self.name else self.platform.capitalize()
        return f"{self.level_name} · {place}"

    @property
    def level_name(self) -> str:
        if not self.key:
            return f"All of {self.platform.capitalize()}" if self.platform else "Defaults"
        name = self.name or self.key
        return f"{name} (thread)" if self.parent else name


class TranslatorState(models.Model):
    """What a source's translator must remember between requests. Written under the source's lock."""

    source = models.ForeignKey(Source, models.CASCADE, db_index=False)
    key = models.CharField(max_length=600)
    value = models.JSONField()
    updated_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_memo_per_key"),)

    def __str__(self) -> str:
        return self.key


class ServiceHeartbeat(models.Model):
    """One row: the last moment at which any process could receive events."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.at)

    @classmethod
    def has_lapsed(cls, now: datetime) -> bool:
        """Whether nobody has been able to reach us, so that their silence says nothing about them."""
        return cls.objects.filter(at__lt=now - DEAF_AFTER).exists()
