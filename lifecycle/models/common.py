from enum import StrEnum

from django.db import models

from lifecycle.core.events import Chat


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

    def move_to(self, chat: Chat) -> None:
        for name in self.CHAT_FIELDS:
            setattr(self, name, getattr(chat, name))
