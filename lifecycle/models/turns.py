"""A request and everything that followed from it."""

from collections.abc import Iterable
from functools import cached_property

from django.db import models
from pydantic import TypeAdapter

from lifecycle.core import wording
from lifecycle.core.events import Chat
from lifecycle.core.events import Event as Incoming
from lifecycle.core.facts import Facts
from lifecycle.core.states import OPEN, SubAgentState, TurnState
from lifecycle.models.common import InChat, choices, where_set
from lifecycle.models.setup import Source

DEFAULT_AGENT = "main"

_FACTS = TypeAdapter(Facts)


class Turn(InChat):
    """`record` holds the facts. The other columns are read off it, for lists and filters."""

    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    agent = models.CharField(max_length=255, default=DEFAULT_AGENT)
    conversation = models.CharField(max_length=255, blank=True)
    request = models.TextField(blank=True)  # the start of the first message; `messages` has them whole
    record = models.TextField()
    state = models.CharField(max_length=12, choices=choices(TurnState), default=TurnState.RECEIVED.value)
    reason = models.CharField(max_length=20, blank=True)
    thoughts = models.PositiveIntegerField(default=0)
    tool_calls = models.PositiveIntegerField(default=0)
    opened_at = models.DateTimeField(db_index=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)
    unseen = models.BooleanField(default=False)  # changed since the chat was last compared with it

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_turn_per_key"),)
        indexes = (
            # Rows are wide. These four hold what decides who may see one, so that a filter or a count reads none.
            models.Index(fields=["state", "id", "agent", "platform", "channel"], name="turns_by_state"),
            models.Index(fields=["channel", "id", "platform", "agent"], name="turns_by_channel"),
            models.Index(fields=["agent", "id", "platform", "channel"], name="turns_by_agent"),
            models.Index(
                fields=["state", "opened_at", "closed_at", "agent", "platform", "channel"], name="turns_over_time"
            ),
            models.Index(fields=["id"], condition=models.Q(unseen=True), name="turns_unseen"),
            where_set("due_at", "turns_due"),
        )

    def __str__(self) -> str:
        return f"Turn {self.pk}"

    @classmethod
    def chats_of(cls, source_id: int, batch: Iterable[Incoming]) -> dict[str, Chat | None]:
        """By key, the chat of each stored turn that these events name."""
        keys = {getattr(event, "turn", "") for event in batch}
        return {turn.key: turn.chat for turn in cls.objects.filter(source=source_id, key__in=keys)}

    @cached_property
    def facts(self) -> Facts:
        return _FACTS.validate_json(self.record)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def explanation(self) -> str:
        return wording.explain(self.state, self.reason)

    def store_facts(self) -> None:
        self.record = _FACTS.dump_json(self.facts, exclude_defaults=True).decode()
        self.thoughts, self.tool_calls = self.facts.thoughts, self.facts.tool_calls


class Message(models.Model):
    """Something that a person wrote to the agent."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="messages")
    key = models.CharField(max_length=255, blank=True, db_index=True)  # the platform's id
    sender = models.CharField(max_length=255, blank=True)
    sender_name = models.CharField(max_length=255, blank=True)
    text = models.TextField()
    heard_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Message {self.key or self.pk}"


class Event(models.Model):
    """An event as received, redacted. Long texts live in `Message` and `Delivery`; a tool's summary is its `line`."""

    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    key = models.CharField(max_length=255)
    turn = models.ForeignKey(Turn, models.CASCADE, null=True, related_name="events", db_index=False)
    type = models.CharField(max_length=20)
    at = models.DateTimeField()
    data = models.JSONField()
    # The tool's name, on whichever of a failed call's two events came last.
    failed_tool = models.CharField(max_length=255, null=True, blank=True)  # noqa: DJ001

    class Meta:
        constraints = (models.UniqueConstraint(fields=["source", "key"], name="one_event_per_key"),)
        indexes = (
            models.Index(fields=["turn", "at"], name="events_by_turn"),
            models.Index(
                fields=["at", "failed_tool", "turn"],
                condition=models.Q(failed_tool__isnull=False),
                name="tool_failures",
            ),
        )

    def __str__(self) -> str:
        return self.type


class SubAgent(models.Model):
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="subagents", db_index=False)
    key = models.CharField(max_length=255)
    parent = models.CharField(max_length=255, blank=True)  # another sub-agent's key
    task = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=choices(SubAgentState))
    quiet = models.BooleanField(default=False)
    summary = models.TextField(blank=True)
    spawned_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["turn", "key"], name="one_subagent_per_key"),)
        indexes = (models.Index(fields=["state", "id"], name="subagents_by_state"),)

    def __str__(self) -> str:
        return self.task
