from functools import cached_property

from django.db import models
from pydantic import TypeAdapter

from lifecycle.models import Turn
from lifecycle.models.common import Leased, where_set
from lifecycle.models.deliveries import new_nonce
from narration.core.reconciling import ChatState
from narration.narrator.schedule import Narrator

_CHAT_STATE = TypeAdapter(ChatState)
_NARRATOR = TypeAdapter(Narrator)


class Draft(Leased):
    """What we have put in the chat for one turn, besides its answers."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="draft")
    problem = models.TextField(blank=True)  # the platform's last refusal
    chat_state_json = models.TextField(default="{}")
    nonce = models.CharField(max_length=25, default=new_nonce)

    class Meta:
        indexes = (where_set("due_at", "drafts_due"),)

    def __str__(self) -> str:
        return f"Draft of turn {self.pk}"

    @cached_property
    def chat_state(self) -> ChatState:
        return _CHAT_STATE.validate_json(self.chat_state_json)

    def store_chat_state(self) -> None:
        self.chat_state_json = _CHAT_STATE.dump_json(self.chat_state, exclude_defaults=True).decode()


class Narration(Leased):
    """What the utility model says of one turn. It is due when the model should next be asked."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="narration")
    text = models.TextField(blank=True)
    narrator_json = models.TextField(default="{}")

    class Meta:
        indexes = (where_set("due_at", "narrations_due"),)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def narrator(self) -> Narrator:
        return _NARRATOR.validate_json(self.narrator_json)

    @property
    def current_text(self) -> str:
        return "" if self.narrator.has_stopped else self.text

    def store_narrator(self) -> None:
        self.narrator_json = _NARRATOR.dump_json(self.narrator, exclude_defaults=True).decode()


class PendingMention(models.Model):
    """A message to one of our bots, kept until we know whether its agent has seen it."""

    platform = models.CharField(max_length=40)
    token_variable = models.CharField(max_length=600)  # names the bot
    channel = models.CharField(max_length=255)
    message = models.CharField(max_length=255)
    sender = models.CharField(max_length=255)
    sender_name = models.CharField(max_length=255, blank=True)
    text = models.TextField(blank=True)
    direct = models.BooleanField()
    heard_at = models.DateTimeField()
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Mention {self.message}"


class RateLimit(models.Model):
    """How fast one bot may go, in one chat or in all, and for one kind of call or all. Workers share the rows."""

    key = models.CharField(max_length=600, primary_key=True)
    paused_until = models.DateTimeField(null=True, blank=True)
    line_ends_at = models.DateTimeField(null=True, blank=True)  # the latest time that a waiting call was given
    calls = models.JSONField(default=dict)  # for each budget, the Unix times of the latest calls
    updated_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
