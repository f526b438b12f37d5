import secrets
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Protocol

from django.db import models

from lifecycle.core.events import Chat

LEASE = timedelta(seconds=6)


def choices(names: type[StrEnum]) -> list[tuple[str, str]]:
    return [(name.value, name.value) for name in names]


def where_set(field: str, name: str) -> models.Index:
    """An index of the few rows that have a deadline, which stays small however long the history grows."""
    return models.Index(fields=[field], condition=models.Q(**{f"{field}__isnull": False}), name=name)


class InChat(models.Model):
    """A row that belongs to a chat. Without a platform, it shows on the dashboard only."""

    platform = models.CharField(max_length=40, blank=True)
    channel = models.CharField(max_length=255, blank=True)
    thread = models.CharField(max_length=255, blank=True)
    account = models.CharField(max_length=255, blank=True)
    direct = models.BooleanField(default=False)

    CHAT_FIELDS = ("platform", "channel", "thread", "account", "direct")

    class Meta:
        abstract = True

    @property
    def chat(self) -> Chat | None:
        return Chat(**{name: getattr(self, name) for name in self.CHAT_FIELDS}) if self.platform else None

    @property
    def place(self) -> tuple[str, str, str]:
        return self.platform, self.channel, self.thread

    def move_to(self, chat: Chat) -> None:
        for name in self.CHAT_FIELDS:
            setattr(self, name, getattr(chat, name))


class Used(Protocol):
    input_tokens: int
    output_tokens: int
    cost: float | None


class UsageTotals(models.Model):
    """A row that sums its model calls, so that a list need not read them."""

    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True, blank=True)  # in dollars; null until a call has had a price
    unpriced_calls = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True

    @property
    def has_usage(self) -> bool:
        return self.cost is not None or self.unpriced_calls > 0

    def add_usage(self, call: Used, times: int = 1) -> None:
        self.input_tokens += times * call.input_tokens
        self.output_tokens += times * call.output_tokens
        if call.cost is None:
            self.unpriced_calls = max(0, self.unpriced_calls + times)
        else:
            self.cost = round((self.cost or 0) + times * call.cost, 10)


class Leased(models.Model):
    """A row of background work. While a worker holds it, `due_at` is the end of the lease.

    So the rows of a worker that has died simply fall due again.
    """

    due_at = models.DateTimeField(null=True, blank=True, editable=False)
    holder = models.CharField(max_length=25, blank=True, editable=False)

    class Meta:
        abstract = True

    def is_due(self, now: datetime) -> bool:
        return self.due_at is not None and self.due_at <= now

    def is_held(self, now: datetime) -> bool:
        return bool(self.holder) and not self.is_due(now)

    def claim(self, now: datetime) -> None:
        self.holder, self.due_at = secrets.token_hex(8), now + LEASE

    def release(self, due_at: datetime | None) -> None:
        self.holder, self.due_at = "", due_at
